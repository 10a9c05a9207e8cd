import datetime
import gzip
from functools import partial

import openpyxl
import pandas as pd
import polars as pl
import pytest

from lossproof.tables import capacity
from lossproof.tables.request import Columns
from lossproof.tables.table import TableError

CLEAN = "size,area,y\n1.5,north,yes\n2.25,south,no\n1200,north,no\n-4,south,yes\n"
MATRIX = [[1.5, 0, 1], [2.25, 1, 0], [1200, 0, 0], [-4, 1, 1]]
HEADER, *LINES = CLEAN.splitlines()
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "thousands spaces": SEMICOLONS.replace("1200", "1\u00a0200"),
    "currency": CLEAN.replace("1200", '"$1,200.00"').replace("-4", "-$4"),
    "true minus": CLEAN.replace("-4", "−4"),
    "title": "Sizes, by area\n\n" + CLEAN,
    "title with semicolons": "Sizes, by area;;\n;;\n" + SEMICOLONS,
    "details that name the target": "Target,y\nExported,today\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("no\n", "no\n\n  \n,,\n") + ",,,,,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": "\n".join([HEADER, *(line + "," for line in LINES)]),
    "header spelling": CLEAN.replace(HEADER, " Size , AREA,Y "),
    "label spelling": CLEAN.replace("yes", "Yes", 1).replace("no\n", "no \n", 1),
    "all quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in [HEADER, *LINES]),
    "spaces before quotes": CLEAN.replace(",", ", ").replace("north", '"north, far"'),
    "stray quote": CLEAN.replace("north", 'north 5" x'),
    "unnamed index": "\n".join(f"{i or ''},{line}" for i, line in enumerate([HEADER, *LINES])),
    "header again": "\n".join([HEADER, *LINES[:2], HEADER, *LINES[2:]]),
    "totals": CLEAN + "1199.75,Total,\n",
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_gives_the_clean_matrix(read, content):
    assert read(content) == MATRIX


