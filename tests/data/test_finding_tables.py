"""The table is found from its data, whatever an instrument puts around it."""

import json
from pathlib import Path

import pytest

from revdiff.data import reader as data
from revdiff.data.columns import Wanted
from revdiff.data.reader import Spelling, open_data
from revdiff.errors import DataError
from tests.commands import run

FILES = Path(__file__).with_name("files")
COLUMNS = list(map(json.loads, (FILES / "columns.jsonl").read_text("utf-8").splitlines()))


@pytest.fixture
def read(tmp_path):
    def read(content, *columns, **spelling):
        path = content if isinstance(content, Path) else tmp_path / "run.txt"
        if path is not content:
            path.write_text(content, "utf-8")
        chosen = {f"c{i}": str(column) for i, column in enumerate(columns)}
        with open_data(path, Wanted(list(chosen), chosen=chosen), Spelling(**spelling)) as file:
            rows = file.all_rows()
        return [column.tolist() for column in rows.columns.values()], file.notes

    return read


@pytest.mark.parametrize("case", COLUMNS, ids=lambda case: f"{case['file']} {case['column']}")
def test_columns_of_the_sample_files(case):
    path, column = FILES / case["file"], f"q={case['column']}"
    table = run("table", "f(q): q", path, "--column", column, "--wrt", "")
    fit = run("fit", "q(m=1): m", path, "--column", column, "--format", "json")
    if "error" in case:
        assert table.status == fit.status == 1 and case["error"] in table.err and case["error"] in fit.err
    else:
        values = case["values"]
        assert [float(row.split(",")[-1]) for row in table.out.splitlines()[-len(values) :]] == values
        assert table.out.count(",f\n") == 1 and table.out.split(",f\n")[1].count("\n") == len(values)
        assert json.loads(fit.out)["params"]["m"] == pytest.approx(sum(values) / len(values))


X, Y = [1, 2, 3], [0.5, 1.5, -2.5]


def rows(form):
    return "".join(
        form.format(x=x, y=y, c=str(y).replace(".", ","), i=x - 1) + "\n" for x, y in zip(X, Y, strict=True)
    )


