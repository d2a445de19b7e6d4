"""CSV files: read as spreadsheets, trackers and pandas save them, and written safely."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, compress, islice, repeat
from pathlib import Path
from statistics import median_high

import numpy as np

from hoikernels import _native
from hoikernels._support.saving import write_file
from hoikernels.data.io.files import UpTo, read_text
from hoikernels.data.io.notices import listed

MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none"}  # cells with no number, in lower case
MAX_NAME = 200  # of a column's name, only so many characters count

_LINES, _LINE_LENGTH = UpTo(10_000_000, "lines"), UpTo(2**20, "characters in one line")
_COLUMNS = UpTo(10_000, "columns")
# The separator and the header are found from so many lines, or fewer if they have many cells.
_SAMPLE_LINES, _LEAST_SAMPLE_LINES, _SAMPLE_CELLS, _SAMPLE_LENGTH = 50, 12, 1000, 2**16
# A row is kept as a record: its cells without quotes, joined by ASCII's unit separator. That counts
# as white space, so `rstrip` takes the empty cells off a record's end.
_JOINER, _RECORD_END = "\x1f", "\x1e"
_NUMBER = re.compile(r"[-+\u2212]?((\d[\d.,:]*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_FRACTION = re.compile(r"-?\d{1,15}[.,]0+|-?\d\.\d+e\+(0\d|1[0-4])")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_FORMULA = re.compile(r"'*\s*[-+=@]")  # a spreadsheet would run a cell that starts so


@dataclass(frozen=True)
class Table:
    """The rows of a CSV file, whose cells are converted when they are asked for.

    Attributes:
        header: The columns' names as they are written, or an empty list if the file has none.
        width: The number of columns.
        lines: For each row, its line in the file, counting from 1.
    """

    header: list[str]
    width: int
    lines: np.ndarray
    _text: bytes  # the records

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, *names: str) -> int | None:
        """The place of the column that has any of these names, or None.

        Letter case, spaces, punctuation and a unit in brackets do not count. If several names are
        in the header, the one given first wins.
        """
        for key in map(column_key, names):
            if places := self._places.get(key):
                if len(places) > 1:
                    raise ValueError(f"{len(places)} columns are named '{key}'")
                return places[0]
        return None

    def needed(self, *names: str) -> int:
        """As `column`, but raises ValueError if there is none."""
        if (place := self.column(*names)) is None:
            raise ValueError(f"has no column '{names[0]}', only {listed(self.header)}")
        return place

    def categories(
        self, column: int | None, spelled: Callable[[str], str] = str
    ) -> tuple[list[str], np.ndarray]:
        """The different texts of a column as they first come, and each row's place among them.

        Args:
            column: None stands for an absent column, whose cells are all "".
            spelled: Gives the one spelling of a text. It is called once for each.
        """
        if column is None:
            return [""], np.zeros(len(self), int)
        cells, places = _native.cell_texts(self._text, len(self), column)
        texts: dict[str, int] = {}
        merged = [texts.setdefault(spelled(_plain(cell)), len(texts)) for cell in cells]
        return list(texts), np.take(merged, places)

    def texts(self, column: int | None, spelled: Callable[[str], str] = str) -> np.ndarray:
        """Each row's text, in an array of objects. The arguments are those of `categories`."""
        texts, places = self.categories(column, spelled)
        return np.array(texts, object)[places]

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Some columns as float64 [rows, columns]. An empty cell, or one such as "NA", is NaN.

        Raises:
            ValueError: If a cell is no number, or if a comma might separate thousands.
        """
        values = _native.cell_numbers(self._text, len(self), list(columns))
        is_unusual, first_comma, is_decimal = np.isinf(values), "", False
        for row in np.flatnonzero(is_unusual.any(1)).tolist():
            cells = self._records[row].split(_JOINER)
            for place in np.flatnonzero(is_unusual[row]).tolist():
                cell = cells[column := columns[place]].strip()
                values[row, place] = self._number(cell, row, column)
                if "," in cell and not is_decimal:
                    first_comma = first_comma or f"{self.place(row, column)}: '{cell}'"
                    is_decimal = not _THOUSANDS.fullmatch(cell)
        if first_comma and (not is_decimal or self._has_points(columns)):
            raise ValueError(
                f"{first_comma} is ambiguous, as a comma or a point may separate thousands; "
                "save the numbers with decimal points and nothing between thousands"
            )
        return values

    def place(self, row: int, column: int) -> str:
        """Names a cell for a message, as in "line 7, column 'x'"."""
        name = f"'{self.header[column]}'" if self.header and self.header[column] else column + 1
        return f"line {self.lines[row]}, column {name}"

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, name in enumerate(self.header):
            places[column_key(name)].append(place)
        return places

    @cached_property
    def _records(self) -> list[str]:
        return self._text.decode().split(_RECORD_END)

    def _has_points(self, columns: Sequence[int]) -> bool:
        rows = (record.split(_JOINER) for record in self._records if "." in record)
        return any("." in cells[column] for cells in rows for column in columns)

    def _number(self, cell: str, row: int, column: int) -> float:
        try:
            return float(cell.replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            if cell.lower() in MISSING:
                return math.nan
            raise ValueError(
                f"{self.place(row, column)}: expected a number, got '{cell}'"
            ) from None


def read_table(path: Path, keep_empty: bool = False) -> Table:
    """Reads a table in UTF-8 or UTF-16, with commas, semicolons, tabs or spaces between its cells.

    The header is optional: it is the fullest line without numbers above the first full row.
    Messages name the line; wrap the call in `blaming(path)` to name the file too.

    Args:
        path: The file.
        keep_empty: Whether rows of empty cells, such as ",,,", count, and several empty columns at
            the end. That is how pandas writes NaN. Lines with nothing on them never count.

    Raises:
        ValueError: If there are no rows, or if a row has too few or too many cells.
    """
    records, lines = _records(read_text(path))
    sizes, extents = _cell_counts(records), _cell_counts(map(str.rstrip, records))
    _COLUMNS.check(sizes.max())
    sample = np.flatnonzero(extents)[:_SAMPLE_LINES]
    sample = sample[: max(_LEAST_SAMPLE_LINES, (extents[sample].cumsum() < _SAMPLE_CELLS).sum())]
    header, above = _top([[*map(str.strip, records[k].rstrip().split(_JOINER))] for k in sample])
    is_row = (extents > 0) | (keep_empty & (sizes > 1))
    is_row[: sample[above - 1] + 1 if above else 0] = False
    if not is_row.any():
        raise ValueError("has no rows")
    sizes, extents, lines = sizes[is_row], extents[is_row], lines[is_row]
    usual, fullest = int(np.sort(sizes)[len(sizes) // 2]), int(extents.max())
    width = len(header) or (usual if keep_empty and usual > fullest + 1 else min(usual, fullest))
    for row in np.flatnonzero((sizes < width) | (extents > width))[:1]:
        like = "the header" if header else "most rows"
        raise ValueError(
            f"line {lines[row]}: expected {width} cells as in {like}, got {sizes[row]}"
        )
    return Table(
        header, width, lines, _RECORD_END.join(compress(records, is_row.tolist())).encode()
    )


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes a CSV file in UTF-8, whole or not at all, in place of any file of that name.

    Text that a spreadsheet would take for a formula gets a single quote in front. Numbers are
    written as they are, and None as an empty cell.
    """
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for part in ([header], rows) for row in part)
    write_file(path, text.getvalue().encode(errors="backslashreplace"))


