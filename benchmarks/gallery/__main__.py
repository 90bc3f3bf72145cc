"""`lz.twin` beside NUTS. Run `./run python benchmarks/gallery [accuracy|speed] [NAME...]`.

Each study prints Markdown tables. The first `accuracy` takes about ten minutes, for its
reference runs; delete a model's file from the cache when you change the model. `speed` is meant
for warm compiler caches on disk, so run it twice. Bambi comes with the `benchmark` extra.
"""

import argparse
import logging
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parent.parent
# Python puts this folder on the path, where the package and its neighbours need the one above.
sys.path[0] = str(BENCHMARKS)

from gallery import accuracy, timing  # noqa: E402
from gallery.catalogue import MODELS  # noqa: E402

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("study", nargs="?", choices=["accuracy", "speed"], default="accuracy")
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
parser.add_argument(
    "--cache",
    type=Path,
    default=BENCHMARKS.parent / "build" / "gallery",
    help="the folder for the reference runs' summaries",
)
options = parser.parse_intermixed_args()
if unknown := sorted(set(options.names) - set(MODELS)):
    parser.error(f"no model named {', '.join(unknown)}; choose from {', '.join(MODELS)}")
chosen = {name: MODELS[name] for name in options.names or MODELS}

logging.disable(logging.ERROR)
if options.study == "accuracy":
    accuracy.report(chosen, options.cache)
else:
    timing.report(chosen)
