"""The methods by name. Each is one file, written against `engine.Job`."""

from functools import partial

from o2utui.core.config import MethodName
from o2utui.core.methods import auto, bootstrap, coteaching, curriculum, dividemix, dst, o2u
from o2utui.core.methods.base import Method, train_one

METHODS: dict[MethodName, Method] = {
    "auto": auto.AUTO,
    "o2u": o2u.O2U,
    "dst": dst.DST,
    "ce": Method(partial(train_one, phase="train")),
    "constant": o2u.CONSTANT,
    "bootstrap-soft": bootstrap.SOFT,
    "bootstrap-hard": bootstrap.HARD,
    "coteaching": coteaching.COTEACHING,
    "coteaching-plus": coteaching.COTEACHING_PLUS,
    "curriculum": curriculum.CURRICULUM,
    "dividemix": dividemix.DIVIDEMIX,
}
