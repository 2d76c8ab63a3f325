"""Bootstrapping (Reed et al., ICLR 2015): mix the label with the network's own prediction."""

from functools import partial

from torch import Tensor
from torch.nn.functional import cross_entropy

from o2utui.core.engine.batches import Batch
from o2utui.core.methods.base import Method, entropy, plain_loss, train_one


def soft_loss(logits: Tensor, batch: Batch) -> Tensor:
    # The gradient must flow through the prediction: detached, it would only rescale the first term.
    return 0.95 * plain_loss(logits, batch) + 0.05 * entropy(logits)


def hard_loss(logits: Tensor, batch: Batch) -> Tensor:
    own = cross_entropy(logits, logits.argmax(1), reduction="none")
    return 0.8 * plain_loss(logits, batch) + 0.2 * own


SOFT = Method(partial(train_one, phase="train", loss=soft_loss))
HARD = Method(partial(train_one, phase="train", loss=hard_loss))
