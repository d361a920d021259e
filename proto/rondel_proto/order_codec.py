"""Orders, their outcomes and workers' badges, to and from their messages."""

from dataclasses import asdict, fields
from typing import Any, TypeVar

from rondel_core.errors import InputError
from rondel_core.orders import Badge, CollectOrder, Job, Order, Outcome, PlayOrder, Pulse, TrainOrder
from rondel_proto.v1 import working_pb2 as working

T = TypeVar("T", CollectOrder, TrainOrder, Outcome, Pulse)


def encode_badge(run_id: str, badge: Badge) -> working.Badge:
    return working.Badge(run_id=run_id, **asdict(badge))


def decode_badge(message: working.Badge) -> Badge:
    if message.job not in list(Job):
        raise InputError(f"A worker's job must be one of {', '.join(Job)}.")
    return Badge(message.key, Job(message.job), message.name, message.slot if message.HasField("slot") else None)


def encode_order(order_id: int, order: Order) -> working.NextOrderResponse:
    match order:
        case CollectOrder():
            return working.NextOrderResponse(id=order_id, collect=working.CollectOrder(**asdict(order)))
        case TrainOrder():
            return working.NextOrderResponse(id=order_id, train=working.TrainOrder(**asdict(order)))
        case PlayOrder():
            play = working.PlayOrder(contestant=str(order.contestant), seeds=order.seeds)
            return working.NextOrderResponse(id=order_id, play=play)


def decode_order(message: working.NextOrderResponse) -> Order | None:
    match message.WhichOneof("order"):
        case "collect":
            return _record(CollectOrder, message.collect)
        case "train":
            return _record(TrainOrder, message.train)
        case "play":
            who: Any = message.play.contestant
            return PlayOrder(int(who) if who.isdecimal() else who, tuple(message.play.seeds))
    return None


def encode_outcome(outcome: Outcome) -> working.Outcome:
    return working.Outcome(**asdict(outcome))


def decode_outcome(message: working.Outcome) -> Outcome:
    return _record(Outcome, message)


def encode_pulse(run_id: str, badge: Badge, pulse: Pulse) -> working.PulseRequest:
    return working.PulseRequest(worker=encode_badge(run_id, badge), **asdict(pulse))


def decode_pulse(message: working.PulseRequest) -> Pulse:
    return _record(Pulse, message)


def _record(kind: type[T], message: Any) -> T:
    """For a record whose fields are its message's, with tuples for the repeated ones."""
    values = ((field, getattr(message, field.name)) for field in fields(kind))
    return kind(*(tuple(value) if field.default == () else value for field, value in values))  # type: ignore[arg-type]
