"""Results as Markdown tables, ready for the manual."""


def line(cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(header, rows):
    line(header)
    line(["---"] * len(header))
    for row in rows:
        line(row)
    print()