REFUSED = {
    "empty cell": (CLEAN.replace("2.25", ""), r"Row 3, column 'size': the cell is empty.*--drop"),
    "marker": (CLEAN.replace("2.25", "n/a"), r"Row 3, column 'size': 'n/a' marks a missing"),
    "missing category": (CLEAN.replace("south", "NA", 1), "Row 3, column 'area'"),
    "short row": (CLEAN.replace("south,no", "south"), "Row 3, column 'y'"),
    "stray text": (CLEAN.replace("2.25", "about 2"), "Row 3, column 'size': 'about 2' is not"),
    "infinity": (CLEAN.replace("2.25", "inf"), "Row 3, column 'size': 'inf' is not a finite"),
    "rows keep their numbers": ("Title\n\n" + CLEAN.replace("2.25", "\nx"), "Row 6, column 'size'"),
    "both marks": (SEMICOLONS.replace("-4", "4.5"), "Row 5, column 'size'"),
    "unsure comma": ('x,y\n"1,200",a\n3,b\n', "Row 2, column 'x'.*--decimal"),
    "unsure point": ("x;y\n1.200;a\n3;b\n", "Row 2, column 'x'.*--decimal"),
    "one percentage": (CLEAN.replace("2.25", "2%"), "Row 3, column 'size'"),
    "long row": (CLEAN.replace("2.25", "2,25"), "Row 3 has a cell, 'no', beyond"),
    "open quote": (CLEAN.replace("south", '"south', 1), "Line 3 opens a quote"),
    "wrong total": (CLEAN + "7,Total,no\n", "Row 6.*totals.*--skip-row 6"),
    "same name twice": (CLEAN.replace("area", "size"), "more than one column called 'size'"),
    "no target": (CLEAN.replace(",y\n", ",yy\n"), "no column 'y'. Did you mean 'yy'"),
    "footnote": ("id,x,y\n1,5,0\n2,7,1\n3,4,1\nSource: us\n", "'Source: us'.*--skip-row 5"),
    "header only": (HEADER, "no rows of data"),
    "empty": ("", "is empty"),
    "cp1252": (CLEAN.replace("north", "nörth").encode("cp1252"), "not UTF-8.*--encoding"),
    "utf-16": (CLEAN.encode("utf-16"), "not UTF-8.*--encoding"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(TableError, match=message):
        read(content)


def test_options_settle_what_the_file_cannot(read):
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == MATRIX
    assert read(CLEAN.replace(",", " "), separator=" ") == MATRIX
    assert read(CLEAN.replace(",y\n", ",y\nmm,,\n"), skip_rows=(2,)) == MATRIX
    assert read("x;y\n1.200;a\n3;b\n", decimal=",") == [[1200, 0], [3, 1]]
    assert read("x;y\n1.200;a\n3;b\n", decimal=".") == [[1.2, 0], [3, 1]]


def test_other_columns_show_the_decimal_mark(read):
    assert read("x;v;y\n1.200;0,5;a\n3;1;b\n") == [[1200, 0.5, 0], [3, 1, 1]]
    assert read("x;v;y\n1.200;0.5;a\n3;1;b\n") == [[1.2, 0.5, 0], [3, 1, 1]]
    assert read("x,y\n1.200,a\n3,b\n") == [[1.2, 0], [3, 1]]


def test_a_decimal_comma_far_down_is_found(read):
    assert read("x;y\n" + "1;a\n" * 3000 + "2,5;b\n")[-1] == [2.5, 1]


def test_percentages_are_fractions(read):
    assert read("x,y\n45%,a\n7.5 %,b\n") == [[0.45, 0], [0.075, 1]]


def test_incomplete_rows_are_dropped_only_on_request_and_named(read):
    content = CLEAN + ",west,no\n-999,north,no\n"
    assert read(content, drop_incomplete=True, missing=("-999",)) == MATRIX
    assert "rows 6, 7" in read.said
    with pytest.raises(TableError, match="'five' is not a number"):
        read(CLEAN + "five,north,no\n", drop_incomplete=True)


def test_totals_are_known_by_their_sums(read):
    body = "1,10,a,0\n2,30,a,1\n{}4,25,b,1\n9,20,b,0\n{}"
    clean = read("u,v,g,y\n" + body.format("", ""))
    assert read("u,v,g,y\n" + body.format("", "16,85,,2\n")) == clean
    assert "Left out row 6: totals" in read.said
    subtotals = body.format("3,40,a Total,1\n", "13,45,b Total,1\n16,85,Grand Total,2\n")
    assert read("u,v,g,y\n" + subtotals) == clean


def test_ordinary_rows_are_not_taken_for_totals(read):
    assert len(read("x,y\n1,0\n2,1\n3,1\n")) == 3
    assert len(read("x,knee,y\n5,total,0\n2,partial,1\n9,partial,0\n4,total,1\n")) == 4


def test_a_workbook_keeps_every_digit_and_its_row_numbers(read):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Results")
    tiny, day = 1.2345678901234e-7, datetime.date(1970, 1, 3)
    for row in [["Title"], [], ["x", "on", "day", "Y"], [tiny, True, day, "a"], []]:
        sheet.append([None, *row])
    sheet.append([None, "1,5", False, day, "b"])
    sheet.append([None, 1.234, False, day, "b"])
    book.save(read.folder / "data.xlsx")
    columns = Columns("y", features=("x", "on", "day"))
    assert read(None, columns, name="data.xlsx") == [
        [tiny, 1, 2, 0],
        [1.5, 0, 2, 1],
        [1.234, 0, 2, 1],
    ]
    assert "sheet 'Results'" in read.said
    with pytest.raises(TableError, match="Did you mean 'day'"):
        read.table(None, ["dya"], name="data.xlsx")

    sheet["B7"] = "#DIV/0!"
    book.save(read.folder / "data.xlsx")
    with pytest.raises(TableError, match="Row 7, column 'x'"):
        read(None, name="data.xlsx")


def test_numbers_that_a_workbook_holds_as_text_follow_the_decimal_mark(read):
    book = openpyxl.Workbook()
    for row in [["u", "v", "y"], ["1.200", "0,5", "a"], [1.234, "2", "b"]]:
        book.active.append(row)
    book.save(read.folder / "data.xlsx")
    assert read(None, name="data.xlsx") == [[1200, 0.5, 0], [1.234, 2, 1]]


def test_a_workbooks_durations_are_days_and_its_old_dates_stay_dates(read):
    book, days = openpyxl.Workbook(), [0.25, 59.5, 60.5, 400, -2, -400]
    book.active.append(["wait", "born", "y"])
    for row, span in enumerate(days):
        born = datetime.datetime(1970, 1, 1 + row)
        book.active.append([datetime.timedelta(days=span), born, "ab"[row % 2]])
    book.save(read.folder / "data.xlsx")
    rows = read(None, Columns("y", features=("wait", "born")), name="data.xlsx")
    assert rows == [[span, row, row % 2] for row, span in enumerate(days)]


def test_parquet_and_gzip(read):
    frame = pl.read_csv(CLEAN.encode()).cast({"area": pl.Categorical})
    frame.with_columns(y=pl.col("y") == "yes").write_parquet(read.folder / "data.parquet")
    assert read(None, name="data.parquet") == MATRIX
    assert read(gzip.compress(CLEAN.encode()), name="data.csv.gz") == MATRIX


@pytest.mark.parametrize("name", ["data.parquet", "data.xlsx", "data.csv.gz"])
def test_a_file_of_another_kind_is_named(read, name):
    with pytest.raises(TableError, match=f"Cannot read .*{name}"):
        read(CLEAN, name=name)


# A long file's numeric columns are read as floats at once, on the evidence of its first rows.
LONG = CLEAN + "\n".join(LINES * 100) + "\n"


@pytest.mark.parametrize(
    ("separator", "last", "size"),
    [
        (",", "7", 7),
        (",", " 7 ", 7),
        (",", '"1,200.5"', 1200.5),
        (";", "1.200", 1.2),
        ("\t", "1,200", 1200),
    ],
)
def test_a_long_file_may_change_its_spelling_at_the_end(read, separator, last, size):
    content = LONG.replace(",", separator) + "\n" + separator.join([last, "north", "no"])
    assert read(content) == [*MATRIX * 101, [size, 0, 0]]


@pytest.mark.parametrize(("last", "size"), [("1,200", 1.2), ("1.200", 1200), ("1 200,5", 1200.5)])
def test_a_long_file_with_decimal_commas(read, last, size):
    content = LONG.replace(",", ";").replace(".", ",") + f"{last};north;no\n"
    assert read(content) == [*MATRIX * 101, [size, 0, 0]]


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "x", "inf", "1,5", "1 5", "2x"])
def test_a_fault_at_the_end_of_a_long_file_is_named(read, cell):
    with pytest.raises(TableError, match="Row 406"):
        read(f"{LONG}{cell},north,no\n")