# Made up, in the shapes that instruments save: the text, and the titles and positions of X and Y.
EXPORTS = {
    "scope, settings for each channel": (
        "Model,DS4\nFirmware,1.2\n\nRecord Length,3,3\nVertical Units,V,V\nVertical Scale,0.5,0.2\n"
        "Vertical Offset,0,0\nLabel,,\nTIME,CH1,CH2\n" + rows("{x},9,{y}"),
        ("TIME", "CH2", 1, 3),
    ),
    "scope, numbers beside the units": (
        "X,CH1,Start,Increment,\nSequence,Volt,-6.0e-03,1.0e-05\n" + rows("{x},{y},"),
        ("X", "CH1", 1, 2),
    ),
    "scope, trigger times": (
        "SCOPE9,4711,Waveform\nSegments,1,SegmentSize,3\nSegment,TrigTime,TimeSinceSegment1\n"
        "#1,12-Mar-2024 10:11:12,0\nTime,Ampl\n" + rows("{x},{y}"),
        ("Time", "Ampl", 1, 2),
    ),
    "scope, units and a gap": (
        "Time;Channel A\n(ms);(V)\n\n" + rows("{x},0;{c}"),
        ("Time", "Channel A", 1, 2),
    ),
    "scope, settings and no titles": ("Source,CH1\nScale,0.5\n" + rows("{x},{y}"), (1, 2)),
    "scope, more settings than rows": ("Gain,10\n" * 9 + rows("{x},{y}"), (1, 2)),
    "spectrometer, settings below": (
        "TITLE,\nXUNITS,NANOMETERS\nFIRSTX,1\nNPOINTS,3\nXYDATA\n"
        + rows("{x},{y}")
        + "\n[Comments]\nSample name,dye\nBand width,2\nScan speed,400\nCycles,1\nResponse,0.24\n",
        (1, 2),
    ),
    "spectrometer, a log below": (
        "dye,,\nWavelength (nm),Abs,\n" + rows("{x},{y},") + "\ndye\nCollection Time: 1/2/2024 3:04:05 PM\n"
        "Start (nm)      800.0\nStop (nm)       200.0\nAve Time (sec)  0.100\n",
        ("Wavelength (nm)", "Abs", 1, 2),
    ),
    "spectrometer, quoted titles": (
        '"Run 4 - RawData"\n"Wavelength nm."\t"Abs."\n' + rows("{x}\t{y}"),
        ("Wavelength nm.", "Abs.", 1, 2),
    ),
    "spectrometer, keys in comments": ("##TITLE=a\n##NPOINTS=3\n" + rows("{x}, {y}") + "##END=\n", (1, 2)),
    "spectrometer, a count above": ("3\n" + rows("{x} {y}"), (1, 2)),
    "spectrometer, per cent in a title": ("%T,nm\n" + rows("{y},{x}"), ("nm", "%T", 2, 1)),
    "potentiostat, prose above": (
        "Mar. 3, 2024   10:11:12\nCyclic Voltammetry\nInit E (V) = 0\nHigh E (V) = 0.6\nSegment = 2\n\n"
        "Segment 1:\nEp = 0.25V\n\nPotential/V, Current/A\n\n" + rows("{x}, {y}"),
        ("Potential/V", "Current/A", 1, 2),
    ),
    "potentiostat, steps above": (
        "ASCII FILE\nNb header lines : 9\n\nEi (V)      0,000     0,000\ndE/dt       20,000    20,000\n"
        "nc cycles   0         2\n\nmode\ttime/s\t<I>/mA\t\n" + rows("2\t{x},0E+000\t{c}E+000"),
        ("time/s", "<I>/mA", 2, 3),
    ),
    "potentiostat, tagged settings": (
        "EXPLAIN\nVINIT\tPOTEN\t0.0\tF\tInitial E (V)\nRATE\tQUANT\t100\tScan Rate\nSTEP\tQUANT\t2\tStep\n"
        "CURVE\tTABLE\t3\n\tPt\tT\tIm\tOver\n\t#\ts\tA\tbits\n"
        + rows("\t{i}\t{x}\t{y}\t..a")
        + "ABORTED\tTOGGLE\tT\n",
        ("T", "Im", 3, 4),
    ),
    "plate reader, kinetics and results": (
        "Software Version\t3.1\nPlate Number\tPlate 1\nTime\t10:11:12\n\n600\n\nTime\tT° 600\tA1\tA2\n"
        + rows("0:00:0{x}\t37.0\t{y}\t0.1")
        + "\nResults\n\t1\t2\nA\t0.1\t0.2\tMax V\n",
        ("Time", "A1", 1, 3),
    ),
    "plate reader, a plate": (
        "Temperature: 25 °C\n<>,7,8\n" + rows("R{i},{x}.0,{y}") + "\nEnd Time:,10:11:12\n",
        (7, 8, 2, 3),
    ),
    "plate reader, a bare corner": (",7,8\n" + rows("R{i},{x},{y}"), (7, 8, 2, 3)),
    "plate reader, wells": (
        "User,Kim\nFlashes,25\nWell,Conc,Abs\n" + rows("A{x},{x},{y}") + "~End\n",
        ("Conc", "Abs", 2, 3),
    ),
    "logger, four lines of header": (
        '"TOA5","Site","CR","123"\n"TIMESTAMP","RECORD","Temp"\n"TS","RN","Deg C"\n"","","Avg"\n'
        + rows('"2024-01-0{x} 10:00:00",{x},{y}'),
        ("RECORD", "Temp", 2, 3),
    ),
    "logger, events in a late column": (
        'Plot Title: 1\n"#","Date Time","Temp, °C","Stopped"\n' + rows("{x},01/02/24 10:00:00 AM,{y},"),
        ("#", "Temp, °C", 1, 3),
    ),
    "logger, statistics below": (
        "t,y\n" + rows("{x},{y}") + "Min,-2.5\nMax,1.5\nMean,0\nN,3\n",
        ("t", "y", 1, 2),
    ),
    "logger, dates and a count": (
        "day,t,y\n" + rows("2024-01-0{x},{x},{y}") + "Count,3,3\n",
        ("t", "y", 2, 3),
    ),
    "a summary above": ("Slope,Offset\n1.5,0.1\n\nt,y\n" + rows("{x},{y}"), ("t", "y", 1, 2)),
    "a table of settings above": (
        "Parameter,Value\nGain,10\nRate,5\n\nt,y\n" + rows("{x},{y}"),
        ("t", "y", 1, 2),
    ),
    "settings on the right": ("t,y\n1,0.5,,Gain,10\n2,1.5,,Rate,5\n3,-2.5\n,,,Mode,7\n", ("t", "y", 1, 2)),
    "settings right of the titles": ("t,y,,Gain,10\n1,0.5,,Rate,5\n2,1.5,,,\n3,-2.5,,,\n", ("t", "y", 1, 2)),
    "a padded sheet": ("Run 4,,\n,,\nt,y,\n" + rows("{x},{y},") + ",,\nSigned,,\n", ("t", "y", 1, 2)),
    "groups over the titles": ("Input,Output\nt,y\n" + rows("{x},{y}"), ("t", "y", 1, 2)),
    "rulers": (
        "Run time   Peak height\n--------   ---\n" + rows("{x}     {y}") + "=====\n",
        ("Run time", "Peak height", 1, 2),
    ),
    "Markdown": ("| t | y |\n|---|---|\n" + rows("| {x} | {y} |"), ("t", "y", 2, 3)),
    "R, printed": ("  t    y\n" + rows("{x} {x} {y}"), ("t", "y", 2, 3)),
    "R, with commas": ('"t","y"\n' + rows('"r{x}",{x},{y}'), ("t", "y", 2, 3)),
    "prose that names the columns": ("y against t\nt,y\n" + rows("{x}.0,{y}"), ("t", "y", 1, 2)),
    "a setting that is a position": ("Points,3\n" + rows("0,{x},{y}"), (2, 3)),
    "prose above and below": (
        "Date: 02.01.2024\nTemp: 25 C\nt;y\n" + rows("{x};{y}") + "Took: 12 s\n",
        ("t", "y", 1, 2),
    ),
    "a total under labels": ("id,t,y\n" + rows("a,{x},{y}") + "Total,6,-0.5\n", ("t", "y", 2, 3)),
    "prose that starts with numbers": (
        "1 response (y)\n1 predictor (t)\n3 observations\nLow noise\nData: t y\n" + rows("{x} {y}"),
        ("t", "y", 1, 2),
    ),
    "pandas": (",t,y\n" + rows("{i},{x},{y}"), ("t", "y", 2, 3)),
    "every other line empty": ("t,y\n\n" + rows("{x},{y}\n"), ("t", "y", 1, 2)),
    "a hash and a tab": ("#\tt\ty\n" + rows("{x}\t{y}"), ("t", "y", 1, 2)),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_the_same_table_by_title_and_by_position(read, export):
    text, columns = EXPORTS[export]
    for x, y in zip(columns[::2], columns[1::2], strict=True):
        assert read(text, x, y)[0] == [X, Y]
        assert read(text, y)[0] == [Y]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("# by hand\nt,y\n\n1,2\n3,4\n,\n", None),
        ("1,2\n3,4\n", None),
        ("Time,450,600\n1,2,3\n3,4,5\n", None),
        ("Gain,10\n1,2\n3,4\n", "2-3"),
        (",450,600\n1,2,3\n3,4,5\n", "2-3"),
        ("Run\nt,y\n1,2\n3,4\n", "3-4"),
        ("t,y\ns,m\n1,2\n3,4\n", "3-4"),
        ("t,y\n1,2\n3,4\nSumme,6\n", "2-3"),
        ("t,y\n1,2\n3,4\n-,-\n", "2-3"),
        ("t,y\n1,2,,Gain,10\n3,4\n", "2-3"),
    ],
)
def test_one_note_unless_it_is_just_a_header_and_rows(read, text, lines):
    columns, notes = read(text, 2)
    assert columns == [[2, 4]]
    assert [note.split(": ")[-1] for note in notes] == [f"the table is taken from lines {lines}"] * bool(
        lines
    )


