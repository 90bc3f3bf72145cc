"""What a formula's group terms mean, and the rows that they give."""

import numpy as np
import pandas as pd
import pytest
from data.samples import assert_same, assert_summarises, sample
from numpy.testing import assert_allclose, assert_array_equal

import linzoo as lz
from linzoo.data import read_again, read_formula, read_new_rows
from linzoo.estimates.observed import Observed
from linzoo.estimates.rows import handed_out, repeated

TABLE = sample().dropna().assign(**{"my id": lambda t: t.k, "site.no": lambda t: t.h})
ONE, SLOPE = [["Intercept"]], [["Intercept", "x"]]


def layout(design):
    return {
        each.name: [[each.columns[k] for k in block] for block in each.blocks]
        for each in design.groupings
    }


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("(1|g)", {"g": ONE}),
        ("(x | g)", {"g": SLOPE}),
        ("((1 + x | g))", {"g": SLOPE}),
        ("(0 + x|g)", {"g": [["x"]]}),
        ("(x - 1|g)", {"g": [["x"]]}),
        ("(-1 + x|g)", {"g": [["x"]]}),
        ("(x + z||g)", {"g": [["Intercept"], ["x"], ["z"]]}),
        ("(0 + x + z|g) + (1|g)", {"g": [["Intercept"], ["x", "z"]]}),
        ("(x|g/h)", {"g": SLOPE, "g:h": SLOPE}),
        ("(1|g/h/k)", {"g": ONE, "g:h": ONE, "g:h:k": ONE}),
        ("(1|g:h) + (0 + x|h:g)", {"g:h": [["Intercept"], ["x"]]}),
        ("(1|k) + (x|g)", {"k": ONE, "g": SLOPE}),
        ("(h|g)", {"g": [["Intercept", "h[T.v]"]]}),
        ("(0 + h|g)", {"g": [["h[u]", "h[v]"]]}),
        ("(x * h|g)", {"g": [["Intercept", "x", "h[T.v]", "x:h[T.v]"]]}),
        ("(log(z)|g)", {"g": [["Intercept", "log(z)"]]}),
        ("(0 + poly(z, 2)|g)", {"g": [["poly(z, 2)[1]", "poly(z, 2)[2]"]]}),
        ("(0 + I((z > 1) | (k > 2))|g)", {"g": [["I((z > 1) | (k > 2))"]]}),
        ("(0 + (z > 1)|g)", {"g": [["z > 1"]]}),
        ("(1|`my id`) + (1|site.no)", {"my id": ONE, "site.no": ONE}),
        ("(1|factor(k)) + (0 + x|C(k))", {"k": [["Intercept"], ["x"]]}),
        ("I((z > 1) | (g == '|'))", {}),
    ],
)
def test_terms_give_these_effects(terms, expected):
    reading = read_formula(f"y ~ {terms} + z", TABLE)
    assert layout(reading.design) == expected and reading.design.intercept
    assert reading.design.names[-1] == "z" and len(reading.design.names) == (1 if expected else 2)
    for each in reading.design.groupings:
        assert each.intercept == (each.columns[0] == "Intercept")
    if expected:
        assert_summarises(reading.summary, reading.rows)


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ("x | g", r"brackets of its own, as in y ~ x \+ \(1 \| g\)"),
        ("(x|g) + (z|g)", r"intercept varies by g twice.*\(0 \+ x \| g\)"),
        ("(1|g/h) + (1|h:g)", "intercept varies by g:h twice"),
        ("(x|g) + (0 + x|g)", "x varies by g twice"),
        ("x * (1|g)", r"\(1 \| g\) cannot be part of an interaction"),
        ("(x + (1|g))^2", "cannot be part of an interaction"),
        ("x - (1|g)", "cannot be subtracted"),
        ("(1|g) - (1|g)", "cannot be subtracted"),
        ("(1|g|h)", r"write \(1 \| a/b\)"),
        ("((1|g)|h)", r"write \(1 \| a/b\)"),
        ("x (1|g)", r"between `x` and `\(1 \| g\)`"),
        ("(|g)", "both sides of its"),
        ("(0|g)", "nothing varies"),
        ("(.|g)", "a dot or an offset"),
        ("(offset(x)|g)", "a dot or an offset"),
        ("(1|g + h)", "a term each"),
        ("(1|log(z))", "as a column first"),
        ("(1|1)", "must be a column"),
        ("(y|g)", "both sides of the ~"),
        ("(1|y)", "both sides of the ~"),
        ("(1|gg)", "no column 'gg'"),
        ("(C(x)|g)", r"past the limit of 100.*\(1 \| g:f\)"),
    ],
)
def test_bad_terms_say_what_to_write(terms, words):
    with pytest.raises(ValueError, match=words):
        read_formula(f"y ~ {terms}", TABLE)


def test_the_rest_of_the_formula_keeps_its_meaning():
    def fixed(formula):
        design = read_formula(formula, TABLE[["y", "x", "g", "k"]]).design
        return design.intercept, design.names

    assert fixed("y ~ (1|g)") == (True, ())
    assert fixed("y ~ 0 + x + (1|g)") == fixed("y ~ x + (x|g) - 1") == (False, ("x",))
    assert fixed("y ~ . + (x|g)") == (True, ("x", "k"))


