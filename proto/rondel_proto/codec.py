"""Rondel's records to and from their messages. Decoding trusts nothing in a message."""

import json
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from google.protobuf.message import Message

from rondel_core.columns import Array, Columns
from rondel_core.errors import InputError
from rondel_core.orders import CollectOrder
from rondel_core.outline import Outline
from rondel_core.records import Answer, Labels, Offer, StepBlock
from rondel_core.status import ROUNDS_KEPT, Replica, RoundStatus, RunStatus
from rondel_proto.v1 import columns_pb2, labeling_pb2, monitoring_pb2

MAX_MESSAGE_BYTES = 64 << 20
MAX_CHECKPOINT_BYTES = 512 << 20

_PIECE_BYTES = 1 << 20
_MAX_AXES = 16
_DTYPES = {np.dtype(code).name: np.dtype(f"<{code}") for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()}  # noqa: SIM905


def encode_array(array: Array) -> columns_pb2.Array:
    message = columns_pb2.Array()
    _fill(message, array)
    return message


def decode_array(message: columns_pb2.Array) -> Array:
    """A read-only view of the message's bytes."""
    dtype, shape, data = _DTYPES.get(message.dtype), tuple(message.shape), message.data
    if dtype is None:
        raise InputError(f"An array has dtype '{message.dtype[:40]}'. Use one of {', '.join(_DTYPES)}.")
    if not 1 <= len(shape) <= _MAX_AXES or math.prod(max(n, 1) for n in shape) > MAX_MESSAGE_BYTES or min(shape) < 0:
        raise InputError(f"An array has the shape {shape[: _MAX_AXES + 1]}, which no message can hold.")
    if len(data) != math.prod(shape) * dtype.itemsize:
        raise InputError(f"An array of {dtype.name} with shape {shape} cannot be {len(data)} bytes long.")
    if dtype.kind == "b" and data.translate(None, b"\0\1"):
        raise InputError("An array of bool holds a byte that is neither 0 nor 1.")
    return np.frombuffer(data, dtype).reshape(shape)


def encode_columns(columns: Columns) -> columns_pb2.Columns:
    message = columns_pb2.Columns()
    for name, array in columns.items():
        _fill(message.arrays[name], array)
    return message


def decode_columns(message: columns_pb2.Columns) -> Columns:
    return {name: decode_array(message.arrays[name]) for name in sorted(message.arrays)}


def encode_block(run_id: str, block: StepBlock) -> labeling_pb2.SubmitStepsRequest:
    return labeling_pb2.SubmitStepsRequest(
        run_id=run_id,
        round=block.round,
        attempt=block.attempt,
        worker=block.worker,
        sequence=block.sequence,
        policy_version=block.policy_version,
        steps=encode_columns(block.steps),
        live=map(_encode_labels, block.live),
        ask_rows=encode_array(block.ask),
        clips=map(encode_columns, block.clips),
        finals=encode_columns(block.finals),
    )


def decode_block(message: labeling_pb2.SubmitStepsRequest) -> StepBlock:
    return StepBlock(
        round=message.round,
        attempt=message.attempt,
        worker=message.worker,
        sequence=message.sequence,
        policy_version=message.policy_version,
        steps=decode_columns(message.steps),
        live=tuple(map(_decode_labels, message.live)),
        ask=_or_empty(message.ask_rows),
        clips=tuple(map(decode_columns, message.clips)),
        finals=decode_columns(message.finals),
    )


def encode_offer(run_id: str, offer: Offer) -> labeling_pb2.OfferFramesRequest:
    return labeling_pb2.OfferFramesRequest(
        run_id=run_id,
        round=offer.order.round,
        attempt=offer.order.attempt,
        order=offer.order.number,
        beta=offer.order.beta,
        labels=offer.order.labels,
        seconds=offer.order.seconds,
        waiting=offer.waiting,
        frames=None if offer.frames is None else encode_columns(offer.frames),
        running=offer.running,
    )


