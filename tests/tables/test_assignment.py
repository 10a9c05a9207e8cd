import numpy as np
import pytest

from lossproof.tables.request import Columns
from lossproof.tables.table import TableError


def with_column(name, cells):
    rows = (f'{x},"{cell}",{y}' for x, cell, y in zip([5, 3, 8, 1], cells, "abba", strict=True))
    return "\n".join([f"x,{name},y", *rows])


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("PatientID", [17, 4, 4, 230], "identifiers"),
        ("No.", [1, 2, 3, 4], "identifiers"),
        ("Cust #", [101, 105, 102, 230], "identifiers"),
        ("name", ["Ana", "Bo", "Cy", "Di"], "different text"),
        ("seen", ["2024-01-02"] * 4, "dates"),
        ("seen", ["2 Jan 2024"] * 4, "dates"),
        ("visit date", [45293, 45294, 45293, 45301], "dates"),
        ("notes", [""] * 4, "no values"),
        ("site", ["A"] * 4, "one value"),
    ],
)
def test_a_column_that_is_no_feature_is_left_out_and_named(read, name, cells, reason):
    assert read(with_column(name, cells)) == [[5, 0], [3, 1], [8, 1], [1, 0]]
    assert f"column {name!r}" in read.said
    assert reason in read.said


@pytest.mark.parametrize("name", ["paid", "hours", "grid", "^a$"])
def test_consecutive_numbers_alone_make_no_identifier(read, name):
    read(with_column(name, [1, 2, 3, 4]))
    assert [term.strip() for term in read.roles.design.names] == ["x", name]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1 kg", "2 kg", "3 kg", "3 kg"], "number with a unit"),
        (["(0.5)", "(1.5)", "(2.5)", "(0.5)"], "not a plain number"),
        (["'5", "'15", "'25", "'5"], "not a plain number"),
        (["1", "2", "3+", "1"], "Row 4, column 'v'.*--categorical"),
        (["low", "low", "7", "low"], "Row 4, column 'v'.*--categorical"),
    ],
)
def test_numbers_never_become_categories_unasked(read, cells, message):
    with pytest.raises(TableError, match=message):
        read(with_column("v", cells))
    read(with_column("v", cells), Columns("y", categorical=("V",)))
    assert read.roles.design.names[1].startswith("v[")


def test_numbered_categories_are_in_numeric_order(read):
    read(with_column("v", ["10", "2", "2.0", "9"]), Columns("y", categorical=("v",)))
    assert read.roles.design.names == ["x", "v[9]", "v[10]"]


def test_merged_spellings_are_named_and_can_be_kept_apart(read):
    content = with_column("gene", ["AA", "Aa", "AA", "aa"])
    read(content)
    assert "read 'Aa', 'aa' as 'AA'" in read.said
    read(content, Columns("y", match_case=True))
    assert read.roles.design.names == ["x", "gene[Aa]", "gene[aa]"]


@pytest.mark.parametrize(
    "cells",
    [
        ["1970-01-02", "1970-01-14", "1970-02-01", "1970-01-02"],
        ["02/01/1970", "14/01/1970", "01/02/1970", "02/01/1970"],
        ["1/2/1970", "1/14/1970", "2/1/1970", "1/2/1970"],
        ["02.01.1970", "14.01.1970", "01.02.1970", "02.01.1970"],
        ["2 Jan 1970", "14 Jan 1970", "1 Feb 1970", "2 Jan 1970"],
        ["January 2, 1970", "January 14, 1970", "February 1, 1970", "January 2, 1970"],
    ],
)
def test_a_chosen_date_counts_days(read, cells):
    matrix = read(with_column("day", cells), Columns("y", features=("day",)))
    assert [row[0] for row in matrix] == [1, 13, 31, 1]


def test_a_date_that_reads_two_ways_needs_its_format(read):
    content, columns = with_column("day", ["01/02/1970"] * 4), Columns("y", features=("day",))
    with pytest.raises(TableError, match=r"Row 2, column 'day'.*day first or month first"):
        read(content, columns)
    assert read(content, columns, date_format="%d/%m/%Y")[0][0] == 31


def test_polynomial_terms(read):
    matrix = read(with_column("on", [0, 1, 0, 1]), Columns("y", degree=3))
    assert read.roles.design.names == ["x", "on", "x^2", "x*on", "x^3", "x^2*on"]
    assert matrix[1] == [3, 1, 9, 3, 27, 9, 1]


def test_too_many_terms_are_refused(read):
    with pytest.raises(TableError, match="limit is 5,000"):
        read(with_column("v", [1, 5, 2, 7]), Columns("y", degree=100))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1", "0", "1.0"], ("0", "1")),
        (["-1", "1", "1"], ("-1", "1")),
        (["TRUE", "false", "TRUE"], ("false", "TRUE")),
        (["3", "1", "2"], ("1", "2", "3")),
        (["0.5", "1", "2"], ()),
    ],
)
def test_the_target_decides_the_task(read, labels, classes):
    read("x,y\n" + "".join(f"{i * i},{label}\n" for i, label in enumerate(labels * 3)))
    assert read.roles.classes == classes


def numbered(name, numbers):
    return f"{name},y\n" + "".join(f"{number},{i % 2}\n" for i, number in enumerate(numbers))


def test_numbers_that_may_only_count_the_rows_are_kept_and_named(read):
    assert len(read(numbered("x", range(100, 108)))) == 8
    assert "number the rows" in read.said


