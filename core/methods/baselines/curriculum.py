"""CurriculumNet (Guo et al., ECCV 2018): learn each class from its dense core outwards."""

import numpy as np
import torch
from torch import Tensor

from o2utui.core.engine.batches import Batch
from o2utui.core.engine.schedules import Phase, stage_phase
from o2utui.core.engine.trainer import Trainer
from o2utui.core.methods.base import Method, Outcome, minimise, plain_loss, train_one
from o2utui.core.settings import Settings

STAGES = ("stage 1", "stage 2", "stage 3")
_MOST_NEIGHBOURS = 5000  # density in a larger class is counted against a sample of it


def run(trainer: Trainer) -> Outcome:
    (first,) = train_one(trainer, "train").networks
    features = trainer.infer(lambda batch: first.features(batch.view())).cpu()
    labels = trainer.data.labels.cpu()
    density, subset = torch.zeros(len(labels)), torch.zeros_like(labels)
    for label in labels.unique():
        members = labels == label
        density[members] = trainer.hardware.once(lambda: densities(features[members]))  # noqa: B023
        subset[members] = subsets(density[members])

    weights = torch.where(subset == 0, 1, 0.5).to(trainer.device)

    def loss(logits: Tensor, batch: Batch) -> Tensor:
        return weights[batch.index] * plain_loss(logits, batch)

    network = trainer.learner("curriculum")
    for stage, phase in enumerate(STAGES):
        for _ in trainer.epochs(phase, network):
            trainer.sweep(minimise(network, loss), among=_draw(trainer, subset, stage))
    return Outcome(networks=[network], score=-density.to(trainer.device))


def densities(features: Tensor) -> Tensor:
    """The share of a class that is closer to each member than the 60th percentile distance."""
    centred = features - features.mean(0)
    _, directions = torch.linalg.eigh(centred.T @ centred)
    reduced = centred @ directions[:, -256:]
    others = reduced[:: -(-len(reduced) // _MOST_NEIGHBOURS)]
    limit = float(np.percentile(torch.pdist(others), 60)) if len(others) > 1 else 0
    near = torch.cat([(torch.cdist(part, others) < limit).sum(1) for part in reduced.split(2048)])
    return (near - 1).clamp(min=0) / len(others)


def subsets(density: Tensor) -> Tensor:
    """0 for the densest of three clusters, 2 for the sparsest."""
    from sklearn.cluster import KMeans

    if len(density.unique()) < 3:
        return torch.zeros(len(density), dtype=torch.long)
    clusters = KMeans(3, n_init=3, random_state=0).fit(density[:, None].numpy())
    return torch.tensor((-clusters.cluster_centers_[:, 0]).argsort().argsort()[clusters.labels_])


def _draw(trainer: Trainer, subset: Tensor, stage: int) -> Tensor:
    """The subsets so far; in the last stage, in the proportion 2:1:1."""
    if stage < 2:
        return (subset <= stage).nonzero()[:, 0]
    parts = [(subset == level).nonzero()[:, 0] for level in range(3)]
    sizes = (len(subset) // 2, len(subset) // 4, len(subset) // 4)
    return torch.cat(list(map(trainer.resample, parts, sizes)))


def phases(settings: Settings) -> dict[str, Phase]:
    return dict.fromkeys(("train", *STAGES), stage_phase(settings.train, "train"))


CURRICULUM = Method(run, phases)
