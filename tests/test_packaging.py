import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_package_that_we_import_is_declared_with_a_floor():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    requirements = [*project["dependencies"], *extras["dask"], *extras["sklearn"]]
    declared = {re.match(r"[\w-]+", each)[0] for each in requirements if ">=" in each}
    imported = set()
    for path in (p for top in ("src", "models", "analytic") for p in (ROOT / top).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    installed = packages_distributions()
    outside = imported - sys.stdlib_module_names - {"linzoo"}
    assert {installed[name][0].replace("_", "-") for name in outside} - declared == set()
