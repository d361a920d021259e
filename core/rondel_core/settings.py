"""Turning what users write (TOML files, `key=value` pairs, arguments) into a checked `RunConfig`."""

import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from rondel_core import references
from rondel_core.config import HUMAN, NONE, RunConfig
from rondel_core.errors import InputError, suggestion
from rondel_core.sections import PolicyConfig, ServiceConfig
from rondel_core.tasks import TASKS

Settings: TypeAlias = dict[str, Any]
"""Values by dotted key, such as `train.steps`. In this form, layers of settings merge with `|`."""

REFERENCES = ("env", "expert", "policy.kind", "policy.encoder")
"""The settings that can name a file."""

IN_MEMORY = "<python> "
"""Begins the name of what was given as an object, and so cannot be found again."""

MAX_FILE_BYTES = 1 << 20
MAX_DEPTH = 16

_ENSEMBLE_MEMBERS = 4

_ACTING = ("execute", "blend", "sampler", "samples", "iterations")

# What a resumed run may change: how long it goes on and where it runs, but not what its labels mean.
_RESUMABLE = (
    "rounds",
    "target_score",
    "workers",
    "ray_address",
    "staleness",
    "tensorboard",
    "labels_per_round",
    "demonstration_labels",
    "beta",
    "noise",
    "cluster.",
    "train.",
    "rollout.",
    "labeling.",
    "selection.",
    "exploration.",
    "people.",
    "budget.",
    "service.",
    "evaluation.envs",
)


def flatten(values: Mapping[str, Any]) -> Settings:
    """Nested values by dotted key. `policy="mlp"` is short for `policy.kind`, as on the command line."""
    flat: Settings = {}
    for key, value in _leaves(values, ""):
        key = "policy.kind" if key == "policy" else key
        if key in flat:
            raise InputError(f"The setting {key} is given twice.")
        flat[key] = value
    return flat


def read_file(path: Path) -> Settings:
    """The settings in a TOML file. Files that it names are looked for beside it."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over {MAX_FILE_BYTES:,} bytes, the limit for a config file.")
        settings = flatten(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    with chdir(path.parent):
        return settings | _places(settings)


def read_source(source: str | os.PathLike[str] | None) -> Settings:
    """The settings behind the first argument of `rondel run`: a task's name or a TOML file."""
    if source is None:
        return {}
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    return read_file(path) if path.suffix.lower() == ".toml" else {"task": os.fspath(source)}


def read_pairs(pairs: Iterable[str]) -> Settings:
    """`key=value` pairs. A value is read as TOML, or else taken as text."""
    values = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (key and equals):
            raise InputError(f"--set takes key=value, such as train.steps=1000, but got '{pair}'.")
        try:
            values[key] = tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError):
            values[key] = text
    return flatten(values)


def build(settings: Settings) -> RunConfig:
    """Check the settings, and report every fault in one `InputError`."""
    if (name := settings.get("task")) is not None:
        task = TASKS.get(str(name).lower())
        if task is None:
            raise InputError(
                f"There is no task '{name}'.{suggestion(str(name).lower(), TASKS)} The tasks are "
                f"{', '.join(TASKS)}. For your own, give a .toml file, or --env and --expert."
            )
        controls = [{"name": label, "keys": keys} for label, keys in task.controls.items()]
        own: Settings = {"env": task.env, "expert": task.expert}
        if settings.get("env", task.env) == task.env:
            own["people.controls"] = controls
        settings = own | settings | {"task": str(name).lower()}
    settings = _implied(settings) | settings | _places(settings)
    with _explaining():
        return RunConfig.model_validate(_nest(settings))


def acting(trained: PolicyConfig, changes: Mapping[str, Any]) -> PolicyConfig:
    """A trained policy's settings, with changes to how it acts."""
    changes = {key.removeprefix("policy."): value for key, value in flatten(changes).items()}
    if refused := changes.keys() - _ACTING:
        raise InputError(f"A trained policy can change {', '.join(_ACTING)}, but not {min(refused)}.")
    with _explaining("policy"):
        return PolicyConfig.model_validate(trained.model_dump() | changes)


def service(values: Mapping[str, Any]) -> ServiceConfig:
    with _explaining("service"):
        return ServiceConfig.model_validate(values)


def revise(stored: RunConfig, changes: Settings) -> RunConfig:
    """The config of a resumed run. Refuses changes that would mix labels of different meaning."""
    before = flatten(stored.model_dump())
    revised = build(before | changes)
    after = flatten(revised.model_dump())
    refused = [
        f"{key} was {before.get(key)!r} and would be {after.get(key)!r}"
        for key in sorted(before | after)
        if _unplaced(key, before) != _unplaced(key, after) and not key.startswith(_RESUMABLE)
    ]
    if refused:
        raise InputError(f"A resumed run cannot change this: {'; '.join(refused)}. Start a new run instead.")
    return revised


