"""From a table as it came to typed, complete rows."""