def check_lines(lines: np.ndarray, is_right: np.ndarray, expected: str) -> None:
    """Raises ValueError with the first line for which any of `is_right` [lines, ...] is false."""
    if not is_right.all():
        raise ValueError(f"line {lines[np.nonzero(~is_right)[0]].min()}: expected {expected}")


@lru_cache(4096)
def column_key(name: str) -> str:
    """What counts of a column's name: "Start Frame (no.)" and "start_frame" are "startframe"."""
    return re.sub(r"[(\[].*[)\]]\s*$|[\W_]", "", name[:MAX_NAME].casefold())


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _plain(cell: str) -> str:
    """One spelling for what a cell says, and without a quote that `write_table` added.

    NumPy and pandas write the id 3 as 3.0, 3.00 or 3.000000000000000000e+00.
    """
    text = unicodedata.normalize("NFC", cell.strip()).replace("\xa0", " ")
    if _FRACTION.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer():
        return str(int(number))
    return text.removeprefix("'") if _FORMULA.match(text) else text


def _records(text: str) -> tuple[list[str], np.ndarray]:
    """A record for each row, and the line where it starts. A quoted cell may span lines."""
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    _LINES.check(text.count("\n"))
    text = text.replace(_JOINER, " ").replace(_RECORD_END, " ")
    separator = _separator(text[:_SAMPLE_LENGTH].split("\n"))
    is_simple = separator != " " and '"' not in text
    lines = (text.replace(separator, _JOINER) if is_simple else text).split("\n")
    _LINE_LENGTH.check(max(map(len, lines)))
    if is_simple:
        return lines, np.arange(len(lines)) + 1
    ended = (line.strip(" ") + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True)
    records, starts = [], [1]
    try:
        for cells in reader:
            records.append(_JOINER.join(cells))
            starts.append(reader.line_num + 1)
    except csv.Error as error:
        raise ValueError(f"line {starts[-1]}: not valid CSV ({error}); check its quotes") from None
    return records, np.array(starts[:-1])


