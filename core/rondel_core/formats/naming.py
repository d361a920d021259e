"""Which of a recording's arrays or columns are the observation, the action and the rest."""

import fnmatch
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rondel_core.errors import InputError
from rondel_core.sections import RecordingConfig
from rondel_core.spaces import OBSERVATIONS, Spaces, picture_axes

_SEEN = ("observations|observation|obs", "states|state")
_ACTIONS = ("actions|action|acts|act",)
_OTHERS = {
    "episode": "(episode|ep|trajectory|traj|demo)(_?(index|idx|id|number))?",
    "step": "(time_?)?step|(step|frame)_(index|idx)|t",
    "begins": "episode_starts|episode_start|is_first",
    "reward": "rewards|reward|rews|next_reward",
    "terminated": "terminated|terminations|terminals|terminal|is_terminal",
    "truncated": "truncated|truncations|timeouts",
    "labeled": "labeled|infos_labeled",
    "done": "done|dones|next_done|is_last",
}
_PICTURE = re.compile(r"(^|_)(images?|pixels|rgb|camera)(_|$)")
_LISTED = 30
_NAMED = 6


@dataclass(frozen=True)
class Plan:
    observations: dict[str, list[str]]
    """For each observation column, the names whose values are joined to make it."""
    actions: list[str]
    executed: list[str]
    others: dict[str, str]
    """By their role, which is a key of `_OTHERS`."""

    @property
    def seen(self) -> list[str]:
        return [name for names in self.observations.values() for name in names]

    def __str__(self) -> str:
        def some(names: list[str]) -> str:
            return ", ".join(names if len(names) <= _NAMED else [names[0], "...", names[-1]])

        return f"{some(self.seen)} to {some(self.actions)}"

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.seen, *self.actions, *self.executed, *self.others.values()]))


def plan_for(names: Sequence[str], in_order: bool, config: RecordingConfig, spaces: Spaces | None) -> Plan:
    """Without `spaces`, arrays that have names of their own become the keys of a Dict."""
    found = _Names(names, in_order)
    actions = found.matching(config.actions) or found.joined(found.family(_ACTIONS), "actions")
    others = {role: name for role, usual in _OTHERS.items() if (name := found.exactly(usual))}
    others |= {role: found.matching([name])[0] for role in ("episode", "reward") if (name := getattr(config, role))}
    executed = [] if config.actions else found.family(["executed"])
    if "labeled" in others and (label := found.exactly("label|infos_label")) and not config.actions:
        # As Rondel exports episodes: the action is the executed one.
        actions, executed = [label], actions
    else:
        others.pop("labeled", None)
    return Plan(_observations(found, config, spaces), actions, executed and found.joined(executed, "actions"), others)


def _observations(found: "_Names", config: RecordingConfig, spaces: Spaces | None) -> dict[str, list[str]]:
    given: dict[str, list[str]] = {}
    for entry in config.observations:
        key, _, pattern = entry.rpartition("=")
        given.setdefault(f"{OBSERVATIONS}/{key}".rstrip("/"), []).extend(found.matching([pattern]))
    family = found.family(_SEEN)
    if spaces is None:
        if given:
            return given
        pictures = found.pictures()
        if not pictures and (
            found.is_numbered(family) or not any(re.search("[./]", name) for name in family) or len(family) < 2
        ):
            return {OBSERVATIONS: found.joined(family, "observations")}
        if len(parts := list(dict.fromkeys([*family, *pictures]))) == 1:
            return {OBSERVATIONS: parts}
        numbers = [name for name in family if name not in pictures]
        if len(numbers) > 1 and found.is_numbered(numbers):
            keyed = {f"{OBSERVATIONS}/state": found.joined(numbers, "observations")}
            return keyed | {f"{OBSERVATIONS}/{_key(name)}": [name] for name in pictures}
        return {f"{OBSERVATIONS}/{_key(name)}": [name] for name in parts}
    if unknown := [key for key in given if key not in spaces.leaves]:
        keys = ", ".join(f"{name.partition('/')[2]}=NAME" for name in spaces.leaves if "/" in name) or "NAME"
        wrong = unknown[0].partition("/")[2]
        raise InputError(f"recording.observations takes {keys}, but has {f'the key {wrong!r}' if wrong else 'no key'}")
    for name, leaf in spaces.leaves.items():
        if name in given:
            continue
        if name == OBSERVATIONS:
            pictures = [one for one in family if _PICTURE.search(_plain(one))]
            fitting = pictures if picture_axes(leaf) else [one for one in family if one not in pictures]
            given[name] = found.joined(fitting or family, "observations")
        else:
            key = name.partition("/")[2]
            own = found.family([f"(?:(?:{'|'.join(_SEEN)})_(?:images_)?)?{re.escape(_plain(key))}"], numbered=True)
            given[name] = found.joined(own, "observations", f"{key}=")
    return given


