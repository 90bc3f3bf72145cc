"""From the user's tables, files and arrays to a design and a summary."""

from linzoo.data.arrays import read_arrays
from linzoo.data.output import write_csv
from linzoo.data.reading import read_formula, read_more, read_text_columns, read_weights
from linzoo.data.rows import Design, Omitted, Reading, Rows, Term
from linzoo.data.saved import design_from_json, design_to_json

__all__ = [
    "Design",
    "Omitted",
    "Reading",
    "Rows",
    "Term",
    "design_from_json",
    "design_to_json",
    "read_arrays",
    "read_formula",
    "read_more",
    "read_text_columns",
    "read_weights",
    "write_csv",
]
