"""What a pipeline reports as it works. A run's log holds these, each with a Unix `time` added.

A resumed run starts again with `Start` and may repeat epochs: the later report wins.
"""

from collections.abc import Callable
from typing import Literal, NotRequired, TypedDict

SETS = ("labelled", "predicted", "wrong")
STATES = ("i", "ii", "iii", "iv", "v")


class Start(TypedDict):
    type: Literal["start"]
    device: str  # as shown: "cpu, bfloat16"


class Data(TypedDict):
    """Sent after reading, and again once unreadable images are known."""

    type: Literal["data"]
    samples: int  # labelled
    unlabelled: int
    skipped: int
    classes: list[str]
    notes: list[str]


class Plan(TypedDict):
    type: Literal["plan"]
    phases: list[str]  # in order: "embed", "pretrain", "cycles", "warm-up", "dst", ...
    rates: dict[str, list[float]]  # for each training phase, its learning rate an epoch


class Step(TypedDict):
    """At most about five a second."""

    type: Literal["step"]
    phase: str
    done: float  # of this phase, 0 to 1
    progress: float  # of the whole run, 0 to 1
    speed: float  # images a second
    seconds_left: float | None  # for the whole run
    gpu: NotRequired[dict[str, float]]  # "use" (0 to 1), "memory" and "total" (bytes)


class Epoch(TypedDict):
    type: Literal["epoch"]
    phase: str
    epoch: int  # from 0, into Plan.rates[phase]
    loss: float
    groups: NotRequired[dict[str, float]]  # mean raw loss by legend text, in legend order
    accuracy: NotRequired[float]  # on the test set
    precision: NotRequired[float]  # at k, against the truth


class Division(TypedDict):
    type: Literal["division"]
    phase: str
    epoch: int
    counts: list[list[int]]  # for each network, the size of each of SETS
    scatter: list[tuple[float, float, int]]  # scaled l_nis, scaled l_prd, set; at most 2,000
    states: NotRequired[list[int]]  # with truth, the size of each of STATES


class Suspects(TypedDict):
    type: Literal["suspects"]
    top: list[tuple[str, str, str, float]]  # id, given, suggested, score; at most 30
    pairs: list[tuple[str, str, int]]  # given, suggested, count; at most 15


class Note(TypedDict):
    type: Literal["note"]
    text: str


class End(TypedDict):
    """A log that stops without one, while nobody holds the run's lock, is a crash."""

    type: Literal["end"]
    status: Literal["done", "stopped", "failed"]
    error: NotRequired[str]
    bad_input: NotRequired[bool]


Event = Start | Data | Plan | Step | Epoch | Division | Suspects | Note | End
Emit = Callable[[Event], None]
