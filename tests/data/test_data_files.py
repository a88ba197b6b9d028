import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import revdiff
from revdiff.data import reader as data
from revdiff.data.columns import Wanted
from revdiff.data.reader import Spelling, open_data

CLEAN = "t,y\n1,2.5\n2,-1234.5\n"
NUMBERS = {"t": [1, 2], "y": [2.5, -1234.5]}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "run [1].csv"

    def read(content, chosen=None, **spelling):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_data(path, Wanted(["t", "y"], chosen=chosen or {}), Spelling(**spelling)) as file:
            return file.all_rows()

    return read


def as_lists(rows):
    return {name: column.tolist() for name, column in rows.columns.items()}


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": "  t     y\n  1   2.5  # good\n\n 2\t-1234.5 \n",
    "decimal commas": "t;y\n1;2,5\n2;-1234,5\n",
    "decimal commas between spaces": "t y\n1 2,5\n2 -1234,5\n",
    "quoted decimal commas": 't,y\n1,"2,5"\n2,"-1234,5"\n',
    "thousands points": "t;y\n1;2,5\n2;-1.234,5\n",
    "thousands commas": 't,y\n1,2.5\n2,"-1,234.5"\n',
    "thousands spaces": "t;y\n1;2,5\n2;-1\xa0234,5\n",
    "title that names the columns": "y against t\nOperator,Kim\n12,2024\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments and empty rows": "# t,y\nt,y\n\n1,2.5\n# it's 5\", or so,,\n#9,9\n,\n  \n2,-1234.5\n,,\n",
    "header in a comment": "# t y\n1 2.5\n2 -1234.5\n",
    "label before the header": "Data:  t  y\n 1 2.5\n 2 -1234.5\n",
    "padding": ' T , "Y" \n 1 , "2.5" \n2,\t-1234.5\n',
    "trailing separators": "t,y,\n1,2.5,\n2,-1234.5,\n",
    "other columns": 'note,y,,t\n"a,\n# b",2.5,,1\n5" pipe,-1234.5,x,2\n',
    "labels with a hash": "id,t,y\n#1,1,2.5\n# 9,9,9\n#2,2,-1234.5\n",
    "a row commented out": "id,t,y\na,1,2.5\n#b,9,9\nc,2,-1234.5\n",
    "a row of units": "t,y\ns,m\n1,2.5\n2,-1234.5\n",
    "a closing row of totals": "id,t,y\na,1,2.5\nb,2,-1234.5\nTotal,3,-1232\n",
    "a title repeated but not used": "n,t,n,y\n0,1,0,2.5\n0,2,0,-1234.5\n",
    "pasted characters": "t,y\n１,2.5\n2,−1.2345E+03\n",
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    **{encoding: f"25 °C, µm\n{CLEAN}".encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_file(read, form):
    assert as_lists(read(FORMS[form])) == NUMBERS


@pytest.mark.parametrize(
    ("content", "chosen"),
    [
        ("Time (s),y\n1,2.5\n2,-1234.5\n", {"t": "time (s)"}),
        ("Time (s)  y\n1 2.5\n2 -1234.5\n", {"t": "Time (s)"}),
        ("Run 4\nvolts;time\n2,5;1\n-1234,5;2\n", {"t": 2, "y": "1"}),
        ("1,2.5\n2,-1234.5\n", {"t": 1, "y": 2}),
        ("Run 4 of 5\n1 2,5\n2 -1234,5\n", {"t": 1, "y": 2}),
        ("T,t,y\n7,1,2.5\n7,2,-1234.5\n", {}),
    ],
)
def test_columns_bind_by_title_or_position(read, content, chosen):
    assert as_lists(read(content, chosen)) == NUMBERS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("y against t\ntime,y\n1,2\n", "no column 't'; its columns are 'time', 'y'"),
        ("1,2\n3,4\n", "2 columns and no header"),
        ("title\nt,y,t\n1,2,3\n", "columns 1 and 3 are both named 't'"),
        ("t,y\n1,2\n\n3,4,5\n", "row 4: it has more than the 2 cells"),
        ("t,y\n1,2,,,5\n", "row 2: it has more than"),
        ("t y\n1 2\n3 4 5\n", "row 3: it has more than"),
        ("t y z\n1 2 3\n4 5\n", "row 3: it has 2 of 3 cells"),
        ('t,y,n\n1,2,"a\nb"\n# c\n3,oops,\n', "row 5, column 'y': 'oops' is not a number"),
        ("t,y\n1,2\ns,m\n3,4\n", "row 3, column 't': 's' is not a number"),
        ("t,y\n1,2\nt,y\n3,4\n", "two tables have it: lines 2-2 and 4-4"),
        ("t,y\n1,2\npaused\n3,4\n", "row 3, column 't': 'paused'"),
        ("t,y\n1,2\n\nERR,ERR\n\n3,4\n", "row 4, column 't': 'ERR'"),
        ("t,y\n1,2\n---,---\n3,4\n", "row 3, column 't': '---'"),
        ("t,y\n1,2\n3,4\n5,oops\n", "row 4, column 'y': 'oops'"),
        ("t,y\n1,2\n3,4\n5.O,6\n", "row 4, column 't': '5.O'"),
        ("id,t,y\na,1,2\nb,oops,4\n", "row 3, column 't': 'oops'"),
        ("t,y\n1,2,5\n2,3,5\n", "row 2: it has more than the 2 cells"),
        ("t,y\n1 s,2 V\n2 s,3 V\n", "row 2, column 't': '1 s'"),
        ("t,y\n$1,$2\n", "row 2, column 't': '$1'"),
        (CLEAN.encode("utf-16-le"), "--encoding utf-16-le"),
        ("t,y\n1,2\n#DIV/0!,3\n", "row 3, column 't': '#DIV/0!'"),
        ("t;y\n1;1,234\n", "row 2, column 'y': '1,234' may be 1.234 or 1234"),
        ('t,y\n1,2.5\n2,"1,234"\n', "row 3, column 'y': '1,234' may be"),
        ("t;y\n0,5;1.234\n", "row 2, column 'y': '1.234' may be"),
        ("t;y\n1;2.5\n2;3,5\n3;4.5\n", "row 3, column 'y': '3,5' has a decimal comma"),
        ('t,y,n\n1,2,"a\n3,4,b\n', "row 2: a quotation mark"),
        ('t,y,n\n1,2,"a\n3,4,"b"\n', "row 2: a quotation mark"),
        ("t,y\n", "no rows of data"),
        ("", "no rows of data"),
        (b"PK\x03\x04rest", "as .xlsx, .xls or .ods"),
        (b"\x1f\x8brest", "compressed"),
        (b"PAR1\x15 cut short", "as Parquet"),
        (b"\x00\x81\x8d\x01\x02", "not a text file"),
        (f"測定、\n{CLEAN}".encode("shift_jis"), "--encoding"),
    ],
)
def test_refusals_give_the_row_and_the_cause(read, content, message):
    with pytest.raises(revdiff.DataError) as caught:
        read(content)
    assert message in str(caught.value)