def test_rows_that_lack_a_number_keep_their_place(read):
    assert str(read("id,y\na,\nb,1\nc,\nd,2\ne,\n", "y")) == "([[nan, 1.0, nan, 2.0, nan]], [])"
    assert read("t,y\nblank,1\n2,2\nn/a,3\n4,4\n", "y") == ([[1, 2, 3, 4]], [])
    assert read("t,y\n1,1\nn/a,2\n3,3\nn/a,4\n", "y") == ([[1, 2, 3, 4]], [])
    assert read("id,y\n1,1\n2,2\n" + "S,3\n" * 450, "y") == ([[1, 2] + [3] * 450], [])


@pytest.mark.parametrize("length", [399, 400, 401, 2000])
def test_what_comes_many_blocks_later(read, monkeypatch, length):
    monkeypatch.setattr(data, "_CHUNK_BYTES", 512)
    numbers = list(range(length))
    body = "".join(f"{i},{i}.0\n" for i in numbers)
    values, notes = read(f"t,y\n{body}Sum,9\nEnd\n", "y")
    assert values == [numbers] and notes[0].endswith(f"lines 2-{length + 1}")
    both = f"t,y\n{body}\nPeaks\nt,z\n{body}"
    assert read(both, "y")[0] == read(both, "z")[0] == [numbers]
    for column in ("t", 2):
        with pytest.raises(DataError, match=f"lines 2-{length + 1} and {length + 5}-{2 * length + 4}"):
            read(both, column)
    assert read(both, "z", lines=(2 * length + 3, 10**9))[0] == [numbers[-2:]]
    with pytest.raises(DataError, match=f"row {length + 2}, column 't': 'paused'"):
        read(f"t,y\n{body}paused\n{body}", "t")
    with pytest.raises(DataError, match="two tables"):
        read(f"t,y\n{body}" + "paused\n" * 300 + body, "t")


