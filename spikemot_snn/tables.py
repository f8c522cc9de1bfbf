"""Tables of numbers in text files, as people and spreadsheets save them.

Commas, semicolons, tabs, bars or spaces separate the cells. Titles, a header, comments, empty rows, quotes, square
brackets and decimal commas are understood. Any other row is refused by its line number, never skipped.
"""

import codecs
import csv
import io
import math
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike

Column = NDArray[Any]

_SEPARATORS = (";", "|", " ", "\t", ",")  # a space stands for any run of white space
_HASH = r"#(?!DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|#*[,;]\s*\d)"  # a spreadsheet's error is a value gone wrong
_COMMENT = re.compile(rf"\s*\"?(?=[^#]|{_HASH})(#|%|//|```)+")
_END_COMMENT = re.compile(rf"(^| ){_HASH}.*", re.MULTILINE)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[,.]\d{3}")
_MAX_TITLE_LINES = 1000
_MAX_LINE = 1 << 16
_PANDAS_FROM = 1 << 15  # characters; below this, importing pandas costs more than it saves


@dataclass(frozen=True)
class Table:
    """The layout of one text table. `open_table` finds it."""

    path: Path
    names: tuple[str, ...] | None  # the header in `plain_name` form, or None without one
    width: int  # cells in a row; 0 if there are no rows
    separator: str
    preamble: tuple[str, ...]  # the lines above the first row
    words: Mapping[str, int] = field(default_factory=dict)

    def find(self, aliases: Sequence[str]) -> int | None:
        """The column headed by the earliest of `aliases` that the header has."""
        names = self.names or ()
        name = next((alias for alias in aliases if alias in names), None)
        if name is not None and names.count(name) > 1:
            raise InputError(f"{self.path} has two columns named {name!r}")
        return None if name is None else names.index(name)

    def chunks(self, columns: Sequence[int], characters: int = 1 << 22) -> Iterator[list[Column]]:
        """The given columns, piece by piece. Each is int64 if that piece spells it as integers, else float64."""
        with _open(self.path) as file:
            for _ in self.preamble:
                file.readline(_MAX_LINE)
            line = len(self.preamble) + 1
            while self.width and (text := file.read(characters) + file.readline(_MAX_LINE)):
                values = self._parse_regular(text, columns) or self._parse_lines(text, columns, line)
                line += text.count("\n")
                if len(values[0]):
                    yield values

    def read(self, columns: Sequence[int]) -> list[Column]:
        """The given columns, whole."""
        pieces = list(zip(*self.chunks(columns), strict=True))
        # Each column's pieces are let go as soon as they are joined.
        return [np.concatenate(pieces.pop(0)) if pieces else np.empty(0, np.int64) for _ in columns]

    def _parse_regular(self, text: str, columns: Sequence[int]) -> list[Column] | None:
        """The quick way, which gives up on anything odd."""
        if len(text) < _PANDAS_FROM or "\0" in text:
            return None
        import pandas as pd

        try:
            with warnings.catch_warnings(action="ignore"):
                frame = pd.read_csv(
                    io.BytesIO(_uncommented(text).encode()),
                    sep=r"\s+" if self.separator == " " else self.separator,
                    decimal="," if self.separator != "," and "." not in text else ".",
                    header=None,
                    skipinitialspace=self.separator != "\t",
                )
        except ValueError:
            return None
        if frame.shape[1] < self.width or frame.iloc[:, self.width :].notna().any(axis=None):
            return None
        values = [frame[column].to_numpy() for column in columns]
        complete = frame[self.width - 1].notna().all()
        return values if complete and all(v.dtype.kind in "if" and np.isfinite(v).all() for v in values) else None

    def _parse_lines(self, text: str, columns: Sequence[int], first_line: int) -> list[Column]:
        rows = []
        # Where numbers are written with both marks, 1,234 and 1.234 may each be either 1234 or a fraction.
        both = re.search(r"\d\.\d", text) and re.search(r"\d,\d", _uncommented(text))
        doubtful = "," if self.separator == "," else ",." if both else ""
        for number, line in enumerate(text.split("\n"), first_line):
            cells = [] if _COMMENT.match(line) else _split(line, self.separator)
            if not cells:
                continue
            values = [self._value(cells[column]) if column < len(cells) else None for column in columns]
            if None in values and tuple(map(plain_name, cells)) == self.names:
                continue  # files joined end to end repeat their header
            where = f"{self.path}, line {number}"
            gaps_show = (
                self.names is not None and line.count(self.separator) >= self.width - 1 and self.separator != " "
            )
            if len(cells) > self.width or (len(cells) < self.width and not gaps_show):
                raise InputError(f"{where}: expected {self.width} values but found {len(cells)} in {line[:60]!r}")
            for column, value in zip(columns, values, strict=True):
                cell = cells[column] if column < len(cells) else ""
                if value is None:
                    raise InputError(f"{where}: {cell[:40]!r} in column {column + 1} is not a number")
                if doubtful and _THOUSANDS.fullmatch(cell) and cell[-4] in doubtful:
                    raise InputError(f"{where}: {cell!r} is ambiguous; use decimal points and no thousands separators")
            rows.append(values)
        return [np.array(column) for column in zip(*rows, strict=True)] or [np.empty(0, np.int64) for _ in columns]

    def _value(self, cell: str) -> float | None:
        number = _number(cell)
        return self.words.get(plain_name(cell)) if number is None else number


