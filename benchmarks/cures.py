"""The cures for a flagged check: coverage and speed. `./run python benchmarks/cures.py [STUDY...]`.

A `coverage_` study simulates data with one misfit, and fits them with `Reference()` and with the
cure. A `speed_` study times the cure beside a peer, and needs the `benchmark` extra.
"""

import logging
import sys
import warnings

# Each study is a function above this line.
if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    studies = {k: f for k, f in dict(globals()).items() if k.startswith(("coverage_", "speed_"))}
    if unknown := [name for name in sys.argv[1:] if name not in studies]:
        sys.exit(f"There is no study {unknown[0]}. The choices are: {', '.join(studies)}.")
    for name in sys.argv[1:] or studies:
        print(f"\n## {name}\n")
        studies[name]()
