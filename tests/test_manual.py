"""The manual's reference pages name everything public."""

import re
from pathlib import Path

import zoo

import linzoo as lz
from linzoo.cli.arguments import parser

DOCS = Path(__file__).parents[1] / "docs"


def test_the_api_page_is_complete():
    words = set(re.findall(r"\w+", (DOCS / "api.md").read_text(encoding="utf-8")))
    methods = {name for kind in (lz.Fit, lz.Selection) for name in dir(kind) if name[0] != "_"}
    assert {*lz.__all__, *methods} - {"design"} <= words


def test_the_command_line_page_is_complete():
    page = (DOCS / "cli.md").read_text(encoding="utf-8")
    for command in parser()._subparsers._group_actions[0].choices.values():
        assert all(
            option in page for option in re.findall(r"\[(--[a-z-]+)", command.format_usage())
        )


@zoo.whole_zoo
def test_each_pair_has_a_page(kind):
    assert f'--8<-- "models/{kind.name}.py"' in (DOCS / f"pairs/{kind.name}.md").read_text(
        encoding="utf-8"
    )
