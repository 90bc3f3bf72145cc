"""A progress bar on standard error."""

import time
from collections.abc import Iterable, Iterator, Sized

PATIENCE_SECONDS = 2.0


def track[T: Sized](parts: Iterable[T], rows: int | None, progress: bool | None) -> Iterator[T]:
    """Count rows as they pass. With `progress=None` the bar appears only after a wait."""
    began, done, bar = time.monotonic(), 0, None
    try:
        for part in parts:
            slow = progress is None and time.monotonic() - began > PATIENCE_SECONDS
            if bar is None and (progress or slow):
                from tqdm import tqdm

                bar = tqdm(
                    desc="Reading",
                    total=rows,
                    initial=done,
                    unit=" rows",
                    unit_scale=True,
                    leave=False,
                )
            yield part
            done += len(part)
            if bar is not None:
                bar.update(len(part))
    finally:
        if bar is not None:
            bar.close()
