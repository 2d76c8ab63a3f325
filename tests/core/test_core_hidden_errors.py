"""The default scan on the mistakes that people make."""

import numpy as np

import o2utui


def test_wrong_labels_that_resemble_their_images_are_found(blobs):
    """A noise model that is only fitted takes these for its own doubt, and flags hardly any."""
    embeddings, truth = blobs([300] * 4, spread=1.5)
    centres = embeddings.reshape(4, 300, -1).mean(1)
    distances = np.square(embeddings[:, None] - centres).sum(2)
    distances[np.arange(1200), truth] = np.inf
    wrong = np.random.default_rng(0).random(1200) < 0.15
    given = np.where(wrong, distances.argmin(1), truth)
    settings = {"checks": False, "optimiser.min_steps": 4}
    flagged = o2utui.scan(embeddings, given, settings=settings).ranking.flagged
    assert flagged[wrong].mean() > 0.45 and wrong[flagged].mean() > 0.7
