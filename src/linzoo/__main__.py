"""`python -m linzoo`."""

from linzoo.cli import script

raise SystemExit(script())
