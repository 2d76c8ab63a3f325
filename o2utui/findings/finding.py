"""One row of findings.csv."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """`id` is a training image; `other_id` is its copy, in the test or val split for a leak."""

    kind: Literal["duplicate", "leak", "outlier"]
    id: str
    other_id: str  # empty for an outlier
    score: float  # 0 to 1, higher is surer
