import numpy as np
import pytest

from spikemot_snn import InputError
from spikemot_snn.tables import open_table

UNIX_US = 1_605_537_493_718_345


def table_of(tmp_path, text):
    (tmp_path / "table.txt").write_text(text)
    return open_table(tmp_path / "table.txt", known={"t", "x", "p"}, min_columns=3, words={"on": 1})


def long_lines(separator=",", point="."):
    return [f"{UNIX_US + n}{separator}{n % 7}{point}5{separator}{n % 2}" for n in range(6000)]


@pytest.mark.parametrize(("separator", "point"), [(",", "."), (", ", "."), (";", ","), ("\t", "."), ("  ", ",")])
@pytest.mark.parametrize("characters", [1000, 50_000])
def test_pieces_of_any_size_give_the_same_exact_columns(tmp_path, separator, point, characters):
    lines = long_lines(separator, point)
    lines[5000:5000] = ["", "# a comment", separator * 2]
    table = table_of(tmp_path, "346 260\n" + "\n".join(lines))
    pieces = list(table.chunks([0, 1], characters))
    t, x = (np.concatenate(column) for column in zip(*pieces, strict=True))
    assert len(pieces) > 1 and table.preamble == ("346 260",)
    assert t.dtype == np.int64 and np.array_equal(t, UNIX_US + np.arange(6000))
    assert np.array_equal(x, np.arange(6000) % 7 + 0.5)


@pytest.mark.parametrize("line", ["1,2", "1,2,3,4", "1,,3", "1,nan,3", "1,inf,3", "total,2,3", "1,2#3,4", "1,2,3#4"])
@pytest.mark.parametrize("number", [2, 5000])
def test_a_bad_row_is_refused_by_its_line_number(tmp_path, line, number):
    lines = long_lines()
    lines[number - 1] = line
    with pytest.raises(InputError, match=f"line {number}:"):
        list(table_of(tmp_path, "\n".join(lines)).chunks([0, 1, 2], 50_000))


def test_a_header_may_be_a_comment_and_cells_may_be_words(tmp_path):
    table = table_of(tmp_path, "# the x and t of each event, in order\n# P X T\nON 2 3\n")
    assert table.names == ("p", "x", "t")
    assert [column.tolist() for column in table.read([table.find(["t"]), table.find(["p"])])] == [[3], [1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("Dear reader,\nhello", "no rows of numbers"), ("1\0,\0002\0", "UTF-8"), ('"1,234",2.5,3', "ambiguous")],
)
def test_what_is_not_a_clear_table_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        table_of(tmp_path, text).read([0])
