"""A run's audit: the sample, kept in its folder, and what the verdicts on it say."""

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from o2utui.core.errors import UserError
from o2utui.core.files import replacing
from o2utui.core.ranking import Ranking
from o2utui.runs.error_rate import Estimate, Sample, cut, draw, estimate
from o2utui.runs.folder import RunFolder
from o2utui.runs.verdicts import Verdict, matched, read_verdicts


def answer(verdict: Verdict, given: str | None) -> float:
    """1 if the verdict finds the label `given` wrong, 0 if right, NaN if it does not say."""
    if verdict.action == "exclude":
        # A copy is excluded for being one, whatever its label.
        return np.nan if verdict.queue in ("duplicates", "leaks") else 1
    return np.nan if verdict.trusted is None else float(verdict.trusted != given)


def _answers(ranking: Ranking, verdicts: Sequence[Verdict]) -> tuple[np.ndarray, np.ndarray]:
    """For each entry, its answer, and whether it has a verdict at all."""
    answers, judged = np.full(len(ranking.ids), np.nan), np.zeros(len(ranking.ids), bool)
    for entry, verdict in matched(verdicts, ranking.ids, ranking.digests):
        if ranking.labelled[entry]:
            answers[entry] = answer(verdict, ranking.classes[ranking.given[entry]])
            judged[entry] = True
    return answers, judged


class Audit:
    """The first `size` draws of the run's one sample.

    The sample is drawn once and saved. Drawing again after a re-rank would let the answers so far
    choose the strata; this way a later or larger audit only continues the same one.
    """

    def __init__(self, run: RunFolder, ranking: Ranking, size: int) -> None:
        self._run = run
        self._sample = _saved_sample(run, ranking) or _new_sample(run, ranking)
        earlier = run.summary.get("audit", {}).get("verdicts", 0)
        self.draws = self._sample.draws[: max(size, earlier)]

    def estimate(self, ranking: Ranking) -> Estimate:
        """The error rate from the draws before the first unjudged one: skipping is not random."""
        answers, judged = _answers(ranking, read_verdicts(self._run))
        answered = self.draws[np.logical_and.accumulate(judged[self.draws])]
        known = ranking.labelled.copy()
        known[self._sample.draws] = False
        return estimate(self._sample, answers[answered], answers[known])

    def move_cut(self) -> tuple[Ranking, Estimate]:
        with self._run.lock():  # or a worker's newer ranking could be written over
            ranking = self._run.read_ranking()
            found = self.estimate(ranking)
            answers, _ = _answers(ranking, read_verdicts(self._run))
            flagged = cut(ranking.score, ranking.labelled, found.rate, answers)
            ranking = replace(ranking, flagged=flagged)
            self._run.write_ranking(ranking)
            self._run.update_summary(audit=asdict(found))
        return ranking, found


def _fingerprint(ranking: Ranking) -> int:
    return zlib.crc32(ranking.digests.tobytes() + ranking.given.astype(np.int64).tobytes())


def _saved_sample(run: RunFolder, ranking: Ranking) -> Sample | None:
    path = run.path / "audit.npz"
    if not path.exists():
        return None
    try:
        with np.load(path) as file:
            fits = file["fingerprint"] == _fingerprint(ranking)
            return Sample(file["draws"], file["strata"]) if fits else None
    except (zipfile.BadZipFile, ValueError, EOFError, KeyError) as error:
        raise UserError(f"{path} is damaged. Delete it to draw a new sample.") from error


def _new_sample(run: RunFolder, ranking: Ranking) -> Sample:
    # Earlier verdicts were not picked at random. They count for themselves, and for no others.
    answers, _ = _answers(ranking, read_verdicts(run))
    candidates = np.flatnonzero(ranking.labelled & np.isnan(answers))
    # Seeded, so that two reviewers who start at the same moment draw the same sample.
    fingerprint = _fingerprint(ranking)
    rng = np.random.default_rng(fingerprint)
    sample = draw(candidates, ranking.score, 1 - ranking.given_confidence, rng)
    with replacing(run.path / "audit.npz") as file:
        np.savez(file, draws=sample.draws, strata=sample.strata, fingerprint=fingerprint)
    return sample