def test_a_bad_first_row_does_not_pass_for_a_header(read):
    with pytest.raises(revdiff.DataError, match="row 1, column 2: 'oops'"):
        read("1,oops\n2,3\n4,5\n", {"t": 1, "y": 2})


def test_options_settle_what_the_file_leaves_open(read):
    assert read("t;y\n1;1,234\n", decimal=",").columns["y"] == [1.234]
    assert read("t;y\n1;1,234\n", decimal=".").columns["y"] == [1234]
    assert read("t;y\n0,5;1,234\n").columns["y"] == [1.234]
    assert read("t,y\n1,NA\n2,-999\n3,4\n", missing=["NA", "-999"]).has_gap().tolist() == [True, True, False]
    assert read("время,y\n1,2\n".encode("cp1251"), {"t": "время"}, encoding="cp1251").columns["t"] == [1]
    assert as_lists(read(CLEAN.encode("utf-16-le"), encoding="utf-16-le")) == NUMBERS
    with pytest.raises(revdiff.ArgumentError, match="no encoding 'hex'"):
        read(CLEAN, encoding="hex")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("chunk", [60, 62, 64, 102])
def test_chunks_may_end_anywhere(read, monkeypatch, encoding, chunk):
    monkeypatch.setattr(data, "_CHUNK_BYTES", chunk)
    text = "t;y;n\r\n" + "".join(f'{i};{i},5;"é\r\n€"\r\n' for i in range(40))
    rows = read(text.encode(encoding))
    assert as_lists(rows) == {"t": list(range(40)), "y": [i + 0.5 for i in range(40)]}
    assert rows.numbers.tolist() == list(range(2, 82, 2))


def test_a_late_byte_of_another_encoding_is_refused(read, monkeypatch):
    monkeypatch.setattr(data, "_CHUNK_BYTES", 64)
    rows = b"1,2,a\n" * 40 + b"1,2,caf\xe9\n"
    assert read(b"t,y,n\n" + rows).size == 41
    with pytest.raises(revdiff.DataError, match="--encoding"):
        read("t,y,θ\n".encode() + rows)


def test_parquet_columns_of_any_number_type(read, tmp_path):
    path = tmp_path / "made.parquet"
    pl.DataFrame({"T": pl.Series([1, 2], dtype=pl.UInt8), "y": ["2.5", "-1234.5"]}).write_parquet(path)
    assert as_lists(read(path.read_bytes())) == NUMBERS
    pl.DataFrame({"t": pl.Series([1], dtype=pl.Date), "y": [1.0]}).write_parquet(path)
    with pytest.raises(revdiff.DataError, match="column 't': it holds Date"):
        read(path.read_bytes())


@settings(max_examples=40)
@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=5), st.sampled_from(",;\t "))
def test_numbers_come_back_to_the_bit(read, numbers, separator):
    rows = read(f"t{separator}y\n" + "".join(f"0{separator}{x!r}\n" for x in numbers))
    assert rows.columns["y"].tobytes() == np.array(numbers).tobytes()


@settings(max_examples=150)
@given(st.text('ty12,;. \t\n"#-\0', max_size=30), st.sampled_from(["", "t,y\n", "t y\n"]), st.booleans())
def test_any_text_is_read_or_refused(read, text, header, by_position):
    try:
        rows = read(header + text, {"t": 1, "y": 2} if by_position else {})
    except revdiff.Error as error:
        assert "run [1].csv" in str(error)
    else:
        assert 0 < rows.size == len(rows.columns["y"]) <= text.count("\n") + 1


@pytest.mark.parametrize(
    ("rows", "kept", "note"),
    [
        ("a,1\n#b,2\nc,3\n", [1, 3], "row 3 starts with '#' and is left out"),
        ("blank,1\n#1,2\n#2,3\n", [1, 2, 3], "row 3 starts with '#' and is read as data"),
        ('a,1\n"#b",2\nc,3\n', [1, 2, 3], ""),
    ],
)
def test_a_hash_is_a_label_only_if_most_rows_have_one(tmp_path, rows, kept, note):
    (path := tmp_path / "rows.csv").write_text("id,y\n" + rows)
    with open_data(path, Wanted(["y"]), Spelling()) as file:
        assert file.all_rows().columns["y"].tolist() == kept
    assert [text[: len(note)] for text in file.notes] == [note] * bool(note)
