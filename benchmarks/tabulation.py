"""Results as Markdown tables, ready for the manual."""


def line(cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(header, rows):
    line(header)
    line(["---"] * len(header))
    for row in rows:
        line(row)
    print()


def speed_header():
    line(["Work", "Beside", "linzoo", "Peer", "linzoo is"])
    line(["---"] * 5)


def relative_speed(ours, theirs):
    """Two costs as "3× faster" or "3× slower", so that no reader has to invert a ratio."""
    ratio = max(ours, theirs) / min(ours, theirs)
    shown = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
    return f"{shown}× {'faster' if ours <= theirs else 'slower'}"