@pytest.mark.parametrize(
    ("lines", "values"), [("3:4", [2.1, 3.9]), ("7:9", [4, 8]), ("8:", [4, 8]), ("9:9", [8])]
)
@pytest.mark.parametrize("column", ["y", "2"])
def test_lines_choose_a_table(lines, values, column):
    status, out, err = run(
        "table", "f(q): q", FILES / "two_runs.csv", "--lines", lines, "--column", f"q={column}"
    )
    assert (status, err) == (0, "") and [float(row.split(",")[2]) for row in out.splitlines()[1:]] == values


def test_options_say_it_outright(read):
    assert read("t,y\n1,1\nn/a,2\n3,3\nn/a,4\n", "y") == ([[1, 2, 3, 4]], [])
    assert read("id,y\n1,1\n2,2\nblank,3\n", "y", lines=(1, 4))[0] == [[1, 2, 3]]
    assert read("t~y\n1~2\n", "y", separator="~")[0] == [[2]]
    assert read("Counts\n400,15\n401,17\n", 2, separator=",")[0] == [[15, 17]]
    assert read(FILES / "scope_channels.csv", "#1", "#2")[0] == [[0, 1, 2, 3], [0.01, 0.02, 0.03, 0.04]]


def test_times_are_seconds(read):
    assert read("t;y\n0:00:01,5;1\n100:00:00;2\n-0:01:00;3\n", "t")[0] == [[1.5, 360_000, -60]]
    with pytest.raises(DataError, match="'10:30' is not a number"):
        read("t,y\n10:30,1\n", "t")


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_workbooks(read, kind):
    path = FILES / f"runs.{kind}"
    values, notes = read(path, "Time", "Signal")
    assert values == [[600, 1200, 84_000], [1 / 3, 1.2345678901234e-12, 6.02e23]]
    assert notes == [f"{path}, sheet 'Run 1': the table is taken from lines 4-6"]
    assert read(path, 2, 3, sheet="Run 1", decimal=",")[0] == values
    assert read(path, "y", sheet="Run 2")[0] == read(path, "y", sheet="3")[0] == [[4, 8]]
    with pytest.raises(
        DataError, match="lines 4-6 of sheet 'Run 1' and 2-3 of sheet 'Run 2'; choose with --sheet"
    ):
        read(path, "y")
    with pytest.raises(DataError, match="no sheet 'Run'; its sheets are 'Notes', 'Run 1', 'Run 2'"):
        read(path, "y", sheet="Run")
    assert run("table", "f(y): y", path, "--sheet", "Run 2").out.splitlines()[1:] == [
        "007,4,4.0,1.0",
        "'=A1,8,8.0,1.0",
    ]
