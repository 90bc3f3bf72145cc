"""From the user's tables, files and arrays to a design and a summary."""
