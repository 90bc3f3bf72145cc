"""The `linzoo` command.

Results go to standard output, and progress and warnings to standard error. The exit status is 0
when done, 1 when a check did not pass, and 2 for bad input.
"""

import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from linzoo.cli.arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            status: int = options.run(options)
            sys.stdout.flush()
        except ValueError as error:
            print(f"linzoo: {error}", file=sys.stderr)
            return 2
        except BrokenPipeError:
            # The reader, such as `head`, has all it wants. Python would complain again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        except KeyboardInterrupt:
            return 130
    return status


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"linzoo: warning: {message}", file=sys.stderr)


def script() -> int:
    """`main` as a whole process."""
    # Results hold the data's own names, and symbols such as σ, which a locale may lack.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # What imports made lives until exit, and searching it for garbage is a tenth of a quick run.
    gc.freeze()
    status = main()
    gc.freeze()
    return status
