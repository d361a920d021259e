"""Read the data in a pickle without importing or running anything that it names, apart from NumPy arrays."""

import io
import pickle
import re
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
_STOCK = re.compile(
    r"(stable_baselines3|sb3_contrib)(\.[a-z0-9_]+)*\.(policies\.\w+Policy"
    r"|torch_layers\.\w+(Extractor|CNN)|rmsprop_tf_like\.RMSpropTFLike)"
    r"|torch\.nn\.modules\.activation\.[A-Z]\w+|torch\.optim\.[a-z]+\.[A-Z]\w+"
)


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


class _StockUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if _STOCK.fullmatch(f"{module}.{name}") and isinstance(found := super().find_class(module, name), type):
            return found
        raise pickle.UnpicklingError(f"it names {module}.{name}. If you trust it, download it and give its path")


def read_stock(data: bytes) -> Any:
    """For a stranger's checkpoint: it may name stock policies, feature extractors, activations and optimisers."""
    return _StockUnpickler(io.BytesIO(data)).load()
