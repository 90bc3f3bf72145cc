"""The bar that a long fit shows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from linzoo.analytic.numerics.parallel import watched

if TYPE_CHECKING:
    from tqdm import tqdm

# Work that ends within this many seconds shows no bar unless asked to.
DELAY = 0.5

type Bar = tqdm[Any]


@contextmanager
def progress_bar(title: str, show: bool | None) -> Iterator[Bar]:
    """A bar for the caller to advance. Any other work on threads is counted beside it."""
    # Most fits show no bar, and need not wait for it to load.
    from tqdm import tqdm

    delay = 0 if show else DELAY
    # With miniters at zero, an update of nothing redraws the bar if that is due.
    with tqdm(
        desc=title, unit_scale=True, leave=False, disable=show is False, delay=delay, miniters=0
    ) as bar:

        def report(done: int, total: int) -> None:
            bar.set_postfix_str(f"solving {done}/{total}", refresh=False)
            bar.update(0)

        with watched(report):
            yield bar
