"""Reading the pickles that benchmarks ship in, without running what a pickle may ask for."""

import codecs
import pickle
import zipfile
from collections import OrderedDict, defaultdict
from pathlib import Path
from typing import IO, Any

import numpy as np

from o2utui.core.errors import UserError

_ARRAY = np.empty(0)
# NumPy has renamed its modules over the years, so its helpers go by their own names.
_NUMPY = {
    "ndarray": np.ndarray,
    "dtype": np.dtype,
    "_reconstruct": _ARRAY.__reduce__()[0],
    "_frombuffer": _ARRAY.__reduce_ex__(5)[0],
    "scalar": np.int64(0).__reduce__()[0],
}
_OTHERS = {
    ("_codecs", "encode"): codecs.encode,
    ("collections", "OrderedDict"): OrderedDict,
    ("collections", "defaultdict"): defaultdict,
    ("builtins", "list"): list,
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        from_numpy = module.split(".")[0] == "numpy"
        allowed = _NUMPY.get(name) if from_numpy else _OTHERS.get((module, name))
        if allowed is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and o2u loads only arrays")
        return allowed


def load_arrays(path: Path, *keys: str) -> dict[str, Any]:
    """A pickled dict of arrays, lists and text that has `keys`; also as torch.save writes one."""
    try:
        with path.open("rb") as file:
            content = _load_torch(file) if path.suffix == ".pt" else _load(file)
    except FileNotFoundError:
        raise UserError(f"{path} is missing.") from None
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise UserError(f"{path} cannot be read: {error}.") from error
    if not isinstance(content, dict) or not set(keys) <= content.keys():
        raise UserError(f"{path} is not the published file: it should hold {', '.join(keys)}.")
    return content


def _load(file: IO[bytes]) -> Any:
    return _ArraysOnly(file, encoding="latin1").load()  # as NumPy needs for Python 2's pickles


def _load_torch(file: IO[bytes]) -> Any:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
            return _load(archive.open(name))
    file.seek(0)
    _magic, _protocol, _system, content = (_load(file) for _ in range(4))  # the older format
    return content
