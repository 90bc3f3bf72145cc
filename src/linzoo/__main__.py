"""`python -m linzoo`."""

from linzoo.cli import main

raise SystemExit(main())
