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
    kinds = (lz.Fit, lz.Selection, lz.Twin)
    methods = {name for kind in kinds for name in dir(kind) if name[0] != "_"}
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


@pytest.mark.parametrize("folder", ["benchmarks", "scripts", "notebooks"])
def test_the_checkout_has_the_files_that_pages_name(folder):
    pages = [DOCS.parent / "README.md", *DOCS.rglob("*.md")]
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    files = set(re.findall(rf"\b{folder}/[\w./]*\w", text))
    assert files and not {file for file in files if not (DOCS.parent / file).exists()}


@pytest.fixture(scope="module")
def run_page():
    return runpy.run_path(str(DOCS.parent / "scripts/run_samples.py"))["run"]


@pytest.mark.parametrize(
    "page",
    [
        "```sh\necho 2.49 > a\n```\n```python\nprint(open('a').read())\n```\n\n```text\n2.50\n```",
        "```python\nseed=0\nassert seed\n```\n",
        "```python\nimport linzoo as lz\nassert lz.fit_arrays([1, 2, 4], [1, 3, 2]).seed\n```\n",
    ],
    ids=["its own file, rounded the other way", "a false alarm", "one under the default seed"],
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