def decode_offer(message: labeling_pb2.OfferFramesRequest) -> Offer:
    order = CollectOrder(message.round, message.attempt, message.beta, message.labels, message.order, message.seconds)
    return Offer(order, tuple(message.waiting), decode_columns(message.frames) or None, tuple(message.running))


def encode_answer(answer: Answer) -> labeling_pb2.Answer:
    action = None if answer.action is None else encode_array(answer.action)
    return labeling_pb2.Answer(frame=answer.frame, labeler=answer.labeler, action=action, seconds=answer.seconds)


def decode_answer(message: labeling_pb2.Answer) -> Answer:
    action = decode_array(message.action) if message.HasField("action") else None
    return Answer(message.frame, message.labeler, action, message.seconds)


def encode_status(status: RunStatus) -> monitoring_pb2.RunStatus:
    return monitoring_pb2.RunStatus(**status.model_dump(exclude={"rounds"}), rounds=map(_encode_round, status.rounds))


def decode_status(message: monitoring_pb2.RunStatus) -> RunStatus:
    rounds = [_decode_round(one.SerializeToString()) for one in message.rounds]
    return RunStatus.model_validate(_fields(message) | {"rounds": rounds})


def encode_outline(outline: Outline) -> monitoring_pb2.Outline:
    return monitoring_pb2.Outline(spaces=json.dumps(outline.spaces), fingerprint=outline.fingerprint, fps=outline.fps)


def decode_outline(message: monitoring_pb2.Outline) -> Outline:
    try:
        return Outline(json.loads(message.spaces), dict(message.fingerprint), message.fps)
    except (ValueError, RecursionError) as error:
        raise InputError(f"An environment's spaces are not valid JSON: {error}.") from None


def decode_replica(message: monitoring_pb2.Replica) -> Replica:
    return Replica.model_validate(message, from_attributes=True)


def pieces(data: bytes) -> Iterator[bytes]:
    for start in range(0, len(data), _PIECE_BYTES):
        yield data[start : start + _PIECE_BYTES]


@lru_cache(ROUNDS_KEPT)
def _encode_round(done: RoundStatus) -> monitoring_pb2.RoundStatus:
    return monitoring_pb2.RoundStatus(**done.model_dump())


@lru_cache(ROUNDS_KEPT)
def _decode_round(data: bytes) -> RoundStatus:
    return RoundStatus.model_validate(_fields(monitoring_pb2.RoundStatus.FromString(data)))


def _fields(message: Message) -> dict[str, Any]:
    """Without those that are optional and absent. Protobuf's own conversion is written in Python, and is slow."""
    names = (one.name for one in message.DESCRIPTOR.fields if not one.has_presence or message.HasField(one.name))
    return {name: _fields(value) if isinstance(value := getattr(message, name), Message) else value for name in names}


def _encode_labels(given: Labels) -> labeling_pb2.LiveLabels:
    return labeling_pb2.LiveLabels(
        labeler=given.labeler,
        rows=encode_array(given.rows),
        actions=encode_array(given.actions),
        seconds=given.seconds,
        details=encode_columns(given.details),
    )


def _decode_labels(message: labeling_pb2.LiveLabels) -> Labels:
    details = decode_columns(message.details)
    return Labels(message.labeler, _or_empty(message.rows), _or_empty(message.actions), message.seconds, details)


def _or_empty(message: columns_pb2.Array) -> Array:
    """A field that was left out has no rows."""
    return np.zeros(0, np.int64) if message == columns_pb2.Array() else decode_array(message)


def _fill(message: columns_pb2.Array, array: Array) -> None:
    if array.dtype.name not in _DTYPES:
        raise InputError(f"An array of {array.dtype} cannot be sent. Use one of {', '.join(_DTYPES)}.")
    message.dtype = array.dtype.name
    message.shape.extend(array.shape)
    message.data = array.astype(_DTYPES[message.dtype], copy=False).tobytes()
