"""Files as people save them."""

import io
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest
from data.samples import assert_same

from linzoo.analytic.numerics.errors import LinzooWarning
from linzoo.data import read_formula, write_csv

FORMULA = "y ~ größe + g"
CLEAN = "y,größe,g\n1.5,1200.25,a\n2.5,NA,b\n-3.25,980,é\n4,15,b\n5.5,7,a\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = read_formula(FORMULA, pd.read_csv(io.StringIO(CLEAN)))
MESSY = {
    "semicolons": SEMICOLONS,
    "semicolons-with-points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs-with-commas": SEMICOLONS.replace(";", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order-mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank-rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Growth, by g\nExported today\n\n" + CLEAN,
    "padded-title": "Growth;;\r\n;;\r\n" + SEMICOLONS.replace("\n", "\r\n"),
    "title-over-two-lines": '"Growth\nby g",,\n' + CLEAN,
    "title-with-commas": "Growth, 2024, all, g\n" + SEMICOLONS,
    "padding": CLEAN.replace(",", " , "),
    "decomposed-accents": unicodedata.normalize("NFD", CLEAN),
    "trailing-delimiters": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "header-with-trailing-delimiter": CLEAN.replace("\n", ",\n", 1),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "thousands-with-points": SEMICOLONS.replace("1200", "1.200"),
    "minus-sign": CLEAN.replace("-", "−"),
    **{f"missing-{word}": CLEAN.replace("NA", word) for word in ["", "#N/A", "null", "-", "?"]},
}


def written(folder, text, encoding="utf-8"):
    (folder / "t.csv").write_bytes(text.encode(encoding))
    return folder / "t.csv"


@pytest.mark.parametrize("name", MESSY)
def test_messy_files_read_as_the_clean_one(name, tmp_path):
    assert_same(read_formula(FORMULA, written(tmp_path, MESSY[name])), EXPECTED)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(encoding, tmp_path):
    path = written(tmp_path, SEMICOLONS, encoding)
    assert_same(read_formula(FORMULA, path, encoding=encoding), EXPECTED)
    with pytest.raises(ValueError, match=r"not UTF-8.*encoding"):
        read_formula(FORMULA, path)


def test_a_workbook_with_a_cover_sheet_a_title_and_blank_rows(tmp_path):
    book = openpyxl.Workbook()
    table = pd.read_csv(io.StringIO(CLEAN)).astype(object).fillna("#N/A")
    rows = [[None, *row] for row in table.to_numpy()]
    for row in [["Growth"], [], [None, "y", " größe", "g"], *rows[:2], [], *rows[2:]]:
        book.active.append(row)
    book.create_sheet("Notes", 0).append(["Measured in spring"])
    book.save(tmp_path / "t.xlsx")
    assert_same(read_formula(FORMULA, tmp_path / "t.xlsx"), EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("980", "98O"), "'größe'.*'98O' in data row 3 of .*t.csv"),
        (SEMICOLONS.replace("980", "9.8"), "decimal commas, but has '9.8' in data row 3"),
        ("y;größe;g\n1;1.200;a\n2;980;b\n", "'1.200' in data row 1 .* ambiguous"),
        ('y,größe,g\n1,"1,200",a\n2,980,b\n', "'1,200' in data row 1 .* ambiguous"),
        ("y,größe,g\n1,1,01/02/2024\n2,2,02/02/2024\n", "'g' holds dates"),
        (CLEAN.replace("980", "inf"), "infinite in data row 3"),
        (CLEAN.replace("980", "9,80"), "Row 4 .* 4 fields where the header has 3"),
        (CLEAN.replace("é", '"é'), "quote in .* is never closed"),
        ("Y;Size;G\n1;2;a\n2;3;b\n", "Did you mean 'Y'"),
        (CLEAN + "6,1", "Row 7 .* 2 fields"),
        ("y,größe,g\nr1,1,2,a\nr2,2,3,\n", "4 fields where the header has 3"),
        (CLEAN.replace("größe", "Größe"), "Did you mean 'Größe'"),
        ("y,größe,g\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_bad_files(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_formula(FORMULA, written(tmp_path, text))


def test_a_row_of_totals_gets_a_warning(tmp_path):
    with pytest.warns(LinzooWarning, match="'Total' is read as data"):
        read_formula("y ~ x", written(tmp_path, "name,y,x\na,1,2\nb,2,5\nTotal,3,7\n"))


def test_bad_paths(tmp_path):
    for name in ("t.parquet", "t.xlsx", "t.xls", "t.csv.gz"):
        (tmp_path / name).write_text(CLEAN, "utf-8")
        with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
            read_formula(FORMULA, tmp_path / name)
    with pytest.raises(ValueError, match=r"No file matches.*Did you mean 't.parquet'"):
        read_formula(FORMULA, tmp_path / "t.parquett")
    with pytest.raises(ValueError, match="is a folder"):
        read_formula(FORMULA, tmp_path)
    with pytest.raises(ValueError, match="unknown encoding"):
        read_formula(FORMULA, written(tmp_path, CLEAN), encoding="klingon")


def test_words_that_mean_missing_among_numbers_can_be_levels(tmp_path):
    path = written(tmp_path, "y,g,code\n1,None,007\n2,-,7\n3,+,7.0\n")
    assert read_formula("y ~ 0 + g", path).design.names == ("g[+]", "g[-]", "g[None]")
    assert read_formula("y ~ 0 + C(code)", path).design.names == ("C(code)[007]", "C(code)[7]")


def test_predictions_line_up_with_rows_of_empty_cells(tmp_path):
    X, _ = EXPECTED.design.matrix(written(tmp_path, "größe,g\n1,a\n,\n3,a\n"))
    np.testing.assert_array_equal(X[:, 0], [1, np.nan, 3])
    design = read_formula("y ~ x", {"y": [1, 2], "x": [1, 2]}).design
    X, _ = design.matrix(written(tmp_path, "x\n1\n\n3\n"))
    np.testing.assert_array_equal(X[:, 0], [1, np.nan, 3])


def test_output_keeps_text_as_text_and_numbers_whole():
    frame = pd.DataFrame(
        {"=h": [-0.1 - 0.2, np.nan], "text": ["@SUM(A1)", "a;=1\r+2"]},
        index=pd.Index([" -x", "C(g)[T.a, b]"], name="+i"),
    )
    stream = io.StringIO()
    write_csv(frame, stream)
    assert stream.getvalue() == (
        "'+i,'=h,text\n' -x,-0.30000000000000004,'@SUM(A1)\n\"C(g)[T.a, b]\",,\"a;'=1\r'+2\"\n"
    )
