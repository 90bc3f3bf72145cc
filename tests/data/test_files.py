"""Files as people save them."""

import io
import unicodedata

import numpy as np
import pandas as pd
import pytest
from data.samples import assert_same

from linzoo.analytic.numerics.errors import LinzooWarning
from linzoo.data import FileOptions, Omitted, read_formula, read_more, write_csv
from linzoo.data.sources import delimited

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
    "padding-with-nul": CLEAN.replace("a\n", "a\0\0\n", 1),
    "decomposed-accents": unicodedata.normalize("NFD", CLEAN),
    "trailing-delimiters": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "header-with-trailing-delimiter": CLEAN.replace("\n", ",\n", 1),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "thousands-with-points": SEMICOLONS.replace("1200", "1.200"),
    "upper-case-header": CLEAN.replace("y,größe,g", "Y,Größe,G"),
    "minus-sign": CLEAN.replace("-", "−"),
    **{
        f"missing-{word}": CLEAN.replace("NA", word)
        for word in ["", "#N/A", "#DIV/0!", "null", "-", "?"]
    },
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
        (CLEAN.replace("é", '"é'), "quote in .* is not closed"),
        ("Y;Größen;G\n1;2;a\n2;3;b\n", "Did you mean 'Größen'"),
        (CLEAN + "6,1", "Row 7 .* 2 fields"),
        ("y,größe,g\nr1,1,2,a\nr2,2,3,\n", "4 fields where the header has 3"),
        ("y,Größe,GRÖßE,g\n1,2,3,a\n", "no column 'größe'"),
        ('"y","größe","g"\n"r1",1,2,\n"r2",2,3,\n', "4 fields where the header has 3"),
        ("y,größe,g\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_bad_files(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_formula(FORMULA, written(tmp_path, text))


@pytest.mark.parametrize("delimiter", ";\t|")
@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("beside", ["1", "1.5", "1,5"])
def test_only_its_own_column_or_the_option_settles_a_number(delimiter, mark, beside, tmp_path):
    text = f"y x note\n{beside} 950 {beside}\n2 1{mark}200 3\n".replace(" ", delimiter)
    path = written(tmp_path, text)
    with pytest.raises(ValueError, match=r"'x' has '1.200' in data row 2 .*decimal="):
        read_formula("y ~ x", path)
    for decimal in ".,":
        rows = read_formula("x ~ 1", path, decimal=decimal).rows
        assert rows.y.tolist() == [950, 1.2 if decimal == mark else 1200]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,200", "0,5"], [1.2, 0.5]),
        (["1,200", "0.5"], [1200, 0.5]),
        (["1.200", "0.125"], [1.2, 0.125]),
        (["1.200", "1.234.567"], [1200, 1234567]),
        (["1,200", "1,234,567"], [1200, 1234567]),
        (["1.200", "1\xa0234,5"], [1200, 1234.5]),
        (["1 200", "7"], [1200, 7]),
    ],
)
def test_each_column_shows_its_own_decimal_mark(cells, numbers, tmp_path):
    path = written(tmp_path, "y;a;b\n{};1.5;1,5\n{};2.5;2,5\n".format(*cells))
    rows = read_formula("y ~ a + b", path).rows
    assert (rows.y.tolist(), rows.X.tolist()) == (numbers, [[1.5, 1.5], [2.5, 2.5]])


