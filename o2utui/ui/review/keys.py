"""The review's keys, and where each applies."""

from textual.binding import Binding, BindingType

from o2utui.ui.review.views import Ending, Pair, View


def _key(key: str, action: str, footer: str, tooltip: str, shown_as: str | None = None) -> Binding:
    # Priority bindings run in the order typed, even when SSH delivers several keys at once.
    return Binding(key, action, footer, bool(footer), shown_as, priority=True, tooltip=tooltip)


_TAKE = "Take that suggestion; of two copies, keep only that one"
_MOVE = "Move without a verdict; pan when zoomed"

BINDINGS: list[BindingType] = [
    _key("enter", "keep", "", "Keep the given label"),
    *(_key(str(number + 1), f"take({number})", "", _TAKE) for number in range(3)),
    _key("slash", "find_class", "class", "Find another class by typing", "/"),
    _key("x", "exclude", "exclude", "Exclude the image from the dataset"),
    _key("s", "unsure", "unsure", "Unsure: change nothing, and move on"),
    _key("u", "undo", "undo", "Undo your last verdict"),
    _key("z", "zoom", "zoom", "Zoom in twice, then out"),
    _key("g", "grid", "grid", "Many images at once, or back to one"),
    _key("left", "move(-1, 0)", "", _MOVE),
    _key("right", "move(1, 0)", "", _MOVE),
    _key("up", "move(0, -1)", "", _MOVE),
    _key("down", "move(0, 1)", "", _MOVE),
    _key("escape", "back", "", "Out of the zoom or the grid"),
    _key("f", "choose_queue", "queue", "Choose a queue, a class, a pair of classes or an audit"),
    _key("t", "next_split", "", "Go to the next split: train, val, test"),
    _key("r", "rerank", "rerank", "Score the training images again, trusting your verdicts"),
    _key("q", "leave", "leave", "Leave; every verdict is already saved"),
]

HELP = (
    "The small pictures are this dataset's surest examples of each class. The dots at the top "
    "are your latest verdicts: when few of them find a wrong label, it is time to stop."
)


def applies(action: str, view: View) -> bool:
    if action == "next_split":
        return len(view.review.rankings) > 1
    if isinstance(view, Ending):
        return action in ("undo", "move", "choose_queue", "rerank")
    if action in ("zoom", "grid") and view.review.photos.absent:
        return False
    return not (action == "grid" and isinstance(view, Pair))
