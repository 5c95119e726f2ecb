"""Finds phantoms, rigs and scenarios by bundled name or by path."""

from pathlib import Path

from simbench.api.errors import InputError, unknown_name
from simbench.formats.stored import check_format
from simbench.formats.toml import Tree, merge, read_toml

FORMAT = 1  # of phantoms and rigs, which need not state it
_HOMES = {
    "phantom": ("phantoms", ".toml"),
    "rig": ("drivers", ".toml"),
    "driver": ("drivers", ".py"),
    "scenario": ("scenarios", ".py"),
}
_PATHS, _NAMES_OR_PATHS = ("photograph", "mesh"), ("urdf", "driver")


def bundled(kind: str) -> dict[str, Path]:
    """The files that ship with simbench, from the wheel or from a checkout."""
    package = Path(__file__).parents[1]
    root = package / "_bundled" if (package / "_bundled").is_dir() else package.parent
    folder, suffix = _HOMES[kind]
    files = (root / folder).glob(f"*{suffix}")
    return dict(sorted((path.stem.replace("_", "-"), path) for path in files))


def locate(kind: str, name: str | Path, beside: Path = Path()) -> Path:
    """A bundled name's file, or the user's file. A relative path starts at `beside`."""
    if str(name) in bundled(kind):
        return bundled(kind)[str(name)]
    path = beside / Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix or len(Path(name).parts) > 1:
        raise InputError(f"{path}: no such {kind} file.")
    raise unknown_name(kind, str(name), bundled(kind))


def _names_a_file(key: str, value: str) -> bool:
    if key in _NAMES_OR_PATHS:
        return "/" in value or any(end in value.lower() for end in (".urdf", ".py"))
    return key in _PATHS or key.endswith(("_file", "_folder"))


def with_absolute_paths(tree: Tree, beside: Path) -> Tree:
    """A file that a description names lies beside it. A bare word may be a bundled name."""
    found = dict(tree)
    for key, value in tree.items():
        if isinstance(value, dict):
            found[key] = with_absolute_paths(value, beside)
        elif isinstance(value, str | Path) and _names_a_file(key, str(value)):
            found[key] = str((beside / Path(value).expanduser()).absolute())
    return found


def lay_over(base: Tree, changes: Tree) -> Tree:
    """A role that changes its driver starts afresh: the old settings were the old driver's."""
    kept = {
        role: group
        for role, group in base.items()
        if not (isinstance(group, dict) and isinstance(changes.get(role), dict))
        or changes[role].get("driver", group.get("driver")) == group.get("driver")
    }
    return merge(kept, changes)


def lineage(kind: str, name: str | Path, beside: Path = Path()) -> list[Path]:
    """The user's files behind a scenario, or behind a phantom or rig that has been read."""
    if str(name) in bundled(kind):
        return []
    path = locate(kind, name, beside)
    parent = None if kind == "scenario" else read_toml(path).get("extends")
    return [path, *(lineage(kind, str(parent), path.parent) if parent else ())]


def read_description(kind: str, path: Path, children: tuple[Path, ...] = ()) -> Tree:
    """A phantom or rig file, laid over the one that its `extends` names."""
    if path.resolve() in children:
        raise InputError(f"{path}: extends itself.")
    tree = with_absolute_paths(read_toml(path), path.parent)
    check_format(path, tree.pop("format", 1), FORMAT)
    if not tree:
        raise InputError(f"{path}: holds no settings. `simbench new {kind} NAME` writes some.")
    if "extends" not in tree:
        return tree
    try:
        parent = locate(kind, str(tree.pop("extends")), path.parent)
    except InputError as error:
        raise InputError(f"{path}: extends: {error}") from None
    return lay_over(read_description(kind, parent, (*children, path.resolve())), tree)
