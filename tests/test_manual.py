"""The manual's reference pages name everything public, and a wrong sample is caught."""

import re
import runpy
from pathlib import Path

import pytest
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


def test_commands_for_a_checkout_name_files_that_exist():
    pages = [DOCS.parent / "README.md", *DOCS.rglob("*.md")]
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    scripts = set(re.findall(r"\./run (?:python )?((?:benchmarks|scripts)/[\w./]*\w)", text))
    assert scripts and not {script for script in scripts if not (DOCS.parent / script).exists()}


@pytest.fixture(scope="module")
def run_page():
    return runpy.run_path(str(DOCS.parent / "scripts/run_samples.py"))["run"]


@pytest.mark.parametrize(
    "page",
    [
        "```sh\necho 2.49 > a\n```\n```python\nprint(open('a').read())\n```\n\n```text\n2.50\n```",
        "```python\nseed=0\nassert seed\n```\n",
    ],
    ids=["its own file, rounded the other way", "a false alarm"],
)
def test_a_sound_page_runs(run_page, page):
    assert run_page(page) is None


@pytest.mark.parametrize(
    "page",
    [
        "```sh\ntest -e penguins.csv\ntrue\n```\n",
        "```python\nprint(2.48)\n```\n\n```text\n2.50\n```",
        "```sh\necho pass fail\n```\n\n```text\npass\n```",
        "```python\nseed=0\nassert seed > 1\n```\n",
    ],
    ids=["a missing file", "another number", "more words", "a fault under both seeds"],
)
def test_a_wrong_page_fails(run_page, page):
    with pytest.raises(AssertionError):
        run_page(page)
