"""The methods by name. Each is one file, written against `Trainer`."""

from functools import partial

from o2utui.core.methods import auto, dst, o2u
from o2utui.core.methods.base import Method, train_one
from o2utui.core.methods.baselines import bootstrap, coteaching, curriculum, dividemix
from o2utui.core.settings import MethodName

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
