"""An environment as plain data, which is stored with a run and sent to the programs that join it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

TIME_LIMIT = "the time limit"
DEFAULT_FPS = 10


@dataclass(frozen=True)
class Outline:
    spaces: Mapping[str, Any]
    """As `Spaces.to_json` gives them."""
    fingerprint: Mapping[str, str]
    """What must stay the same for old labels to keep their meaning."""
    fps: float

    @property
    def time_limit(self) -> int | None:
        return int(limit) if (limit := self.fingerprint.get(TIME_LIMIT, "")).isdecimal() else None

    def changes_in(self, other: "Outline") -> str:
        before, now = self.fingerprint, other.fingerprint
        changed = (key for key in sorted({*before, *now}) if before.get(key) != now.get(key))
        return "; ".join(f"{key} was {before.get(key)} and is now {now.get(key)}" for key in changed)
