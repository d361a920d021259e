"""Read the data in a pickle without importing or running anything that it names, apart from NumPy arrays."""

import io
import pickle
from collections import OrderedDict
from typing import Any, Self

import numpy as np

# NumPy moved its constructors between versions 1 and 2, so they are taken from how it pickles today.
_NUMPY = {
    "ndarray": np.ndarray,
    "dtype": np.dtype,
    "_reconstruct": np.zeros(1).__reduce__()[0],
    "_frombuffer": np.zeros(1).__reduce_ex__(5)[0],
    "scalar": np.float64().__reduce__()[0],
}


class Inert:
    """Stands in for a pickled object. It has the original's class name and attributes, and no behaviour."""

    def __init__(self, *args: object) -> None:
        pass

    def __call__(self, *args: object) -> Self:
        return self

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            vars(self).update(state)

    def __setitem__(self, key: object, value: object) -> None:
        pass

    def extend(self, items: object) -> None:
        pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY:
            return _NUMPY[name]
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        return type(name, (Inert,), {})


def read_inert(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()
