"""The matrix products and convolutions of a piece of torch code, timed with nothing between them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.breadth.timing import median_seconds
from benchmarks.simulators import CORES

_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "convolution", "convolution_backward"}
_TIMES = 11


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Callable[[], object]] = []

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if (name := operator.overloadpacket.__name__) in _PRODUCTS:
            # Torch's own function is quicker to call than the operator.
            self.calls.append(partial(getattr(torch, name, operator), *arguments, **options or {}))
        return operator(*arguments, **options or {})


def bare_products_seconds(work: Callable[[], object]) -> float:
    """On one thread or on every core, whichever is quicker."""
    with _Recorder() as recorder:
        work()
    assert recorder.calls
    seconds, before = [], torch.get_num_threads()
    with torch.inference_mode():
        for threads in (CORES, 1):
            torch.set_num_threads(threads)
            seconds.append(median_seconds(lambda: [call() for call in recorder.calls], _TIMES))
    torch.set_num_threads(before)
    return min(seconds)
