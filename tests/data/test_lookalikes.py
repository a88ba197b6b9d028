"""Lines that look like rows, titles or comments and are not. Each is read, or refused with the fix."""

import io
import zipfile

import pytest

from revdiff.data import reader as data
from revdiff.data.columns import Wanted
from revdiff.data.reader import Spelling, open_data
from revdiff.errors import DataError

ABC = "name,y\nA,2\nB,4\nC,6\n"


@pytest.fixture
def read(tmp_path):
    def read(content, column, **spelling):
        (path := tmp_path / "run").write_bytes(content.encode() if isinstance(content, str) else content)
        with open_data(path, Wanted(["q"], chosen={"q": column}), Spelling(**spelling)) as file:
            return file.all_rows().columns["q"].tolist(), " ".join(file.notes)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "id;y\nA1;0.5;1\nA2;0.6;1\n",
        "id\ty\nA1\t0.5\t1\nA2\t0.6\t1\n",
        '"id","y"\n"A1","0.5","1"\n"A2","0.6","1"\n',
        "   t    y\n 0.0  0.5  0.01\n 1.0  0.6  0.02\n",
        " t y\n10 0.5 7\n20 0.6 8\n",
    ],
)
def test_a_short_header_shifts_no_title(read, text):
    with pytest.raises(DataError, match=r"row 2: it has more than the 2 cells.*--column"):
        read(text, "y")
    assert read(text, 2)[0] == [0.5, 0.6]


@pytest.mark.parametrize(
    "text",
    [
        '"x" "y"\n"1" 10 0.5\n"2" 20 0.6\n',
        '"x"\t"y"\n"Fiat 128"\t"a"\t0.5\n"Volvo"\t"b"\t0.6\n',
        '"x";"y"\n"1";10;0,5\n"2";20;0,6\n',
        "   x   y\n1 10 0.5\n2 20 0.6\n",
        "        x   y\nFiat   10 0.5\nDatsun 20 0.6\n",
    ],
)
def test_row_names_as_r_writes_them(read, text):
    values, notes = read(text, "y")
    assert values == [0.5, 0.6] and "R's row names" in notes


@pytest.mark.parametrize("caption", ["", "Sample A\n", "Counts\n"])
def test_a_comma_inside_one_number_or_between_two(read, caption):
    text = caption + "400,1052\n401,1055\n"
    with pytest.raises(DataError, match=r"'400,1052' may be one number.*--decimal comma.*--separator ,"):
        read(text, 1)
    assert read(text, 1, separator=",")[0] == read(text, 1, decimal=".")[0] == [400, 401]
    assert read(text, 1, decimal=",")[0] == [400.1052, 401.1055]
    assert read(text, 2)[0] == [1052, 1055]
    assert read(text + "402,-3\n", 1)[0] == [400, 401, 402]
    with pytest.raises(DataError, match="--separator tab for one"):
        read(caption + "400,105.5\n401,106.5\n", 1)
    assert read(caption + "400,105.5\n401,106.5\n", 1, separator="\t")[0] == [400105.5, 401106.5]


def test_titles_settle_what_a_comma_is(read):
    assert read("y\n1,5\n2,5\n", "y")[0] == [1.5, 2.5]
    assert read("x,y\n1,5\n2,5\n", 1)[0] == read("x,y\n1,5\n2,5\n", 1, decimal=",")[0] == [1, 2]


@pytest.mark.parametrize("column", ["y", 2])
@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize("closing", ["Mean,4\nSD,2\n", "Total,12\nN,3\n", "Median,4\nMin,2\nMax,6\n"])
def test_statistics_close_a_table_of_labels(read, closing, gap, column):
    values, notes = read(ABC + gap + closing, column)
    assert values == [2, 4, 6] and "lines 2-4" in notes


@pytest.mark.parametrize(
    ("text", "message", "lines", "values"),
    [
        (ABC + "\nGain,100\nTemperature,25\n", "row 5: .* --lines 2:4 .* --lines 2:7", (2, 4), [2, 4, 6]),
        (ABC + "\nD,8\n\n", "row 5: .* --lines 2:4 .* --lines 2:6", (2, 6), [2, 4, 6, 8]),
        (ABC + "Settings\nGain,100\n", "row 5: .* --lines 2:4 ", (2, 4), [2, 4, 6]),
        ("id,y,u\nA,2,V\nB,4,V\n\nGain,100\nT,25\n", "row 4: .* --lines 2:3 ", (2, 3), [2, 4]),
        (ABC + "N,14\n", "row 5: .*summary", (2, 5), [2, 4, 6, 14]),
        (ABC + "Mean,4\nD,8\n", "row 5: .*summary", (2, 4), [2, 4, 6]),
        ("Points,Rate\n3,1000\n\n0,1.5\n1,2.5\n", "row 2: .* --lines 4: .* --lines 2:", (4, 9), [1.5, 2.5]),
    ],
)
def test_what_may_be_a_row_or_not_is_refused(read, text, message, lines, values):
    with pytest.raises(DataError, match=message):
        read(text, 2)
    assert read(text, 2, lines=lines)[0] == values


