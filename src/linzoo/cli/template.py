"""`linzoo template`."""

import sys
from argparse import Namespace
from importlib.resources import files

from linzoo.priors.zoo import ZOO, prior_named


def run(options: Namespace) -> int:
    if options.name is None:
        print("\n".join(prior.pair() for prior in ZOO))
    else:
        source = files("linzoo.models") / f"{prior_named(options.name).pair()}.py"
        sys.stdout.write(source.read_text(encoding="utf-8"))
    return 0
