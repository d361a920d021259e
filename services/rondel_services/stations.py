"""Live environments meeting people, in lockstep: a frame waits for exactly one answer.

So a label always belongs to the frame that was on screen, however slow the link, and with no answer
nothing moves and nothing is recorded. The browser sets the pace. All of this runs in the event loop,
and none of it is stored: workers send answered steps as blocks, like any others.
"""

import asyncio
import time
from dataclasses import dataclass, field

from rondel_core.columns import Array, Columns, length, take
from rondel_core.errors import ConflictError, InputError
from rondel_core.orders import CollectOrder
from rondel_core.records import Answer, Offer
from rondel_services.changes import Changes

# A longer silence is a break, and is not counted as the person's time.
_MAX_FRAME_SECONDS = 5


@dataclass(eq=False)
class Station:
    """An environment's latest frame, as one row of columns."""

    frame: Columns
    may_pass: bool
    """Whether there is a learner to take the step, so that an answer needs no action."""
    answer: Answer | None = None

    @property
    def frame_id(self) -> int:
        return int(self.frame["id"][0])


@dataclass(eq=False)
class Seat:
    """One person's connection. `changed` is set whenever what it should show may differ."""

    labeler: str
    station: int | None = None
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    since: float = field(default_factory=time.monotonic)
    """When its time was last accounted for."""


class Stations:
    """One run's live environments, and the people at them."""

    def __init__(self) -> None:
        self.answered = Changes()
        self._stations: dict[int, Station] = {}
        self._seats: list[Seat] = []
        self._order = -1
        self._labels_left = self._seconds_left = 0.0
        self._shut = True

    @property
    def open(self) -> bool:
        return not self._shut and self._labels_left > 0 and self._seconds_left > 0

    def offer(self, offer: Offer) -> None:
        self._follow(offer.order)
        if offer.frames:
            for row in range(length(offer.frames)):
                self._show(take(offer.frames, slice(row, row + 1)), may_pass=not offer.order.beta)
        for seat in self._seats:
            if seat.station in offer.running:
                seat.station = None
                seat.changed.set()
        self._seat_people()

    def answers(self, offer: Offer) -> list[Answer]:
        """They stay until the station's next frame, so a lost reply loses none."""
        return [s.answer for s in self._stations.values() if s.answer and s.frame_id in offer.waiting]

    def shut(self) -> None:
        """Take no more answers until the next order."""
        self._shut = True
        self._announce()

    def join(self, labeler: str) -> Seat:
        self._seats.append(seat := Seat(labeler))
        self._seat_people()
        return seat

    def leave(self, seat: Seat) -> None:
        self._seats.remove(seat)
        self._seat_people()

    def shown_to(self, seat: Seat) -> Station | None:
        return self._stations.get(seat.station) if self.open and seat.station is not None else None

    def answer(self, seat: Seat, frame_id: int, action: Array | None) -> None:
        """An answer to any frame but the one that waits at this seat is dropped."""
        station = self.shown_to(seat)
        if station is None or station.frame_id != frame_id or station.answer:
            return
        if action is None and not station.may_pass:
            raise InputError("This round is for demonstrations, so the frame needs an action.")
        now = time.monotonic()
        seconds, seat.since = min(now - seat.since, _MAX_FRAME_SECONDS), now
        station.answer = Answer(frame_id, seat.labeler, action, seconds)
        self._labels_left -= action is not None
        self._seconds_left -= seconds
        self.answered.announce()
        if not self.open:
            self._announce()

    def _follow(self, order: CollectOrder) -> None:
        if order.number < self._order:
            raise ConflictError("These frames belong to an order that has been replaced.")
        if order.number > self._order:
            # One allowance for all the workers is what holds a quota and a budget across the fleet.
            self._order, self._labels_left, self._seconds_left = order.number, order.labels, order.seconds
            self._stations, self._shut = {}, False
            for seat in self._seats:
                seat.since = time.monotonic()
                seat.changed.set()

    def _show(self, frame: Columns, may_pass: bool) -> None:
        index = int(frame["station"][0])
        if index in self._stations and self._stations[index].frame_id == frame["id"][0]:
            return
        self._stations[index] = Station(frame, may_pass)
        for seat in self._seats:
            if seat.station == index:
                seat.station = index if frame["continues"][0] else None
                seat.changed.set()

    def _seat_people(self) -> None:
        """The person who has been connected longest gets the most urgent free environment."""
        taken = {seat.station for seat in self._seats}
        for seat in self._seats:
            if seat.station is None:
                free = [index for index, station in self._stations.items() if index not in taken and not station.answer]
                if not free:
                    return
                seat.station = max(free, key=lambda index: (self._stations[index].frame["priority"][0], -index))
                seat.since = time.monotonic()
                seat.changed.set()
                taken.add(seat.station)

    def _announce(self) -> None:
        self.answered.announce()
        for seat in self._seats:
            seat.changed.set()