def known_keys(model: type[BaseModel] = RunConfig, prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from known_keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name


def _places(settings: Settings) -> Settings:
    """The settings that name files, made independent of the current folder."""
    places: Settings = {k: references.absolute(settings[k]) for k in REFERENCES if isinstance(settings.get(k), str)}
    for key in "service.credentials", "start_from":
        if isinstance(settings.get(key), str | Path):
            places[key] = _placed_file(settings[key])
    if demos := settings.get("demos"):
        places["demos"] = files = [*map(_placed_file, demos if isinstance(demos, list | tuple) else [demos])]
        if twice := [name for name in files if files.count(name) > 1]:
            raise InputError(f"demos names {twice[0]} twice.")
    if isinstance(wrappers := settings.get("wrappers"), str | list | tuple):
        places["wrappers"] = [*map(_placed_wrapper, wrappers.split(",") if isinstance(wrappers, str) else wrappers)]
    return places


def _placed_file(given: object) -> str:
    name = str(given)
    return name if name.startswith(IN_MEMORY) else os.path.abspath(os.path.expanduser(name))  # noqa: PTH100, PTH111


def _placed_wrapper(wrapper: Any) -> Any:
    if isinstance(wrapper, Mapping) and "name" in wrapper:
        return {**wrapper, "name": _placed_wrapper(wrapper["name"])}
    return references.absolute(wrapper.strip()) if isinstance(wrapper, str) else wrapper


def _unplaced(key: str, settings: Settings) -> Any:
    """The files of the environment and the expert may have moved, as they do when a run moves to another machine."""
    if key in ("env", "expert") and Path(settings[key]).is_absolute():
        return Path(settings[key]).name
    return settings.get(key)


def _implied(settings: Settings) -> Settings:
    """Defaults that depend on other settings: a person gives far fewer labels than a program."""
    implied: Settings = {}
    if settings.get("expert") == HUMAN:
        mode = settings.get("people.mode", "takeover")
        implied["labels_per_round"] = 20 if mode == "queue" else 100
        implied["demonstration_labels"] = settings.get("labels_per_round", 300)
        if isinstance(budget := settings.get("budget.labels"), int) and "labels_per_round" not in settings:
            # A small budget must not all go on demonstrations.
            implied["demonstration_labels"] = max(min(implied["demonstration_labels"], budget // 3), 1)
        if mode != "takeover":
            implied["selection.rule"] = "novelty"
            implied["selection.rate"] = 0.02
    if settings.get("demos"):
        implied.pop("demonstration_labels", None)
        implied |= {"env": NONE, "expert": NONE}
        if settings.get("expert", NONE) == NONE:
            implied["rounds"] = 1
        if settings.get("env", NONE) == NONE:
            implied["workers"] = 0
    if (implied | settings).get("selection.rule") == "disagreement":
        implied["policy.members"] = _ENSEMBLE_MEMBERS
    return implied


def _leaves(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    if prefix.count(".") > MAX_DEPTH:
        raise InputError(f"The setting {prefix.partition('.')[0]} is nested more than {MAX_DEPTH} deep.")
    for name, value in values.items():
        key = f"{prefix}{name}"
        # A key may be spelled as its flag is, and in any letter case. A constructor's arguments are the user's
        # own: they keep their spelling, and a table stays one value.
        ours, mark, _ = key.lower().replace("-", "_").partition("kwargs.")
        key = ours + mark + key[len(ours + mark) :]
        if mark:
            yield key, value
            continue
        yield from _leaves(value, f"{key}.") if isinstance(value, Mapping) else [(key, value)]


def _nest(settings: Settings) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for dotted, value in settings.items():
        *sections, key = dotted.split(".", dotted.partition("kwargs.")[0].count(".") + ("kwargs." in dotted))
        place = nested
        for section in sections:
            if not isinstance(place := place.setdefault(section, {}), dict):
                raise InputError(f"The setting {section} has a value, so {dotted} cannot be set.")
        place[key] = value
    return nested


@contextmanager
def _explaining(*section: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = (fault for fault in error.errors() if fault["type"] != "default_factory_not_called")
        told = (_explain(fault | {"loc": (*section, *fault["loc"])}) for fault in faults)
        raise InputError(" ".join(dict.fromkeys(told))) from None


def _explain(fault: ErrorDetails) -> str:
    key, value = ".".join(map(str, fault["loc"])), fault["input"]
    if fault["type"] == "extra_forbidden":
        key += f".{next(iter(value))}" if isinstance(value, dict) and value else ""
        # The right name in the wrong section, or in none, is the likeliest mistake.
        namesakes = [known for known in known_keys() if known.split(".")[-1] == key.split(".")[-1]]
        hint = suggestion(key, namesakes, cutoff=0) or suggestion(key, known_keys())
        return f"There is no setting '{key}'.{hint}"
    if fault["type"] == "missing" and key in ("env", "expert"):
        return f"Name a task ({', '.join(TASKS)}), or give both --env and --expert, or --demos."
    if fault["type"] == "model_type":
        inside = [known for known in known_keys() if known.startswith(f"{key}.")]
        return f"{key} is a section. Set one of its keys: {', '.join(inside)}."
    reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if fault["type"] == "value_error" and isinstance(value, dict) and key in ("", "policy"):
        return f"{key}{'.' * bool(key)}{reason}."
    return f"{key} {reason}, but is {value!r}."
