"""CSV files: read as spreadsheets, trackers and pandas save them, and written safely."""

import codecs
import csv
import io
import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import median_high

import numpy as np
from numpy.typing import ArrayLike

from hoikernels._support.saving import write_file
from hoikernels.data.io.files import read_bytes
from hoikernels.data.io.notices import listed

_SAMPLE_LINES = 50  # from which the separator and the header are found
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
_NUMBER = re.compile(r"[-+\u2212]?((\d[\d.,:]*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_FORMULA = re.compile(r"'*\s*[-+=@]")  # a spreadsheet would run a cell that starts so


@dataclass(frozen=True)
class Table:
    """The rows of a CSV file, whose cells are converted when they are asked for.

    Attributes:
        header: The columns' names as they are written, or an empty list if the file has none.
        titles: The cells of each line that was passed over, above the header or the first row.
        width: The number of columns.
        lines: For each row, its line in the file, counting from 1.
    """

    header: list[str]
    titles: list[list[str]]
    width: int
    lines: Sequence[int]
    _records: list[str]
    _separator: str

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, *names: str) -> int | None:
        """The place of the column that has any of these names, or None.

        Letter case, spaces, punctuation and a unit in brackets do not count. If several names are
        in the header, the one given first wins.
        """
        keys = self._keys
        for key in map(column_key, names):
            if keys.count(key) > 1:
                raise ValueError(f"{keys.count(key)} columns are named '{key}'")
            if key in keys:
                return keys.index(key)
        return None

    def needed(self, *names: str) -> int:
        """As `column`, but raises ValueError if there is none."""
        if (place := self.column(*names)) is None:
            raise ValueError(f"has no column '{names[0]}', only {listed(self.header)}")
        return place

    def texts(self, column: int) -> list[str]:
        """A column's cells, without the spaces around them or a quote that `write_table` added."""
        cells = (cell.strip() for (cell,) in self._cells([column]))
        return [cell.removeprefix("'") if _FORMULA.match(cell) else cell for cell in cells]

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Some columns as float64 [rows, columns]. An empty cell, or one such as "NA", is NaN.

        Raises:
            ValueError: If a cell is no number, or if a comma might separate thousands.
        """
        values, first_comma, is_decimal = array("d"), "", False
        for row, cells in enumerate(self._cells(columns)):
            try:
                values.extend([*map(float, cells)])
            except ValueError:
                for column, cell in zip(columns, map(str.strip, cells), strict=True):
                    values.append(self._number(cell, row, column))
                    if "," in cell:
                        first_comma = first_comma or f"{self.place(row, column)}: '{cell}'"
                        is_decimal = is_decimal or not _THOUSANDS.fullmatch(cell)
        if first_comma and (not is_decimal or any("." in "".join(c) for c in self._cells(columns))):
            raise ValueError(
                f"{first_comma} is ambiguous, as a comma or a point may separate thousands; "
                "save the numbers with decimal points and nothing between thousands"
            )
        return np.frombuffer(values).reshape(len(self), len(columns))

    def place(self, row: int, column: int) -> str:
        """Names a cell for a message, as in "line 7, column 'x'"."""
        name = f"'{self.header[column]}'" if self.header and self.header[column] else column + 1
        return f"line {self.lines[row]}, column {name}"

    @cached_property
    def _keys(self) -> list[str]:
        return [*map(column_key, self.header)]

    def _cells(self, columns: Sequence[int]) -> Iterator[list[str]]:
        for _, _, cells in _rows(self._records, self._separator):
            yield [cells[column] for column in columns]

    def _number(self, cell: str, row: int, column: int) -> float:
        if cell.lower() in _MISSING:
            return math.nan
        try:
            return float(cell.replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            raise ValueError(
                f"{self.place(row, column)}: expected a number, got '{cell}'"
            ) from None


def read_table(path: Path, keep_empty_rows: bool = False) -> Table:
    """Reads a table in UTF-8 or UTF-16, with commas, semicolons, tabs or spaces between its cells.

    The header is optional: it is the fullest line without numbers above the first full row.
    Messages name the line; wrap the call in `blaming(path)` to name the file too.

    Args:
        path: The file.
        keep_empty_rows: Whether a row of empty cells, such as ",,,", counts. It is how pandas
            writes a row of NaN. Lines with nothing on them never count.

    Raises:
        ValueError: If there are no rows, or if a row has too few or too many cells.
    """
    lines = [line.strip(" ") + "\n" for line in re.split(r"\r\n?|\n", _decoded(read_bytes(path)))]
    separator = _separator([*islice(filter(str.strip, lines), _SAMPLE_LINES)])
    filled = ((end, cells) for _, end, cells in _rows(lines, separator) if _extent(cells))
    titles, header, start = _top([*islice(filled, _SAMPLE_LINES)])
    numbers, records, sizes, extents = array("q"), [], array("q"), array("q")
    for first, end, cells in _rows(lines, separator):
        if first >= start and ((extent := _extent(cells)) or (keep_empty_rows and len(cells) > 1)):
            numbers.append(first + 1)
            records.append("".join(lines[first:end]))
            sizes.append(len(cells))
            extents.append(extent)
    if not records:
        raise ValueError("has no rows")
    width = len(header) or min(median_high(sizes), max(extents))
    for line, size, extent in zip(numbers, sizes, extents, strict=True):
        if size < width or extent > width:
            like = "the header" if header else "most rows"
            raise ValueError(f"line {line}: expected {width} cells as in {like}, got {size}")
    return Table(header, titles, width, numbers, records, separator)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes a CSV file in UTF-8, whole or not at all, in place of any file of that name.

    Text that a spreadsheet would take for a formula gets a single quote in front. Numbers are
    written as they are, and None as an empty cell.
    """
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for part in ([header], rows) for row in part)
    write_file(path, text.getvalue().encode(errors="backslashreplace"))


