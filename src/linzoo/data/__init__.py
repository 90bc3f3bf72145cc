"""From the user's tables, files and arrays to a design and a summary."""

from linzoo.data.arrays import read_arrays
from linzoo.data.cleaning.chunks import Omitted
from linzoo.data.cleaning.columns import quoted
from linzoo.data.cleaning.table import suggest
from linzoo.data.csv_output import write_csv
from linzoo.data.design_json import design_from_json, design_to_json
from linzoo.data.formula.design import FormulaDesign
from linzoo.data.formula.text.dialect import as_named
from linzoo.data.formula.text.parsing import parse_formula
from linzoo.data.holding import held_rows, imprint
from linzoo.data.inherited import InheritedErrors
from linzoo.data.inputs import Inputs
from linzoo.data.needs import Needs
from linzoo.data.reading import (
    merge_more,
    read_again,
    read_formula,
    read_more,
    read_new_rows,
    read_text_columns,
)
from linzoo.data.records import Design, NewRows, Reading, Rows, Term, join_rows
from linzoo.data.sources.options import FileOptions

__all__ = [
    "Design",
    "FileOptions",
    "FormulaDesign",
    "InheritedErrors",
    "Inputs",
    "Needs",
    "NewRows",
    "Omitted",
    "Reading",
    "Rows",
    "Term",
    "as_named",
    "design_from_json",
    "design_to_json",
    "held_rows",
    "imprint",
    "join_rows",
    "merge_more",
    "parse_formula",
    "quoted",
    "read_again",
    "read_arrays",
    "read_formula",
    "read_more",
    "read_new_rows",
    "read_text_columns",
    "suggest",
    "write_csv",
]
