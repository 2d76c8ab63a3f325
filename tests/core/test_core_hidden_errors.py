"""The default scan on the mistakes that people make."""

import numpy as np

import o2utui
from o2utui.core.metrics import f1


def test_errors_that_gather_on_the_hard_images_are_found(blobs):
    """A noise model that is only fitted takes many of these for its own doubt."""
    embeddings, truth = blobs([400] * 6, spread=1.2)
    centres = embeddings.reshape(6, 400, -1).mean(1)
    distances = np.square(embeddings[:, None] - centres).sum(2)
    # People see less clearly than the features do.
    given = (distances + np.random.default_rng(0).gumbel(0, 14, distances.shape)).argmin(1)

    def score(sharpen):
        settings = {"checks": False, "optimiser.min_steps": 4, "evidence.sharpen": sharpen}
        return f1(o2utui.scan(embeddings, given, settings=settings).ranking.flagged, given != truth)

    assert score(True) > 0.85 and score(False) < 0.6
