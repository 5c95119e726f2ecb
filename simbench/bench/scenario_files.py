"""Tells scenarios from the plug-ins and helpers beside them, without running any."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

from simbench.api.errors import InputError
from simbench.bench.catalog import bundled, locate

_OWN_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


def is_folder(name: str | Path) -> bool:
    return str(name) not in bundled("scenario") and Path(name).expanduser().is_dir()


def is_scenario_file(path: Path) -> bool:
    """A file that may be a broken scenario is refused, since leaving it out would look green."""
    if path.suffix.lower() != ".py" or path.name.startswith(("_", ".")):
        return False
    skip = "To leave it out, start its name with _."
    try:
        nodes = list(_top_level(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path}: not valid Python: {error}. {skip}") from None
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    bound |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    if "scenario" in bound:
        return True
    used = {name.id for name in names} | {n.attr for n in nodes if isinstance(n, ast.Attribute)}
    if "Scenario" in used and not path.name.startswith(("test_", "conftest")):
        raise InputError(f"{path}: makes a Scenario, and does not set `scenario`. {skip}")
    return False


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _OWN_SCOPES):
            yield child
            yield from _top_level(child)


def find_scenarios(names: Iterable[str | Path]) -> tuple[list[str], list[str]]:
    """Each scenario once, and the folders' other Python files."""
    found: dict[Path, str] = {}
    others = []
    for name in names:
        if not is_folder(name):
            found.setdefault(locate("scenario", name).resolve(), str(name))
            continue
        files = list(_python_files(Path(name).expanduser()))
        scenarios = list(filter(is_scenario_file, files))
        if not scenarios:
            raise InputError(f"{name}: no file in this folder sets `scenario`.")
        for path in scenarios:
            found.setdefault(path.resolve(), str(path))
        others += [str(path) for path in files if path not in scenarios]
    if not found:
        raise InputError("name one scenario or more.")
    return list(found.values()), others


def _python_files(folder: Path, parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if not path.is_dir():
            yield from [path] if path.suffix.lower() == ".py" else []
        elif path.name.startswith(("_", ".")) or (path / "pyvenv.cfg").exists():
            continue
        elif path.resolve() not in parents:  # a link may lead back up
            yield from _python_files(path, (*parents, folder.resolve()))
