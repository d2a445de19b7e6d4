"""CSV files, as users save them and as they are written."""

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hoikernels.data.io.tables import read_table, write_table

CLEAN = "start,end,name\n0,1.5,pick up\n1.5,20,café\n"
SAVED = {
    "clean": CLEAN.encode(),
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "spaces": '# start end name\n  0   1.5 "pick up"\n1.5  20 café \n'.encode(),
    "spaces after commas": CLEAN.replace(",", ", ").encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n").encode(),
    "titles": f"Labels of take 2,,\nfps,30,\n\n{CLEAN}".encode(),
    "Excel's hint": f"sep=;\n{CLEAN.replace(',', ';')}".encode(),
    "other names": CLEAN.replace("start,end", '"Start (s)", END ').encode(),
    "no-break spaces": CLEAN.replace(" ", "\xa0").encode(),
    "accents apart": CLEAN.replace("é", "e\u0301").encode(),
    "a last separator": CLEAN.replace("\n", ",\n").encode(),
}


def table_of(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, **options)


@pytest.mark.parametrize("form", SAVED)
def test_a_table_is_the_same_however_it_was_saved(tmp_path, form):
    table = table_of(tmp_path, SAVED[form])
    assert [table.column(name) for name in ("start", "end", "name", "other")] == [0, 1, 2, None]
    assert table.numbers([0, 1]).tolist() == [[0, 1.5], [1.5, 20]]
    assert (table.texts(2).tolist(), table.width) == (["pick up", "café"], 3)


@pytest.mark.parametrize("title", ["", "My tracks\n", "My tracks,,,\n", "0,1,2,3\n"])
def test_a_first_row_with_gaps_is_not_taken_for_a_title(tmp_path, title):
    table = table_of(tmp_path, f"{title}1,,NA,\n2,3,4,5\n6,7,8,9\n")
    np.testing.assert_equal(table.numbers(range(4))[0], [1, np.nan, np.nan, np.nan])
    assert len(table) == 3


def test_text_may_hold_separators_and_line_ends(tmp_path):
    table = table_of(tmp_path, '0,1,cut; stir\n1,2,"a, b;\nc"\n2,3,5" nail; bent\n')
    assert table.texts(2).tolist() == ["cut; stir", "a, b;\nc", '5" nail; bent']
    assert (table.header, [*table.lines]) == ([], [1, 2, 4])


def test_a_table_of_text_alone_starts_with_its_header(tmp_path):
    table = table_of(tmp_path, "file;label\ntake 1 a.csv;walk\ntake 2 a.csv;sit\n")
    assert (table.header, table.texts(1).tolist()) == (["file", "label"], ["walk", "sit"])


def test_rows_of_empty_cells_can_be_kept(tmp_path):
    table = table_of(tmp_path, "x,y\n,\n1,2\n\n3,4\n", keep_empty=True)
    np.testing.assert_equal(table.numbers([1])[:, 0], [np.nan, 2, 4])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("x,y\n\n", "has no rows"),
        ("x,y\n1,2\n\n3\n", "line 4: expected 2 cells as in the header, got 1"),
        ("1,2\n3,4,5\n6,7\n", "line 2: expected 2 cells as in most rows, got 3"),
        ("x,y\n1,2\n3,4 px\n", "line 3, column 'y': expected a number, got '4 px'"),
        ("x;y\n1;1,234\n", "line 2, column 'y': '1,234' is ambiguous"),
        ("x;y\n1.234;2,5\n", "line 2, column 'y': '2,5' is ambiguous"),
        ('x,y\n1,"2\n3,4\n', "line 2: not valid CSV"),
        ("x,y\n1,é\n".encode("latin-1"), "line 2: not UTF-8"),
    ],
)
def test_a_bad_table_is_refused_by_line(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        table_of(tmp_path, content).numbers([0, 1])


ROWS = st.tuples(
    st.floats(allow_nan=False),
    st.text('ab,;\t\n"é').map(lambda text: f"< a{text}b >"),
    st.integers(-(2**53), 2**53) | st.none(),
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(ROWS, min_size=1), st.sampled_from(",;\t"), st.sampled_from([0, csv.QUOTE_ALL]))
def test_what_the_csv_module_writes_reads_back(tmp_path_factory, rows, separator, quoting):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([["a", "b", "c"], *rows])
    table, (first, texts, last) = read_table(path), zip(*rows, strict=True)
    np.testing.assert_equal(table.numbers([0, 2]).T, np.array([first, last], float))
    assert table.texts(1).tolist() == list(texts)


def test_a_name_that_two_columns_have_is_refused(tmp_path):
    with pytest.raises(ValueError, match="2 columns are named 'x'"):
        table_of(tmp_path, "x,X\n1,2\n").column("x")


def test_written_text_is_no_formula_and_reads_back(tmp_path):
    path, names = tmp_path / "out.csv", ["=1+1", "-a", "@b", "'=c", "it's", 'd,"e"\nf']
    write_table(path, ["n", "name"], ([-1, name] for name in names))
    with path.open(newline="") as file:
        rows = [*csv.reader(file)]
    assert rows[1:5] == [["-1", f"'{name}"] for name in names[:4]]
    assert read_table(path).texts(1).tolist() == names


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    write_table(path, ["n"], [[1]])
    with pytest.raises(ZeroDivisionError):
        write_table(path, ["n"], ([1 / n] for n in (1, 0)))
    assert (path.read_text().split(), [*tmp_path.iterdir()]) == (["n", "1"], [path])
