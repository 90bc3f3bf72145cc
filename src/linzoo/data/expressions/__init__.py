"""What may stand inside a term, such as log(x) or poly(x, 3), and its values and slopes."""