def test_a_stray_gap_under_a_first_row_like_the_others(read):
    values, notes = read("t,y\n0,0.5\n\n1,-1.5\n2,2.5\n", 2)
    assert values == [0.5, -1.5, 2.5] and "lines 2-5" in notes


def test_statistics_are_no_rival_table(read):
    assert read("name,y,z\nA,2,1\nB,4,1\nMean,3,1\nSD,1,0\nN,2,2\n", 2)[0] == [2, 4]
    assert read("A,2\nB,4\nMean,3\nSD,1\n", 2)[0] == [2, 4]


def test_labels_and_gaps_that_leave_no_doubt(read):
    assert read("name,y\nN,2\nTotal protein,4\nMax,6\nO,8\n", "y") == ([2, 4, 6, 8], "")
    assert read(ABC.replace("\n", "\n\n"), "y") == ([2, 4, 6], "")
    assert read("id,x,y\nA,1,2\nB,2,4\n\nC,3,6\n", "y") == ([2, 4, 6], "")
    assert read("t,y\n0,2\n\n1,4\n2,6\n", "y") == ([2, 4, 6], "")


@pytest.mark.parametrize("length", [399, 400, 401, 1000])
def test_the_end_of_a_long_table_of_labels(read, monkeypatch, length):
    monkeypatch.setattr(data, "_CHUNK_BYTES", 512)
    text = "name,y\n" + "A,1\n" * length
    assert read(text + "Mean,1\nSD,0\n", "y")[0] == [1] * length
    assert f"row {length + 2} starts with '%'" in read(text + "%B,2\n", "y")[1]
    with pytest.raises(DataError, match=f"--lines 2:{length + 1} "):
        read(text + "\nGain,100\n", "y")


@pytest.mark.parametrize("separator", ",\t ")
@pytest.mark.parametrize(
    ("labels", "values", "note"),
    [
        ("#1 #2 A B C", [0, 1, 2, 3, 4], "row 2 starts with '#' and is read as data"),
        ("A B C #4", [0, 1, 2, 3], "row 5 starts with '#' and is read as data"),
        ("#a B C D", [1, 2, 3], "row 2 starts with '#' and is left out"),
        ("A B C %d", [0, 1, 2], "row 5 starts with '%' and is left out"),
        ("#1 2 3 4", [1, 2, 3], "row 2 starts with '#' and is left out"),
    ],
)
def test_a_first_or_last_row_never_vanishes(read, separator, labels, values, note):
    text = "id,x,y\n" + "".join(f"{label},7,{i}\n" for i, label in enumerate(labels.split()))
    found, notes = read(text.replace(",", separator), "y")
    assert found == values and note in notes


def workbook(*rows):
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Run">{body}</table:table>')
    return content.getvalue()


def test_a_workbook_has_labels_where_text_has_comments(read):
    rows = [("id", "y"), ("#1", 1), ("A", 2), ("# a remark",), ("B", 3), ("C", 4), ("% ctrl", 5)]
    assert read(workbook(*rows), "y")[0] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("column", ["V", 2])
@pytest.mark.parametrize(
    "text",
    [
        "Points,Rate\n3,1000\nt,V\n0,1.5\n1,2.5\n2,3.5\n",
        "t,V\n0,1.5\n1,2.5\n2,3.5\n12/05/2024,10:31:07\n",
        "t,V\n0,1.5\n1,2.5\n2,3.5\n10:31:07\n",
        "t,V\n0:00:00,1.5\n0:00:01,2.5\n0:00:02,3.5\n12-May-2024,10:31:07\n",
        "id,V\na,1.5\nb,2.5\nc,3.5\nSaved,10:31:07\n",
        "t V\n0 1.5\n1 2.5\n2 3.5\n3 points\n",
        "t V\n0 1.5\n1 2.5\n2 3.5\n3 points\n2024-05-12 10:31\n",
        "t V I\n0 1.5 1\n1 2.5 1\n2 3.5 1\n3 Punkte\n",
    ],
)
def test_figures_above_and_below_the_table(read, text, column):
    values, notes = read(text, column)
    assert values == [1.5, 2.5, 3.5] and "taken from lines" in notes


@pytest.mark.parametrize(
    "text",
    ["t V\n0 1\n1 2\n2 overflow\n", "t V\n0 1\n1 2\n2 points\n3 4\n", "t,V\n0:00:01,1\n\n0:00:02,n/a\n"],
)
def test_a_spoilt_row_is_no_footer(read, text):
    with pytest.raises(DataError, match="row 4, column 'V'"):
        read(text, "V")
