"""A solved model, and the tables, predictions and draws that come from it."""
