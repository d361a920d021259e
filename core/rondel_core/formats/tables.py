"""Recordings with a row for each step: Parquet, and CSV as programs and spreadsheets save it."""

import csv
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from rondel_core.columns import Array, Columns
from rondel_core.errors import InputError
from rondel_core.formats.arrow import from_arrow
from rondel_core.formats.naming import Plan
from rondel_core.formats.recording import BEGINS, PIECE_BYTES, PIECE_ROWS

_PICTURE_ROWS = 64
_SAMPLE_BYTES = 256 << 10
_TITLE_LINES = 50
_SEPARATORS = ";\t,|"
_EMPTY = "'' in "
_TRUTHS = {"true": "1", "false": "0"}


class _Gaps:
    """A row with no action, such as an episode's last observation, ends its episode and gives no pair."""

    _open = False

    def begins(self, acted: Array, used: Array) -> Array:
        """For each row that has an action. One that is not `used` at all is only spacing."""
        breaks = np.cumsum(used & ~acted) + self._open
        self._open = bool(breaks[-1] > breaks[acted].max(initial=0))
        return np.diff(breaks[acted], prepend=0) > 0


@dataclass(frozen=True)
class Parquet:
    file: Any
    in_order = True

    @property
    def names(self) -> Sequence[str]:
        return list(self.file.schema_arrow.names)

    def pieces(self, plan: Plan) -> Iterator[Columns]:
        gaps = _Gaps()
        for batch in self._batches(plan.names):
            acted = np.any([np.asarray(batch[name].is_valid()) for name in plan.actions], axis=0)
            begins, batch = gaps.begins(acted, np.ones_like(acted)), batch if acted.all() else batch.filter(acted)
            columns = {name: batch[name] for name in plan.names}
            if reward := plan.others.get("reward"):
                columns[reward] = columns[reward].fill_null(0) if columns[reward].null_count else columns[reward]
            if len(begins):
                yield {name: from_arrow(name, column) for name, column in columns.items()} | {BEGINS: begins}

    def read(self, names: Sequence[str]) -> Iterator[Columns]:
        return ({name: from_arrow(name, batch[name]) for name in names} for batch in self._batches(names))

    def _batches(self, names: Sequence[str]) -> Iterator[Any]:
        types = [self.file.schema_arrow.field(name).type for name in names]
        groups = map(self.file.metadata.row_group, range(self.file.metadata.num_row_groups))
        row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
        rows = _PICTURE_ROWS if any(map(pa.types.is_struct, types)) else PIECE_BYTES // (row_bytes + 1)
        yield from self.file.iter_batches(min(max(rows, 1), PIECE_ROWS), columns=names, use_threads=False)


@contextmanager
def open_parquet(path: Path) -> Iterator[Parquet]:
    with pyarrow.parquet.ParquetFile(path, buffer_size=PIECE_BYTES, pre_buffer=False) as file:
        yield Parquet(file)


@dataclass(frozen=True)
class Csv:
    path: Path
    encoding: str
    separator: str
    above: int
    """The lines up to and including the header."""
    names: Sequence[str]
    in_order = True

    def pieces(self, plan: Plan) -> Iterator[Columns]:
        numbered = {name: str(place) for place, name in enumerate(self.names)}
        places = {name: numbered[name] for name in plan.names}
        marks, row, gaps = _DecimalMarks(self.separator), self.above + 1, _Gaps()
        for batch in self._batches(list(places.values())):
            cells = {name: pc.utf8_trim_whitespace(batch[place]) for name, place in places.items()}
            filled = {name: np.asarray(pc.binary_length(column)) > 0 for name, column in cells.items()}
            acted, used = (np.any([filled[name] for name in names], axis=0) for names in (plan.actions, plan.names))
            rows, piece = np.flatnonzero(acted), {BEGINS: gaps.begins(acted, used)}
            for name, column in cells.items():
                kept = column if acted.all() else column.filter(acted)
                if name == plan.others.get("episode") and name not in plan.seen:
                    piece[name] = _episodes(kept)
                else:
                    blank = "0" if name not in (*plan.seen, *plan.actions) else None
                    piece[name] = marks.numbers(name, kept, row + rows, blank)
            row += batch.num_rows
            if len(rows):
                yield piece

    def _batches(self, wanted: list[str]) -> Iterator[Any]:
        def judge(row: Any) -> str:
            # A line of one cell, such as a closing remark, cannot be part of a step.
            return "skip" if row.actual_columns == 1 and not row.text.strip()[:1].isdigit() else "error"

        columns = [str(place) for place in range(len(self.names))]
        with pyarrow.csv.open_csv(
            self.path,
            pyarrow.csv.ReadOptions(
                use_threads=False, skip_rows=self.above, column_names=columns, encoding=self.encoding
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=judge
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted),
        ) as reader:
            yield from (batch for batch in reader if batch.num_rows)