class _Names:
    def __init__(self, names: Sequence[str], in_order: bool) -> None:
        self._names, self._in_order = names, in_order
        self._plain = [(name, _plain(name)) for name in names]

    def exactly(self, usual: str) -> str | None:
        return next(iter(self._fitting(usual)), None)

    def family(self, kinds: Sequence[str], numbered: bool = False) -> list[str]:
        """The first of the kinds that is there: under its own name, or else with numbers or other names after it."""
        for usual in kinds:
            if family := self._fitting(f"(?:{usual})") or self._fitting(
                rf"(?:{usual})(_?\d+(_\d+)*{'|_.+' * (not numbered)})"
            ):
                return family
        return []

    def pictures(self) -> list[str]:
        return [name for name, plain in self._plain if _PICTURE.search(plain) and not plain.startswith("next")]

    def matching(self, patterns: Sequence[str]) -> list[str]:
        found = []
        for pattern in patterns:
            same = [name for name in self._names if name.strip().lower() == pattern.lower()]
            if not (
                same := same or [n for n in self._names if fnmatch.fnmatchcase(n.strip().lower(), pattern.lower())]
            ):
                raise InputError(f"it has no '{pattern}'. {self._listing()}")
            found += _numerically(same) if self.is_numbered(same) else same
        return found

    def joined(self, names: list[str], role: str, key: str = "") -> list[str]:
        """Names in the order in which to join them. A wrong one would train without any error, so none is guessed."""
        advice = f"Name them, as in --set recording.{role}={key}"
        if not names:
            what = f"'{key[:-1]}'" if key else f"the {role}"
            raise InputError(f"nothing in it is named like {what}. {self._listing()}. {advice}NAME,{key}PATTERN*")
        if twice := [plain for plain, count in Counter(map(_plain, names)).items() if count > 1]:
            raise InputError(f"it has '{twice[0]}' twice")
        # Beside numbered columns, a named one such as `action_log_prob` is most likely something else.
        plain_numbers = (re.fullmatch(r"[a-z]+_?\d+", _plain(name)) for name in names)
        if len(names) > 1 and not (self.is_numbered(names) or (self._in_order and not any(plain_numbers))):
            listed = f",{key}".join(names[:_LISTED])
            raise InputError(f"it does not say which arrays make the {role}, or in what order. {advice}{listed}")
        return _numerically(names) if self.is_numbered(names) else names

    def _fitting(self, pattern: str) -> list[str]:
        return [name for name, plain in self._plain if re.fullmatch(pattern, plain)]

    def is_numbered(self, names: Sequence[str]) -> bool:
        return len({re.sub(r"\d+", "#", _plain(name)) for name in names}) == 1

    def _listing(self) -> str:
        more = f" and {len(self._names) - _LISTED:,} more" * (len(self._names) > _LISTED)
        return f"It has {', '.join(name[:60] for name in self._names[:_LISTED]) or 'nothing'}{more}"


def _plain(name: str) -> str:
    """`Obs[0]`, `obs 0` and `obs.0` are all `obs_0`."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def _key(name: str) -> str:
    return re.split("[./]", name)[-1]


def _numerically(names: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
