"""A workbook is read as its user sees it."""

import openpyxl
import pytest

from linzoo.data import Omitted, read_formula

ROWS = [["y", "x", "g"], [1.5, 1.234, "a"], [2, 7, "b"], [9, 3, "b"], [4, 5, "a"]]
Y = [1.5, 2, 9, 4]


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    return book


@pytest.fixture
def read(book, tmp_path):
    def read(formula="y ~ x + g", **options):
        book.save(tmp_path / "t.xlsx")
        return read_formula(formula, tmp_path / "t.xlsx", **options)

    return read


def test_a_cover_sheet_a_title_and_blank_rows(book, read):
    sheet = book.active
    sheet.insert_rows(3)
    sheet.insert_rows(1, 2)
    sheet.insert_cols(1)
    sheet["A1"] = "Growth"
    sheet.merge_cells("A1:D1")
    book.create_sheet("Notes", 0).append(["Measured in spring"])
    rows = read().rows
    assert (rows.y.tolist(), rows.X[0].tolist()) == (Y, [1.234, 0])


def test_two_sheets_that_fit_need_a_choice_unless_one_is_hidden(book, read):
    book.copy_worksheet(book.active).title = "Later"
    book["Later"]["A2"] = 70
    with pytest.raises(ValueError, match=r"'Sheet', 'Later' .*sheet="):
        read()
    with pytest.raises(ValueError, match=r"no sheet 'later'.*Did you mean 'Later'"):
        read(sheet="later")
    assert read(sheet="Later").rows.y[0] == 70
    book["Sheet"].sheet_state, book.active = "hidden", 1
    assert read().rows.y[0] == 70
    assert read(sheet="Sheet").rows.y[0] == 1.5


def test_a_merged_cell_holds_for_every_row_that_it_covers(book, read):
    book.active.merge_cells("C3:C5")
    assert read().rows.X[:, 1].tolist() == [0, 1, 1, 1]


def test_headings_merged_over_two_rows(book, read):
    book.active.insert_rows(2)
    for column in "ABC":
        book.active.merge_cells(f"{column}1:{column}2")
    assert read().rows.y.tolist() == Y


def test_error_cells_are_missing(book, read):
    book.active["B2"], book.active["C3"] = "#DIV/0!", "#REF!"
    assert read().omitted == Omitted(2, {"x": 1, "g": 1})


def test_hidden_rows_are_left_out_and_counted_but_still_predicted(book, read, tmp_path):
    book.active.row_dimensions[3].hidden = True
    reading = read()
    assert reading.rows.y.tolist() == [1.5, 9, 4]
    assert reading.omitted == Omitted(1, {"hidden in the sheet": 1})
    assert reading.design.new_rows(tmp_path / "t.xlsx").X[:, 0].tolist() == [1.234, 7, 3, 5]


def test_a_hidden_column_is_read_only_by_name(book, read):
    book.active.column_dimensions["B"].hidden = True
    assert read("y ~ .").design.names == ("g[T.b]",)
    assert read("y ~ x").design.names == ("x",)


def test_the_decimal_mark_applies_only_to_text_cells(book, read):
    book.active["B3"] = "7,5"
    assert read(decimal=",").rows.X[:2, 0].tolist() == [1.234, 7.5]


def test_a_text_cell_does_not_change_the_numbers_beside_it(book, read):
    book.active["B3"] = "1,200"
    assert read().rows.X[:2, 0].tolist() == [1.234, 1200]
    book.active["B3"] = "7,5"
    with pytest.raises(ValueError, match=r"'7,5' in data row 2 .*decimal="):
        read()


def test_words_in_a_hidden_row_are_no_error(book, read):
    book.active.append(["kg", "see note", "c"])
    book.active.row_dimensions[6].hidden = True
    assert read().omitted == Omitted(1, {"hidden in the sheet": 1})


@pytest.mark.parametrize("total", [[16.5, 16.234], [76.5, 56.234]])
def test_a_total_may_count_the_hidden_rows_or_not(total, book, read):
    book.active.append([60, 40])
    book.active.append(total)
    book.active.row_dimensions[6].hidden = True
    with pytest.raises(ValueError, match=r"data row 6 .* are the totals"):
        read("y ~ x")