def _episodes(cells: Any) -> Array:
    """Names of any kind, with None for an empty one."""
    return np.asarray(pc.if_else(pc.equal(cells, ""), None, cells).to_numpy(zero_copy_only=False))


def _floats(cells: Any) -> Array | None:
    try:
        return np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


class _DecimalMarks:
    """A file's numbers have either points or commas. With both, 1.234 could be a thousand times what it seems."""

    def __init__(self, separator: str) -> None:
        self._first = {".": "the commas between its cells"} if separator == "," else {}

    def numbers(self, name: str, cells: Any, rows: Array, blank: str | None) -> Array:
        def place(index: int) -> str:
            return f"'{cells[index].as_py()[:40]}' in row {rows[index]:,} of '{name}'"

        if len(cells) and cells[0].as_py().startswith("["):
            raise InputError(
                f"'{name}' holds lists. Give each number a column of its own, or save the table as Parquet"
            )
        # Numbers that can be read as they are hold no comma, and looking for one would take as long as reading them.
        plain = _floats(cells)
        for mark in ".," if plain is None else ".":
            if mark not in self._first and (found := pc.index(pc.match_substring(cells, mark), True).as_py()) >= 0:
                self._first[mark] = place(found)
        if len(self._first) > 1:
            raise InputError(
                f"{self._first[',']} has a decimal comma or a thousands separator, which does not go with "
                f"{self._first['.']}. Save all numbers in one way, with no thousands separators"
            )
        if plain is not None:
            return plain
        text = pc.replace_substring(cells, ",", ".") if "," in self._first else cells
        if (values := _floats(text)) is not None:
            return values
        values = np.empty(len(text))
        for index, cell in enumerate(text.to_pylist()):
            try:
                values[index] = float(_TRUTHS.get(cell.lower()) or cell.replace("−", "-") or blank or "")
            except ValueError:
                raise InputError(
                    f"{place(index).removeprefix(_EMPTY)} is {'not a number' if cell else 'empty'}"
                ) from None
        return values


@contextmanager
def open_csv(path: Path, plan_for: Callable[[Sequence[str]], Plan]) -> Iterator[Csv]:
    """The header is the first line that, at one of the usual separators, names an observation and an action."""
    with path.open("rb") as file:
        guess = charset_normalizer.from_bytes(file.read(_SAMPLE_BYTES)).best()
    if guess is None:
        raise InputError("it is not text. Save it as CSV")
    encoding = "utf-8-sig" if guess.encoding in ("ascii", "utf_8") else guess.encoding
    with path.open(encoding=encoding, errors="replace") as file:
        lines = list(itertools.islice(file, _TITLE_LINES))
    refusals: dict[int, InputError] = {}
    for (index, line), separator in itertools.product(enumerate(lines), _SEPARATORS):
        names = [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
        try:
            plan_for(names)
        except InputError as error:
            # The likeliest header, to list in the message, has the most cells that are words.
            refusals.setdefault(sum(name[:1].isalpha() for name in names), error)
        else:
            yield Csv(path, encoding.removesuffix("-sig"), separator, index + 1, names)
            return
    raise refusals[max(refusals)] if refusals else InputError("it is empty")