def test_bytes_that_are_not_utf8_are_found_far_down(read):
    with pytest.raises(TableError, match="not UTF-8"):
        read((LONG + "\n".join(LINES * 1000) + "\n1,nörth,no\n").encode("cp1252"))


SHOPS = "north,10,1\nsouth,20,0\nnorth,60,0\nsouth,30,1\n" * 2


def test_totals_above_the_data_are_left_out(read):
    assert read(f"area,x,y\nTotal,240,4\n{SHOPS}") == read(f"area,x,y\n{SHOPS}")
    assert "Left out row 2: totals" in read.said
    assert len(read(f"area,x,y\nTotal,15,1\n{SHOPS}")) == 9


def test_a_row_of_means_is_named_and_a_category_called_average_is_kept(read):
    with pytest.raises(TableError, match=r"Row 10, column 'area'.*--skip-row 10"):
        read(f"area,x,y\n{SHOPS}Average,30,0.5\n")
    assert len(read(f"area,x,y\n{SHOPS}Average,30,1\n")) == 9


@pytest.mark.parametrize("filler", ["word ", "a;b|c\n"])
@pytest.mark.parametrize("ending", ["\n", "\r"])
def test_a_long_quoted_cell_is_read(read, filler, ending):
    notes = ["notes", f'"{filler * 50_000}"', "a", "b", "c"]
    lines = (f"{line},{note}" for line, note in zip([HEADER, *LINES], notes, strict=True))
    assert read(ending.join(lines)) == MATRIX


def test_a_skipped_row_is_not_the_header(read):
    assert read("size,y,v\n" + CLEAN, skip_rows=(1,)) == MATRIX