def test_a_column_may_be_both_a_number_and_a_group():
    rows = read_formula("y ~ k + (log(z)|k)", TABLE).rows
    (members,) = rows.groups
    assert list(members.levels) == ["2", "4", "10"]
    assert_array_equal(members.levels[members.codes].astype(int), TABLE.k)
    assert_array_equal(rows.X[:, 0], TABLE.k)
    assert_allclose(members.values, np.c_[np.ones(len(TABLE)), np.log(TABLE.z)])


def test_a_huge_column_is_named():
    with pytest.raises(ValueError, match="'z' holds numbers too large to square"):
        read_formula("y ~ x + (z|g)", TABLE.assign(z=TABLE.z * 1e200))


def test_select_refuses_group_terms():
    with pytest.raises(ValueError, match="group terms"):
        lz.select("y ~ x + (1|g)", TABLE)


def test_rows_share_the_summarys_levels_through_an_update():
    first = Observed.read(read_formula("y ~ z + (z|g/h)", TABLE[:60], counts="n"))
    both = first.followed_by(TABLE[60:])
    whole = read_formula("y ~ z + (z|g/h)", TABLE, counts="n")
    assert "a" not in first.summary.groups.factors[0].levels
    assert_summarises(both.summary, whole.rows)
    for rows in (both.rows(), both.rows(TABLE[::-1]), repeated(both.rows())):
        assert_summarises(both.summary, rows)
        pairs = zip(rows.groups, both.summary.groups.factors, strict=True)
        assert all(members.levels is own.levels for members, own in pairs)
    assert not handed_out(both.rows()).groups[0].codes.flags.writeable


def test_rows_with_other_labels_are_not_the_same_rows():
    table = TABLE.assign(y=TABLE.y + 1e6)
    observed = Observed.read(read_formula("y ~ x + (z|g)", table))
    for changed in ({"g": table.g.to_numpy()[::-1]}, {"g": table.g + "!"}, {"z": table.z * 1.001}):
        with pytest.raises(ValueError, match="are not the"):
            observed.with_data(table.assign(**changed))


def test_a_grouping_column_splits_the_inputs_but_is_no_predictor():
    inputs = Observed.read(read_formula("y ~ x + (h|k)", TABLE)).inputs()
    assert (inputs.names, inputs.other_names) == (("x",), ("k", "h"))
    sizes = {key: len(rows) for (key,), rows in inputs.groups([inputs.find("k", "by")]).items()}
    assert sizes == {str(k): size for k, size in TABLE.groupby("k").size().items()}
    with pytest.raises(ValueError, match="only a group term uses 'k'"):
        inputs.find("k", "x")


def test_new_rows_keep_their_own_labels_and_their_gaps():
    fit = read_formula("y ~ (z|g)", TABLE)
    new = pd.DataFrame({"g": ["other", None, "b", "lost", "gone"], "z": [1, 2, 3, np.nan, 5]})
    new["w"] = [1, 1, 1, 1, np.nan]
    for source in (new, [new[:1], new[1:2], new[2:]]):
        (members,) = read_new_rows(fit.design, source, "w", fitted=fit.summary).groups
        assert list(members.levels) == list(members.levels[members.codes[[0, 2]]]) == ["other", "b"]
        assert_array_equal(members.values[:, 1], [1, np.nan, 3, np.nan, np.nan])
    (members,) = read_new_rows(fit.design, new[3:4], fitted=fit.summary).groups
    assert members.levels[members.codes[0]] in fit.summary.groups.factors[0].levels
    assert len(read_new_rows(fit.design, iter([])).groups[0]) == 0


def test_the_populations_line_needs_no_column_of_a_group_term():
    design = read_formula("y ~ x + (h + z|g)", TABLE).design
    rows = read_new_rows(design, {"x": [1.0, 2.0]}, groups=False)
    assert rows.groups == () and rows.X.tolist() == [[1], [2]]
    with pytest.raises(ValueError, match=r"no column 'g'.*groups=False"):
        read_new_rows(design, TABLE[["x", "h", "z"]])


def test_a_group_whose_rows_are_all_left_out_is_no_level():
    table = TABLE.assign(x=TABLE.x.where(TABLE.g != "b"))
    reading = read_formula("y ~ x + (1|g)", table)
    assert reading.rows.groups[0].levels is reading.summary.groups.factors[0].levels
    assert list(reading.rows.groups[0].levels) == ["a", "c", "é"]


def test_some_of_the_rows_are_read_with_only_their_own_levels():
    formula, kept = "y ~ g + (0 + g|k) + (z|h)", ((TABLE.g != "a") & (TABLE.k != 4)).to_numpy()
    whole, expected = read_formula(formula, TABLE), read_formula(formula, TABLE[kept])
    reading = read_again(whole.design, whole.rows.take(kept), whole.omitted)
    assert reading.design.groupings == expected.design.groupings
    assert_same(reading, expected)
    assert_summarises(reading.summary, expected.rows)
    assert_summarises(expected.summary, reading.rows)
