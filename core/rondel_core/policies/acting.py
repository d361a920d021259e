"""What acting needs of a policy. Nothing here imports torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from rondel_core.columns import Array, Columns
from rondel_core.programs import Program
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Spaces

if TYPE_CHECKING:
    from rondel_core.policies.base import Policy


class Acting(Protocol):
    spaces: Spaces
    config: PolicyConfig
    reach: int

    def chunks(self, windows: Columns, deterministic: bool) -> Array:
        """`Policy.forward`, from and to NumPy."""

    def in_torch(self) -> "Policy": ...


@dataclass
class TracedPolicy:
    """A policy whose deterministic actions come from the program in its checkpoint."""

    spaces: Spaces
    config: PolicyConfig
    reach: int
    program: Program
    load: "Callable[[], Policy]"
    _loaded: "Policy | None" = None

    def chunks(self, windows: Columns, deterministic: bool) -> Array:
        # Once the torch module has been handed out, it may have been changed.
        if deterministic and self._loaded is None:
            return self.program(windows)
        return self.in_torch().chunks(windows, deterministic)

    def in_torch(self) -> "Policy":
        self._loaded = self._loaded or self.load().eval()
        return self._loaded
