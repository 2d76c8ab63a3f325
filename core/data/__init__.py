"""Reading datasets of every kind into one shape. Nothing here loads torch."""

from o2utui.core.data.arrays import from_arrays
from o2utui.core.data.dataset import UNLABELLED, Dataset, Images, Source, Split, UnreadableImage
from o2utui.core.data.decode import square
from o2utui.core.data.describe import describe
from o2utui.core.data.digests import split_digests
from o2utui.core.data.sources import locate, read_dataset, read_unlabelled

__all__ = [
    "UNLABELLED",
    "Dataset",
    "Images",
    "Source",
    "Split",
    "UnreadableImage",
    "describe",
    "from_arrays",
    "locate",
    "read_dataset",
    "read_unlabelled",
    "split_digests",
    "square",
]
