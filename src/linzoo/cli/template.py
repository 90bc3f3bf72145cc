"""`linzoo template`: a template and the parts that it uses, as one file that stands alone."""

import ast
import sys
from argparse import Namespace
from collections.abc import Iterable
from importlib.resources import files

from linzoo.priors.zoo import ZOO, prior_named

# A part refers only to those above it, in its own module or an earlier one.
PART_MODULES = ("parts", "group_terms", "joint_whitening")
PARTS_HEADING = "# The model's parts. Each one's first line says what plain PyMC it stands for."

type Import = ast.Import | ast.ImportFrom


def run(options: Namespace) -> int:
    sys.stdout.write(listing() if options.name is None else standalone(options.name))
    return 0


def listing() -> str:
    width = max(len(prior.name) for prior in ZOO)
    return "".join(f"{prior.name:<{width}}  {first_line(prior.name)}\n" for prior in ZOO)


def first_line(name: str) -> str:
    """Of the template's docstring."""
    return (ast.get_docstring(ast.parse(_read(name))) or "").splitlines()[0]


def standalone(name: str) -> str:
    """The template's source, with the parts themselves in place of their import."""
    template, parts = _read(prior_named(name).name), "".join(map(_read, PART_MODULES))
    template_tree, parts_tree = ast.parse(template), ast.parse(parts)
    used = _parts_used(template_tree, parts_tree)
    own_imports, needed = _imports(template_tree), _names(used)
    imports = list(own_imports)
    for each in _imports(parts_tree):
        if any((alias.asname or alias.name) in needed for alias in each.names):
            imports.append(each)
    imports = [each for each in imports if _package(each) != "linzoo"]

    lines = template.splitlines(keepends=True)
    docstring = "".join(lines[: own_imports[0].lineno - 1])
    model = "".join(lines[own_imports[-1].end_lineno :])
    definitions = [f"{ast.get_source_segment(parts, part)}\n" for part in used]
    top = docstring + _import_block(imports) + model
    return "\n\n".join([top, PARTS_HEADING + "\n", *definitions])


def _read(module: str) -> str:
    # Reading the file, where importing it would load PyMC, keeps the command instant.
    return (files("linzoo.models") / f"{module}.py").read_text(encoding="utf-8")


def _parts_used(template: ast.Module, parts: ast.Module) -> list[ast.stmt]:
    """The definitions that the template needs, directly or through one another."""
    needed = _names([template])
    used: list[ast.stmt] = []
    # A part refers only to those above it, so one pass upwards finds them all.
    for part in reversed(parts.body):
        if isinstance(part, ast.FunctionDef | ast.ClassDef) and part.name in needed:
            used.insert(0, part)
            needed |= _names([part])
    return used


def _names(trees: Iterable[ast.AST]) -> set[str]:
    return {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _imports(module: ast.Module) -> list[Import]:
    return [node for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)]


def _package(statement: Import) -> str:
    module = statement.module if isinstance(statement, ast.ImportFrom) else statement.names[0].name
    return str(module).partition(".")[0]


def _import_block(imports: list[Import]) -> str:
    """Each import once, with the standard library's first and `import` before `from`."""
    standard: set[str] = set()
    others: set[str] = set()
    for each in imports:
        group = standard if _package(each) in sys.stdlib_module_names else others
        group.add(ast.unparse(each) + "\n")
    return "\n".join(
        "".join(sorted(group, key=lambda line: (line.startswith("from"), line)))
        for group in (standard, others)
        if group
    )