def open_table(
    path: PathLike, *, known: Collection[str], min_columns: int, words: Mapping[str, int] | None = None
) -> Table:
    """Find a table's separator, header and first row, reading only the top of the file.

    `known` holds the column names that mark a line as the header, and `words` the values that cells may spell out
    (`{"on": 1, "off": 0}`), both in `plain_name` form.
    """
    table = Table(Path(path), None, 0, ",", (), dict(words or {}))
    above: list[str] = []
    with _open(table.path) as file:
        while line := file.readline(_MAX_LINE):
            if "\0" in line or len(line) == _MAX_LINE:
                raise InputError(f"{path} is not a table in UTF-8 text; if it is a table, save it as CSV (UTF-8)")
            separator = max(_SEPARATORS, key=lambda s: _likeness(table, _split(line, s)))
            cells = [] if _COMMENT.match(line) else _split(line, separator)
            if _is_row(table, cells, separator, min_columns):
                if len(cells) < min_columns:
                    where = f"{path}, line {len(above) + 1}"
                    raise InputError(f"{where}: expected at least {min_columns} values but found {len(cells)}")
                table = replace(table, width=len(cells), separator=separator)
                break
            above.append(line.rstrip("\n"))
            if len(above) > _MAX_TITLE_LINES:
                raise InputError(f"{path} has no row of numbers in its first {_MAX_TITLE_LINES} lines")
    names = _header(table, above, known, min_columns)
    width = max(table.width, len(names or ())) if table.width else 0
    return replace(table, names=names, width=width, preamble=tuple(above))


def plain_name(text: str) -> str:
    """A name without case, spaces or punctuation: `Time (µs)` becomes `timeus`."""
    return re.sub(r"[\W_]", "", text.casefold().replace("\N{GREEK SMALL LETTER MU}", "u"))


def _open(path: Path) -> TextIO:
    try:
        with path.open("rb") as file:  # Excel's "Unicode Text" and PowerShell's `>` write UTF-16
            wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        return path.open(encoding="utf-16" if wide else "utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error


def _uncommented(text: str) -> str:
    """Without square brackets, or comments at the ends of lines."""
    return (_END_COMMENT.sub("", text) if "#" in text else text).replace("[", "").replace("]", "")


def _split(line: str, separator: str) -> list[str]:
    line = _uncommented(line)
    if separator == " ":
        cells = line.split()
    elif '"' in line:
        cells = next(csv.reader([line[:_MAX_LINE].rstrip()], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    cells = [cell.strip().strip("\"'\ufeff\x1a") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number(cell: str) -> float | None:
    try:
        if cell.isdecimal() or (cell[:1] == "-" and cell[1:].isdecimal()):
            return int(cell) if abs(int(cell)) < 1 << 63 else None
        number = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _is_row(table: Table, cells: Sequence[str], separator: str, min_columns: int) -> bool:
    """Whether a line is data, perhaps damaged, rather than a title or a header."""
    if not cells or len(cells) == 2 < min_columns:  # event files often start with the sensor's size
        return False
    if separator != " " and len(cells) >= min_columns and _number(cells[0]) is not None:
        return True
    if len(cells) == 1 and cells[0].startswith("#"):  # a spreadsheet's error, since comments never get here
        return True
    return 2 * _likeness(table, cells)[0] > len(cells)


def _likeness(table: Table, cells: Sequence[str]) -> tuple[int, int]:
    """How much a way of splitting a line looks like a row: most values, then fewest other cells."""
    values = sum(table._value(cell) is not None and not cell.endswith(",") for cell in cells)
    return values, values - len(cells)


def _header(table: Table, above: Sequence[str], known: Collection[str], min_columns: int) -> tuple[str, ...] | None:
    for line in reversed(above):
        text = re.sub(r"\s+(?=[(\[])", "", _COMMENT.sub("", line, count=1) if _COMMENT.match(line) else line)
        text = re.sub(r"^\s*(columns|fields|format)\s*:", "", text, flags=re.IGNORECASE)
        splits = [tuple(map(plain_name, _split(text, s))) for s in (table.separator, *_SEPARATORS)]
        names = max(splits, key=lambda cells: (len(cells) == table.width, sum(name in known for name in cells)))
        is_prose = len(names) != table.width and (_COMMENT.match(line) or names != splits[0] or table.separator == " ")
        if sum(name in known for name in names) >= min(2, min_columns) and not (is_prose and table.width):
            if len(names) < table.width:
                raise InputError(f"{table.path} has {len(names)} names in its header but rows of {table.width} values")
            return names
    text_lines = [line for line in above if plain_name(line) and not _COMMENT.match(line)]
    if text_lines and not table.width:
        raise InputError(f"{table.path} holds no rows of numbers; it starts with {text_lines[0][:40]!r}")
    if text_lines and min_columns > 1 and table.separator != " ":
        cells = _split(text_lines[-1], table.separator)
        if len(cells) == table.width and all(cells):  # a header that we cannot read may give another order
            return tuple(map(plain_name, cells))
    return None