def test_a_streamed_column_keeps_the_mark_that_it_showed(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    path = written(tmp_path, "y;x\n" + "1;1\n" * 50 + "0,5;1\n" + "1,250;1\n" * 50)
    assert read_formula("y ~ 1", path).rows.y[-1] == 1.25


def test_another_delimiter_must_be_named(tmp_path):
    path = written(tmp_path, CLEAN.replace(",", " "))
    assert_same(read_formula(FORMULA, path, delimiter=" "), EXPECTED)
    with pytest.raises(ValueError, match=r"no column 'y'.*delimiter="):
        read_formula(FORMULA, path)


@pytest.mark.parametrize(
    ("name", "value"), [("delimiter", ";;"), ("delimiter", 1), ("decimal", ";"), ("sheet", 0)]
)
def test_bad_options(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        FileOptions(**{name: value})


@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize("closed", [1, 3])
def test_stray_quotes_cannot_swallow_rows(column, closed, tmp_path):
    rows = [["note", "y", "x"], *(["ok", str(i), str(i * i)] for i in range(5))]
    rows[1][0], rows[1 + closed][0] = '"tall', 'pot 5"'
    text = "".join("\t".join(np.roll(row, column)) + "\n" for row in rows)
    with pytest.raises(ValueError, match=r"quote in .* is not closed"):
        read_formula("y ~ x", written(tmp_path, text))


def test_a_quoted_note_may_have_several_lines(tmp_path):
    path = written(tmp_path, 'y,x,note\n1,2,"tall,\nthin, dry"\n2,5,"ends\n"\n')
    assert read_formula("y ~ x", path).rows.y.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("column", "note"),
    [(0, "tall, thin, dry\nold"), (1, "tall, thin\ndry, old"), (2, "12 High St\nLeeds, Yorks, UK")],
)
def test_a_note_may_have_as_many_commas_as_a_row(column, note, tmp_path):
    table = pd.DataFrame({"y": [1, 2, 4], "x": [2, 5, 4]})
    table.insert(column, "note", [note, "ok", "ok"])
    path = written(tmp_path, table.to_csv(index=False))
    assert read_formula("y ~ x", path).rows.y.tolist() == [1, 2, 4]


def test_a_stray_quote_is_found_among_words_alone(tmp_path):
    design = read_formula("y ~ g", {"y": [1, 2], "g": ["a", "b"]}).design
    with pytest.raises(ValueError, match=r"quote in .* is not closed"):
        design.new_rows(written(tmp_path, 'g,note\na,"tall\nb,ok\n'))


def test_one_stray_comma_does_not_make_thousands_of_a_comma_separated_column(tmp_path):
    path = written(tmp_path, 'y,x\n1.234,1\n"2,5",2\n3.456,4\n')
    with pytest.raises(ValueError, match=r"'2,5' in data row 2 .*decimal="):
        read_formula("y ~ x", path)
    assert read_formula("y ~ x", path, decimal=",").rows.y.tolist() == [1234, 2.5, 3456]


def test_a_numeric_level_is_matched_with_its_columns_decimal_mark(tmp_path):
    design = read_formula("y ~ C(dose)", {"y": [1, 2, 3], "dose": [1, 1000, 2500.5]}).design
    X = design.new_rows(written(tmp_path, 'dose,n\n"1,000",1\n"2,500.5",2\n1,3\n')).X
    assert X.tolist() == [[1, 0], [0, 1], [0, 0]]
    with pytest.raises(ValueError, match="has the level '1,000'"):
        design.new_rows(written(tmp_path, 'dose,n\n"1,000",1\n'))


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ C(g)"])
def test_true_and_false_among_words_match_a_level_in_any_case(formula, tmp_path):
    design = read_formula(formula, {"y": [1, 2, 3], "g": ["False", "True", "maybe"]}).design
    assert design.new_rows(written(tmp_path, "g\nTRUE\nFALSE\n")).X.tolist() == [[1, 0], [0, 0]]
    with pytest.raises(ValueError, match="has the level 'MAYBE'"):
        design.new_rows(written(tmp_path, "g\nMAYBE\n"))


def test_an_empty_cell_in_a_single_column_is_counted(tmp_path):
    reading = read_formula("y ~ 1", written(tmp_path, 'y\n1,5\n""\n\n4\n'))
    assert (reading.rows.y.tolist(), reading.omitted) == ([1.5, 4], Omitted(2, {"y": 2}))


@pytest.mark.parametrize(
    "rows",
    [
        '"4",1,2,\n"9",3,5,\n',
        '"Fiat",1,2,"a"\n"Volvo",3,5,NA\n',
        '"1","2","a",\n"3","5","b",\n',
    ],
)
def test_row_names_without_a_heading_are_told_from_trailing_delimiters(rows, tmp_path):
    found = read_formula("y ~ x", written(tmp_path, '"y","x","note"\n' + rows)).rows
    assert (found.y.tolist(), found.X.tolist()) == ([1, 3], [[2], [5]])


def test_an_exact_name_comes_before_one_in_another_case(tmp_path):
    design = read_formula("y ~ .", written(tmp_path, "Y,X,x\n1,2,3\n")).design
    assert (design.response, design.names) == ("y", ("X", "x"))
    assert read_formula("y ~ x", tmp_path / "t.csv").rows.X.tolist() == [[3]]
    pd.DataFrame({"X": [3], "Y": [1]}).to_parquet(tmp_path / "t.parquet")
    assert read_formula("y ~ x", tmp_path / "t.parquet").rows.X.tolist() == [[3]]


def test_labels_stay_as_written(tmp_path):
    path = written(tmp_path, "y;code;flag\n1;3.10;TRUE\n2;3.1;FALSE\n3;007;TRUE\n4;2.0;TRUE\n")
    design = read_formula("y ~ C(code, Treatment(2)) + C(flag)", path).design
    levels = [("2.0", "3.1", "3.10", "007"), ("FALSE", "TRUE")]
    assert list(design.levels.values()) == levels
    X = design.new_rows({"code": [2, 3.1, 7], "flag": True}).X
    assert X.tolist() == [[0, 0, 0, 1], [1, 0, 0, 1], [0, 0, 1, 1]]
    assert design.new_rows(written(tmp_path, "code,flag\n2,TRUE\n")).X.tolist() == [[0, 0, 0, 1]]
    with pytest.raises(ValueError, match=r"has the level '3\.100'"):
        design.new_rows(written(tmp_path, "code,flag\n3.100,TRUE\n"))


def test_a_file_may_spell_a_numeric_level_in_any_way(tmp_path):
    path = written(tmp_path, "y;dose\n1;0,50\n2;2,00\n")
    design = read_formula("y ~ C(dose)", {"y": [1, 2], "dose": [0.5, 2]}).design
    assert design.new_rows(path).X.tolist() == [[0], [1]]
    assert read_formula("y ~ C(dose, levels=[2, 0.5])", path).rows.X.tolist() == [[1], [0]]


def test_two_spellings_of_a_whole_number_get_a_warning(tmp_path):
    with pytest.warns(LinzooWarning, match=r"both 4 and 4\.0"):
        read_formula("y ~ C(k)", written(tmp_path, "y,k\n1,4\n2,4.0\n"))


@pytest.mark.parametrize(
    "term", ["C(g, levels=['EU', 'NA'])", "C(g, Treatment('NA'))", "I(g == 'NA')"]
)
def test_a_label_that_the_formula_names_is_not_missing(term, tmp_path):
    path = written(tmp_path, "y,g\n1,EU\n2,NA\n9,\n")
    reading = read_formula(f"y ~ {term}", path)
    assert reading.rows.y.tolist() == [1, 2]
    assert_same(read_more(reading.design, path), reading)


def test_a_level_of_the_fit_is_not_missing_in_new_rows(tmp_path):
    design = read_formula("y ~ g", {"y": [1, 2], "g": ["EU", "NA"]}).design
    assert design.new_rows(written(tmp_path, "g\nNA\nEU\n")).X.tolist() == [[1], [0]]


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
    path = written(tmp_path, "y,g\n1,None\n2,-\n3,+\n")
    assert read_formula("y ~ 0 + g", path).design.names == ("g[+]", "g[-]", "g[None]")


def test_predictions_line_up_with_rows_of_empty_cells(tmp_path):
    X = EXPECTED.design.new_rows(written(tmp_path, "größe,g\n1,a\n,\n3,a\n")).X
    np.testing.assert_array_equal(X[:, 0], [1, np.nan, 3])
    design = read_formula("y ~ x", {"y": [1, 2], "x": [1, 2]}).design
    X = design.new_rows(written(tmp_path, "x\n1\n\n3\n")).X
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