def check_lines(lines: ArrayLike, is_right: np.ndarray, expected: str) -> None:
    """Raises ValueError with the first line for which any of `is_right` [lines, ...] is false."""
    if len(wrong := np.nonzero(~is_right)[0]):
        raise ValueError(f"line {np.asarray(lines)[wrong].min()}: expected {expected}")


def column_key(name: str) -> str:
    """What counts of a column's name: "Start Frame (no.)" and "start_frame" are "startframe"."""
    return re.sub(r"[(\[].*[)\]]\s*$|[\W_]", "", name.casefold())


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _decoded(content: bytes) -> str:
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_wide else "utf-8")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line}: not UTF-8 text; save the file as CSV in UTF-8") from None


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each row's range of lines, which is longer than one if a cell holds a line end, and cells."""
    reader, first = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 0
    try:
        for cells in reader:
            yield first, reader.line_num, cells
            first = reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {first + 1}: not valid CSV ({error}); check its quotes") from None


def _extent(cells: list[str]) -> int:
    """The number of cells, without empty ones at the end."""
    extent = len(cells)
    while extent and not cells[extent - 1].strip():
        extent -= 1
    return extent


def _count_numbers(cells: Iterable[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in cells)


def _separator(sample: list[str]) -> str:
    """Of those in half the lines, the one that sets most numbers apart. Failing that, spaces."""
    sample = [re.sub(r'"[^"]*"', "text", line) for line in sample]
    common = [one for one in "\t;," if 2 * sum(one in line for line in sample) >= len(sample)]
    return max(
        common or [" "], key=lambda one: sum(_count_numbers(line.split(one)) for line in sample)
    )


def _top(sample: list[tuple[int, list[str]]]) -> tuple[list[list[str]], list[str], int]:
    """The titles, the header and the line after them, from the first rows and their last lines."""
    rows = [[cell.strip() for cell in cells[: _extent(cells)]] for _, cells in sample]
    if not rows:
        return [], [], 0
    counts = [sum(map(bool, row)) for row in rows]
    has_numbers = [_count_numbers(row) > 0 and not _is_numbering(row) for row in rows]
    usual = median_high(counts[len(counts) // 2 :])
    full = next((k for k, n in enumerate(counts) if n >= usual and has_numbers[k]), len(rows))
    names = [k for k in range(full) if not has_numbers[k] and 2 * counts[k] > usual]
    if names:
        best = max(names, key=counts.__getitem__)
        header = [rows[best][0].lstrip("# "), *rows[best][1:]]  # numpy.savetxt writes "# x y"
        is_marked = rows[best][0] == "#" and len(header) > usual
        return rows[:best], header[is_marked:], sample[best][0]
    first = has_numbers.index(True) if True in has_numbers else 0
    return rows[:first], [], sample[first - 1][0] if first else 0


def _is_numbering(row: list[str]) -> bool:
    """Whether it is what pandas calls columns that have no names."""
    names = row[1:] if row[0] == "" else row
    return len(names) > 3 and names == [*map(str, range(len(names)))]
