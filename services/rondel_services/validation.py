"""Checks on what arrives over the network, before any of it is stored."""

import re
from dataclasses import replace

import numpy as np

from rondel_core.columns import Array, Columns
from rondel_core.errors import InputError
from rondel_core.records import NO_POLICY, Driver, StepBlock, empty_steps
from rondel_core.spaces import BadActionError, Spaces

MAX_NAME = 100


def checked_block(spaces: Spaces, block: StepBlock) -> StepBlock:
    """The block with its live labels fitted to the action space."""
    count = _check_steps(spaces, block.steps)
    if not NO_POLICY <= block.policy_version < block.round:
        raise InputError(f"Round {block.round} cannot have been driven by policy {block.policy_version}.")
    if any(rows.dtype.kind not in "iu" or rows.ndim != 1 for rows in (block.live.rows, block.ask)):
        raise InputError("Rows must be given as a flat array of whole numbers.")
    rows = np.concatenate([block.live.rows.astype(np.int64), block.ask.astype(np.int64)])
    if len(rows) and (rows.min() < 0 or rows.max() >= count or np.bincount(rows).max() > 1):
        raise InputError(f"Each labeled or queued row must be one of the block's {count}, and named once.")
    if not len(block.live.rows):
        return block
    check_labeler(block.live.labeler)
    actions = checked_actions(spaces, block.live.actions, len(block.live.rows))
    return replace(block, live=replace(block.live, actions=actions))


def checked_actions(spaces: Spaces, actions: Array, count: int) -> Array:
    if not count:
        raise InputError("No actions were given.")
    try:
        return spaces.fit_actions(actions, count)
    except BadActionError as error:
        raise InputError(f"For row {error.row}, the labeler gave {error}.") from None


def check_labeler(name: str) -> None:
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME):
        raise InputError(f"A labeler's name must be 1 to {MAX_NAME} printable characters.")


def check_lease(lease: str) -> None:
    if not re.fullmatch(r"[!-~]{16,64}", lease):
        raise InputError("A lease must be 16 to 64 visible ASCII characters, chosen at random.")


def _check_steps(spaces: Spaces, steps: Columns) -> int:
    expected = empty_steps(spaces, 0)
    if steps.keys() != expected.keys():
        raise InputError(f"Steps need exactly the columns {', '.join(sorted(expected))}.")
    count = len(steps["step"])
    if not count:
        raise InputError("A block needs at least one step.")
    for name, column in steps.items():
        dtype, shape = expected[name].dtype, (count, *expected[name].shape[1:])
        if (column.dtype, column.shape) != (dtype, shape):
            raise InputError(f"The column {name} is {column.dtype} {column.shape}, but must be {dtype} {shape}.")
        if dtype.kind == "f" and not np.isfinite(column).all():
            raise InputError(f"The column {name} holds a value that is NaN or infinite.")
    if steps["driver"].max() > max(Driver):
        raise InputError(f"A driver must be one of {', '.join(f'{d} ({d.name.lower()})' for d in Driver)}.")
    return count