@pytest.mark.parametrize("step", [1, 7, 0.25])
def test_a_spreadsheets_days_are_no_feature_unless_chosen(read, step):
    content = numbered("x", [45000 + i * step for i in range(8)])
    with pytest.raises(TableError, match=r"dates written as numbers, such as 45000.*--features"):
        read(content)
    assert read(content, Columns("y", features=("x",)))[0] == [45000, 0]
    assert "If it holds dates" in read.said


@pytest.mark.parametrize("repeats", [1, 30])  # a long file's numbers are read as floats
@pytest.mark.parametrize(
    ("days", "spelling"),
    [(["19700131", "19700201"], None), (["31011970", "01021970"], "%d%m%Y")],
)
def test_dates_without_marks_count_days(read, days, spelling, repeats):
    content = numbered("x", days * 3 * repeats)
    matrix = read(content, Columns("y", features=("x",)), date_format=spelling)
    assert matrix[:2] == [[30, 0], [31, 1]]


def test_numbers_that_only_lie_among_dates_stay_numbers(read):
    assert read(numbered("people", [20_240_101, 20_249_999] * 4))[1] == [20_249_999, 1]


def test_the_positive_class_can_be_chosen(read):
    assert read("x,y\n1,ill\n2,well\n", Columns("y", positive="ILL")) == [[1, 1], [2, 0]]
    with pytest.raises(TableError, match="'ill', 'well'"):
        read("x,y\n1,ill\n2,well\n", Columns("y", positive="sick"))


def test_a_misspelt_class_is_named(read):
    read("x,y\n" + "1,yes\n2,no\n" * 11 + "4,yse\n")
    assert "'yse' is only in row 24" in read.said


def test_trials_become_weighted_failures_and_successes(read):
    content, columns = "x,y,n\n1,2,5\n2,4,4\n", Columns("y", trials="n")
    assert read(content, columns) == [[1, 0], [1, 1], [2, 1]]
    assert read.roles.observed(read.roles.rows(read.table(content))).weight.tolist() == [3, 2, 4]
    with pytest.raises(TableError, match="Row 3, column 'y'"):
        read(content.replace("4,4", "5,4"), columns)


def test_short_and_long_answers_are_one_label(read):
    content = "x,y\n1,Y\n2,no\n3,Yes\n4,N\n5,TRUE\n6,Y\n7,no\n"
    assert [row[1] for row in read(content)] == [1, 0, 1, 0, 1, 1, 0]
    assert read.roles.classes == ("no", "Y")
    assert "read 'N' as 'no'" in read.said
    assert read.roles.target.values(read.table("x,y\n1,false\n2,yes\n")).tolist() == [0, 1]
    read(content, Columns("y", positive="n"))
    assert read.roles.classes == ("Y", "no")


def test_an_n_is_no_answer_where_there_is_no_yes(read):
    read(with_column("wind", ["N", "NO", "S", "N"]))
    assert read.roles.design.names == ["x", "wind[NO]", "wind[S]"]


def test_a_column_that_costs_most_rows_is_named(read):
    content = "x,remark,y\n1,new,a\n2,old,b\n3,,a\n4,,b\n5,,a\n"
    with pytest.raises(TableError, match="Row 4, column 'remark'"):
        read(content)
    assert "'remark' is missing in most rows. To leave it out, use --ignore" in read.said
    assert len(read(content, drop_incomplete=True)) == 2
    assert "rows 4, 5, 6: a cell is missing in 'remark'." in read.said


def test_numbers_named_as_codes_get_no_slope_unasked(read):
    codes = [90210, 10001, 60614] * 2
    with pytest.raises(TableError, match=r"may hold codes.*--categorical 'Post code'"):
        read(numbered("Post code", codes))
    read(numbered("lines of code", codes))
    assert read.roles.design.names == ["lines of code"]


def with_target(values):
    return "x,shift,y\n" + "".join(f"{i * i},{i % 3},{y}\n" for i, y in enumerate(values))


@pytest.mark.parametrize(("mean", "rows"), [(2.5, 200), (3, 40), (0.4, 20_000)])
def test_counts_with_a_thin_tail_ask_for_their_loss(read, mean, rows):
    counts = np.random.default_rng(0).poisson(mean, rows).clip(max=9)
    with pytest.raises(TableError, match="--loss poisson for counts, --loss softmax"):
        read(with_target(counts))
    assert "misspelt" not in read.said


def test_many_whole_numbers_from_zero_are_a_quantity_with_a_note(read):
    read(with_target(range(40)))
    assert read.roles.classes == ()
    assert "For counts, use --loss poisson" in read.said


def test_numbered_classes_of_unequal_size_stay_classes(read):
    read(with_target([0] * 70 + [1] * 22 + [2] * 8))
    assert read.roles.classes == ("0", "1", "2")


@pytest.mark.parametrize("counts", [range(40), [0, 1, 2] * 9])
def test_counts_with_an_offset_ask_for_their_loss(read, counts):
    with pytest.raises(TableError, match="--loss poisson"):
        read(with_target(counts), Columns("y", offset="shift"))


def test_a_share_is_no_count_of_successes(read):
    with pytest.raises(TableError, match=r"Row 3, column 'y': '0.25' is a share"):
        read("x,y,n\n1,0,5\n2,0.25,4\n", Columns("y", trials="n"))


def test_a_mark_of_ones_own_for_a_missing_number_leads_to_its_option(read):
    content = with_column("v", [1, 4, "-", 2])
    with pytest.raises(TableError, match=r"Row 4, column 'v'.*--missing"):
        read(content)
    assert len(read(content, missing=("-",), drop_incomplete=True)) == 3
