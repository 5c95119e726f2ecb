"""The files that a job rests on: to notice when they change, and to send them to a cluster."""

import ast
import contextlib
import dataclasses
import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from simbench.bench.campaign.job import Job
from simbench.bench.campaign.travel import users_file
from simbench.bench.catalog import bundled, lineage, locate
from simbench.bench.plan import Plan
from simbench.bench.result import versions
from simbench.bench.scenario import Scenario

_CODE = (".py", ".so", ".pyd")
_LOGS = (".log", ".txt", ".csv", ".jsonl", ".out", "")
_RESULTS = ("campaign", "episodes", "journal", "junit", "report")
_WRITES = re.compile(r"""open\(.*["'][awx][bt+]*["']|write_(text|bytes)\(|FileHandler|savetxt""")


@dataclasses.dataclass
class Sources:
    """Absolute paths, as they were named: links are not followed."""

    files: set[Path] = dataclasses.field(default_factory=set)
    logs: set[Path] = dataclasses.field(default_factory=set)  # that code names, and may write
    installed: set[Path] = dataclasses.field(default_factory=set)  # plug-ins in site-packages
    import_roots: set[Path] = dataclasses.field(default_factory=set)

    def add(self, job: Job, plan: Plan) -> None:
        home = Path()
        if not isinstance(job.scenario, Scenario):
            home = locate("scenario", job.scenario).parent
            for path in lineage("scenario", job.scenario):
                self._add_code(path, path.resolve().parent)
        for kind in ("phantom", "rig"):
            beside = home if getattr(job, kind) is None else Path()
            self.files.update(map(absolute, lineage(kind, plan.sources[kind], beside)))
        for kind, plugin in (("perception", plan.perception), ("controller", plan.controller)):
            if file := users_file(plugin.factory):
                self._add_class(Path(file), plugin.factory.__module__)
            # The file that was named may be a link, or only import the class from another.
            named = str(getattr(job, kind) or getattr(plan.scenario, kind)).rpartition(":")[0]
            path = (home if getattr(job, kind) is None else Path()) / Path(named).expanduser()
            if named.lower().endswith(".py"):
                self._add_code(path, path.resolve().parent)
            elif named.partition(".")[0].isidentifier():
                self._add_import(named.partition(".")[0], None)
        for key, value in plan.settings().items():
            if isinstance(value, str) and "." in key:
                self._add_named(value)

    def leave_out(self, folder: Path) -> None:
        """A script that starts a campaign may name the files that it writes."""
        written = {path for path in self.files if path.parent == absolute(folder)}
        self.files -= {path for path in written if path.stem in _RESULTS}

    def _add_class(self, file: Path, module: str) -> None:
        if is_installed(file):
            top = sys.modules[module.partition(".")[0]]
            self.installed.update(_code_in(map(Path, getattr(top, "__path__", ()))), [file])
        elif module.startswith(("_simbench_file", "__main__")):
            self._add_code(file, file.parent)
        else:
            self._add_code(file, file.parent)
            self._add_import(module.partition(".")[0], None)

    def _add_named(self, name: str) -> None:
        path = absolute(name)
        if os.path.isdir(path) and Path(name).is_absolute():  # noqa: PTH112
            self.files.update(each for each in path.rglob("*") if each.is_file())
        elif _is_file(path):
            self.files.add(path)
            if path.suffix.lower() == ".urdf":
                meshes = re.findall(r'filename="(?:package://)?(.*?)"', path.read_text("latin-1"))
                self.files.update(filter(_is_file, (absolute(path.parent / m) for m in meshes)))

    def _add_code(self, path: Path, folder: Path) -> None:
        """With what it imports, even inside a function, and the files that its strings name."""
        if (path := absolute(path)) in self.files:
            return
        self.files.add(path)
        try:
            nodes = list(ast.walk(ast.parse(source := path.read_bytes())))
        except (SyntaxError, ValueError):  # compiled, or broken and perhaps never imported
            return
        names = [n.name for node in nodes if isinstance(node, ast.Import) for n in node.names]
        names += [n.module or "" for n in nodes if isinstance(n, ast.ImportFrom) and not n.level]
        for top in {name.partition(".")[0] for name in names}:
            self._add_import(top, folder)
        words = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
        writes = _WRITES.search(source.decode("latin-1"))
        for named in _files_named(words, {path.resolve().parent, Path.cwd()}):
            if named.suffix.lower() == ".py":
                self._add_code(named, named.parent)
            else:
                (self.logs if writes and named.suffix in _LOGS else self.files).add(named)

    def _add_import(self, top: str, folder: Path | None) -> None:
        if top in ("simbench", "__main__") or top in sys.stdlib_module_names:
            return
        places = [folder / top, folder / f"{top}.py"] if folder else []
        with contextlib.suppress(ValueError, ImportError):
            if spec := importlib.util.find_spec(top):
                found = list(map(Path, spec.submodule_search_locations or [spec.origin or ""]))
                found = [place for place in found if place.is_absolute() and place.exists()]
                if any(map(is_installed, found)):
                    return
                if not any(place.exists() for place in places):
                    places = found
                    self.import_roots.update(place.parent for place in found)
        for place in places:
            for path in _code_in([place]):
                self._add_code(path, place.parent)


def _files_named(words: set[str], folders: set[Path]) -> Iterator[Path]:
    """Relative names only, looked for in `folders` and in the folders there that are named too."""
    words = {word for word in words if 0 < len(word) < 256 and word.strip("./") and word[0] != "/"}
    for _ in range(3):
        found = {absolute(folder / word) for folder in folders for word in words}
        yield from filter(_is_file, found)
        folders = set(filter(os.path.isdir, found))


def _code_in(places: Iterable[Path]) -> Iterator[Path]:
    for place in places:
        for path in (place, *place.rglob("*")):
            if path.suffix in _CODE and path.is_file():
                yield path


_is_file = os.path.isfile  # unlike Path's, it takes any text, however long


def absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (this also removes "..")


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def own_files() -> list[Path]:
    package = Path(__file__).parents[2]
    files = [*sorted(package.rglob("*.py")), *sorted(package.rglob("*.onnx"))]
    files = [path for path in files if "_bundled" not in path.parts]
    return files + [x for kind in ("scenario", "phantom", "rig") for x in bundled(kind).values()]


def software() -> dict[str, str]:
    """The versions, and a hash of simbench's own files, since a checkout's version stands still."""
    whole = hashlib.sha256("".join(map(digest, own_files())).encode())
    return versions() | {"simbench's files": whole.hexdigest()[:16]}