def save_sheets(path, **states):
    book = openpyxl.Workbook()
    for x, (name, state) in enumerate(states.items()):
        sheet = book.create_sheet(name)
        sheet.sheet_state = state
        for row in [["x", "y"], [x, "a"], [9, "b"]]:
            sheet.append(row)
    book.save(path)


def test_a_hidden_sheet_is_read_only_by_name(read):
    save_sheets(read.folder / "data.xlsx", Old="hidden", Older="veryHidden", New="visible")
    assert read(None, name="data.xlsx")[0] == [2, 0]
    assert "hidden: 'Old', 'Older'" in read.said
    assert read(None, name="data.xlsx", sheet="old")[0] == [0, 0]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("data.csv", {"sheet": "Data"}, "--sheet is for a workbook"),
        ("data.parquet", {"sheet": "Data"}, "--sheet is for a workbook"),
        ("data.parquet", {"encoding": "cp1252"}, "for text files"),
        ("data.xlsx", {"separator": ";"}, "for text files"),
        ("data.csv", {"skip_rows": (6,)}, "--skip-row 6 names no row.*1 to 5"),
        ("data.csv", {"skip_rows": (0,)}, "--skip-row 0 names no row"),
        ("data.parquet", {"skip_rows": (5,)}, "--skip-row 5 names no row"),
        ("data.xlsx", {"skip_rows": (4,)}, "--skip-row 4 names no row"),
    ],
)
def test_an_option_without_effect_is_refused(read, name, options, message):
    (read.folder / "data.csv").write_text(CLEAN)
    pl.read_csv(CLEAN.encode()).write_parquet(read.folder / "data.parquet")
    save_sheets(read.folder / "data.xlsx", Data="visible")
    with pytest.raises(TableError, match=message):
        read(None, name=name, **options)


@pytest.mark.parametrize(
    ("values", "days"),
    [
        (pd.period_range("1970-01", periods=2, freq="M"), [0, 31]),
        (pd.period_range("1971Q1", periods=2, freq="Q-MAR"), [90, 181]),
        (pd.to_datetime(["1970-01-02 05:30+05:30", "1970-01-03 17:30+05:30"]), [1, 2.5]),
        (pd.interval_range(0, 2), None),
        (pd.to_timedelta([1, 2], "D"), None),
        ([b"\xff", b"\x00"], None),
        ([[1], [2, 3]], None),
    ],
)
def test_parquet_types_are_dates_or_are_left_out(read, values, days):
    pd.DataFrame({"x": [5, 3], "v": values, "y": [0, 1]}).to_parquet(read.folder / "data.parquet")
    assert read(None, name="data.parquet") == [[5, 0], [3, 1]]
    assert "Left out the column 'v'" in read.said
    chosen = partial(read, None, Columns("y", features=("v",)), name="data.parquet")
    if days:
        assert [row[0] for row in chosen()] == days
    else:
        with pytest.raises(TableError, match="not numbers or text"):
            chosen()


def test_a_file_past_a_limit_is_refused(read, monkeypatch):
    names = ",".join(f"x{i}" for i in range(20_000))
    with pytest.raises(TableError, match="more than 20,000 columns"):
        read(f"{names},y\n" + "1," * 20_000 + "a\n")
    with pytest.raises(TableError, match="limit is 1,000,000,000 cells"):
        read("y," + names[:80_000] + "\n1,2" * 100_000)
    monkeypatch.setattr(capacity, "ALWAYS_UNPACKED", 10**6)
    with pytest.raises(TableError, match="expands to more than"):
        read(gzip.compress(b"x,y\n" + b"1,0\n" * 10**6), name="data.csv.gz")


def test_a_stray_cell_in_a_sheets_far_corner_is_named(read):
    book = openpyxl.Workbook()
    for row in [["x", "y"], [1, "a"], [2, "b"]]:
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.00"
    book.save(read.folder / "data.xlsx")
    assert read(None, name="data.xlsx") == [[1, 0], [2, 1]]
    book.active["XFD1048576"] = 1
    book.save(read.folder / "data.xlsx")
    with pytest.raises(TableError, match=r"furthest cell.*1,048,576 rows of 16,384 cells"):
        read(None, name="data.xlsx")
