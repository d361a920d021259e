"""Checks on what arrives over the network, before any of it is stored."""

import math
import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from rondel_core.columns import Array, Columns, length
from rondel_core.errors import InputError
from rondel_core.orders import Badge
from rondel_core.people import check_name
from rondel_core.records import NO_POLICY, Driver, Labels, Offer, StepBlock, empty_frames, empty_steps, label_details
from rondel_core.spaces import BadActionError, Spaces, empty, shape_of

MAX_SECONDS = 86_400
MAX_LAG = 100_000
MAX_LIVE_QUERIES = 1024


def checked_block(spaces: Spaces, block: StepBlock) -> StepBlock:
    """The block with its live labels fitted to the action space."""
    count = _check_columns(empty_steps(spaces, 0), block.steps)
    if block.steps["driver"].max() > max(Driver):
        raise InputError(f"A driver must be one of {', '.join(f'{d} ({d.name.lower()})' for d in Driver)}.")
    if not NO_POLICY <= block.policy_version < block.round:
        raise InputError(f"Round {block.round} cannot have been driven by policy {block.policy_version}.")
    named = [*(given.rows for given in block.live), block.ask]
    if any(rows.dtype.kind not in "iu" or rows.ndim != 1 for rows in named):
        raise InputError("Rows must be given as a flat array of whole numbers.")
    rows = np.concatenate([part.astype(np.int64) for part in named])
    if len(rows) and (rows.min() < 0 or rows.max() >= count or np.bincount(rows).max() > 1):
        raise InputError(f"Each labeled or queued row must be one of the block's {count}, and named once.")
    if len(block.clips) not in (0, len(block.ask)):
        raise InputError(f"{len(block.ask)} rows are queued, but there are {len(block.clips)} clips.")
    ended = spaces.empty_observations(int((block.steps["terminated"] | block.steps["truncated"]).sum()))
    if block.finals and _forms(block.finals) != _forms(ended):
        raise InputError("The finals must be one observation for each step that ended its episode.")
    for clip in block.clips:
        _check_columns(_moment_columns(spaces, clip), clip)
    return replace(
        block, live=tuple(_checked_labels(spaces, one) for one in block.live if len(one.rows) or one.seconds)
    )


def check_offer(spaces: Spaces, offer: Offer) -> None:
    if offer.frames is not None:
        _check_columns(_moment_columns(spaces, offer.frames) | empty_frames(spaces, 0), offer.frames)


def check_live_queries(spaces: Spaces, queries: Columns) -> None:
    if _check_columns(spaces.empty_observations(0) | {"step": np.zeros(0, np.int64)}, queries) > MAX_LIVE_QUERIES:
        raise InputError(f"Up to {MAX_LIVE_QUERIES:,} live queries can be asked at once.")


def check_badge(badge: Badge) -> None:
    check_lease(badge.key)
    check_name(badge.name)


def action_from_list(spaces: Spaces, values: list[float]) -> Array:
    """One action, `[1, ...]`, from the flat list that the console sends."""
    shape = shape_of(spaces.action)
    if len(values) != math.prod(shape):
        raise InputError(f"An action in {spaces.action} has {math.prod(shape)} numbers, but {len(values)} were given.")
    return checked_actions(spaces, np.reshape(values, (1, *shape)), 1)


def checked_actions(spaces: Spaces, actions: Array, count: int) -> Array:
    if not count:
        raise InputError("No actions were given.")
    try:
        return spaces.fit_actions(actions, count)
    except BadActionError as error:
        raise InputError(f"For row {error.row}, the labeler gave {error}.") from None


def checked_details(spaces: Spaces, details: Columns, count: int, allowed: Collection[str] | None = None) -> Columns:
    """What goes with `count` labels, with the planned actions fitted to the action space and the rest zeroed."""
    if not details:
        return details
    steps = details["plan"].shape[1] if "plan" in details and details["plan"].ndim > 1 else 0
    expected = label_details(spaces, steps)
    allowed = allowed or expected.keys()
    if not details.keys() <= {*allowed} or ("plan" in details) != ("planned" in details):
        raise InputError(f"A label's details can be {', '.join(allowed)}, and plan goes with planned.")
    if _check_columns({name: expected[name] for name in details}, details) != count:
        raise InputError(f"There are {count} labels, but details for {length(details)}.")
    for name, most in (("lag", MAX_LAG), ("planned", steps), ("calls", steps)):
        if name in details and not 0 <= details[name].min() <= details[name].max() <= most:
            raise InputError(f"A label's {name} must be from 0 to {most:,}.")
    if "plan" not in details:
        return details
    plan, held = np.zeros_like(details["plan"]), np.arange(steps) < details["planned"][:, None]
    if held.any():
        plan[held] = checked_actions(spaces, details["plan"][held], int(held.sum()))
    return details | {"plan": plan}


def check_lease(lease: str) -> None:
    if not re.fullmatch(r"[!-~]{16,64}", lease):
        raise InputError("A lease must be 16 to 64 visible ASCII characters, chosen at random.")


def _checked_labels(spaces: Spaces, given: Labels) -> Labels:
    check_name(given.labeler)
    if not 0 <= given.seconds <= MAX_SECONDS:
        raise InputError(f"A labeler's time must be from 0 to {MAX_SECONDS:,} seconds, but is {given.seconds}.")
    count = len(given.rows)
    actions = checked_actions(spaces, given.actions, count) if count else empty(spaces.action, 0)
    return replace(given, actions=actions, details=checked_details(spaces, given.details, count))


def _forms(columns: Columns) -> dict[str, object]:
    return {name: (column.dtype, column.shape) for name, column in columns.items()}


def _moment_columns(spaces: Spaces, given: Columns) -> Columns:
    width = given["image"].shape[-1] if "image" in given else 0
    return spaces.empty_observations(0) | {"step": np.zeros(0, np.int64), "image": np.zeros((0, width), np.uint8)}


def _check_columns(expected: Columns, given: Columns) -> int:
    if given.keys() != expected.keys():
        raise InputError(f"Steps need exactly the columns {', '.join(sorted(expected))}.")
    count = length(given)
    if not count:
        raise InputError("A block needs at least one step.")
    for name, column in given.items():
        dtype, shape = expected[name].dtype, (count, *expected[name].shape[1:])
        if (column.dtype, column.shape) != (dtype, shape):
            raise InputError(f"The column {name} is {column.dtype} {column.shape}, but must be {dtype} {shape}.")
        if dtype.kind == "f" and not np.isfinite(column).all():
            raise InputError(f"The column {name} holds a value that is NaN or infinite.")
    return count