def _cell_counts(records: Iterable[str]) -> np.ndarray:
    given = list(records)
    joiners = np.fromiter(map(str.count, given, repeat(_JOINER)), int)
    return joiners + np.fromiter(map(bool, given), bool)


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def _separator(lines: Iterable[str]) -> str:
    """Of those in half the lines, the one that sets most numbers apart. Failing that, spaces."""
    lines = islice(filter(str.strip, lines), _SAMPLE_LINES)
    sample = [re.sub(r'"[^"]*"', "text", line) if '"' in line else line for line in lines]
    common = [one for one in "\t;," if 2 * sum(one in line for line in sample) >= len(sample)]
    if len(common) < 2:
        return common[0] if common else " "
    return max(common, key=lambda one: sum(map(_is_number, one.join(sample).split(one))))


def _top(rows: list[list[str]]) -> tuple[list[str], int]:
    """The header, and how many of the first rows are titles or that header."""
    if not rows:
        return [], 0
    counts = [len(row) - row.count("") for row in rows]
    has_numbers = [any(map(_is_number, row)) and not _is_numbering(row) for row in rows]
    usual = median_high(counts[len(counts) // 2 :])
    full = next((k for k, n in enumerate(counts) if n >= usual and has_numbers[k]), len(rows))
    names = [k for k in range(full) if not has_numbers[k] and 2 * counts[k] > usual]
    if not names:
        return [], has_numbers.index(True) if True in has_numbers else 0
    for k in names:
        if rows[k].count("x") + rows[k].count("X") > 1:
            return _stacked(rows[k], rows[:k][-3:]), k + 1
    best = max(names, key=counts.__getitem__)
    header = [rows[best][0].lstrip("# "), *rows[best][1:]]  # numpy.savetxt writes "# x y"
    is_marked = rows[best][0] == "#" and len(header) > usual
    return header[is_marked:], best + 1


def _stacked(names: list[str], rows_above: list[list[str]]) -> list[str]:
    """A header of several rows, as DeepLabCut and pandas write it: "nose" over "x" is "nose x".

    A name that repeats gets the one above it, or the last one to the left of that, in front.
    """
    for row in reversed(rows_above):
        counts = Counter(names)
        padded = row + [""] * len(names)
        groups = list(accumulate(padded, _cell_or_left))
        names = [
            f"{group[:MAX_NAME]} {name}" if name and counts[name] > 1 else name
            for group, name in zip(groups, names, strict=False)
        ]
    return names


def _cell_or_left(left: str, cell: str) -> str:
    return cell or left


def _is_numbering(row: list[str]) -> bool:
    """Whether it is what pandas calls columns that have no names."""
    names = row[1:] if row[0] == "" else row
    return len(names) > 3 and all(name == str(place) for place, name in enumerate(names))
