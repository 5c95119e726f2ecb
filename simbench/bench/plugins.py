"""Loads users' code by name, and turns its failures into one message."""

import contextlib
import importlib
import importlib.metadata
import inspect
import sys
import traceback
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from pydantic import ValidationError

from simbench.api.algorithms import (
    Controller,
    Fixture,
    Pipeline,
    Segmenter,
    ShadowFinder,
    VesselPipeline,
)
from simbench.api.errors import InputError, PluginError, SimbenchError, unknown_name
from simbench.api.settings import Settings, explain
from simbench.api.tasks import (
    Attenuation,
    Injection,
    LayerSegmentation,
    ShadowDetection,
    VesselAvoidance,
)

_BASES = {
    "perception": Pipeline,
    "controller": Controller,
    "segmenter": Segmenter,
    "vessel-perception": VesselPipeline,
    "fixture": Fixture,
    "shadow-finder": ShadowFinder,
}
# The kinds of plug-in that `--perception` and `--controller` name, for each task.
KINDS: dict[type, tuple[str, str]] = {
    Injection: ("perception", "controller"),
    LayerSegmentation: ("segmenter", "controller"),
    VesselAvoidance: ("vessel-perception", "fixture"),
    ShadowDetection: ("shadow-finder", "controller"),
    Attenuation: ("shadow-finder", "controller"),
}
BUNDLED = {
    "perception": {
        "fast": "simbench.perception.fast:Fast",
        "paper": "simbench.perception.paper.pipeline:Paper",
        "oracle": "simbench.bench.oracle:Oracle",
    },
    "segmenter": {
        "fast": "simbench.perception.segmenters:FastSegmenter",
        "needle": "simbench.perception.segmenters:NeedleSegmenter",
        "paper": "simbench.perception.segmenters:BruNet",
        "unet": "simbench.perception.segmenters:LayerUNet",
        "distance-paper": "simbench.perception.segmenters:DistancePaperSegmenter",
    },
    "controller": {
        "predictive": "simbench.control.predictive:Predictive",
        "virtual-layer": "simbench.control.baselines:VirtualLayer",
        "constant-speed": "simbench.control.baselines:ConstantSpeed",
        "none": "simbench.control.baselines:Idle",
    },
    "vessel-perception": {
        "fast": "simbench.perception.vessels.fast:FastVessels",
        "paper": "simbench.perception.vessels.paper:PaperVessels",
        "frangi": "simbench.perception.vessels.paper:FrangiVessels",
        "oracle": "simbench.bench.oracle:VesselOracle",
    },
    "fixture": {
        "predictive": "simbench.control.fixtures.predictive:PredictiveFixture",
        "paper": "simbench.control.fixtures.baselines:ClosestPoint",
        "tremor-only": "simbench.control.fixtures.baselines:TremorOnly",
        "none": "simbench.control.fixtures.baselines:NoFixture",
    },
    "shadow-finder": {
        "fast": "simbench.perception.angiography.fast:FastShadows",
        "paper": "simbench.perception.angiography.paper:PaperShadows",
    },
}


class Plugin(NamedTuple):
    kind: str
    name: str  # one that finds it again from any folder
    factory: Any
    settings: Settings

    def make(self, briefing: Any) -> Any:
        with self.guard():
            return self.factory(briefing, self.settings)

    def guard(self) -> contextlib.AbstractContextManager[None]:
        return blame(f"{self.kind} {self.name}", PluginError)


def plugin_names(kind: str) -> dict[str, str]:
    """The bundled names, and those in the entry-point group `simbench.KIND`."""
    installed = importlib.metadata.entry_points(group=f"simbench.{kind}")
    return {**{point.name: point.value for point in installed}, **BUNDLED[kind]}


def load_plugin(
    kind: str, name: str | type, values: Mapping[str, Any], beside: Path = Path()
) -> Plugin:
    controls = kind in ("controller", "fixture")
    if isinstance(name, str) and name.lower().endswith(".onnx") and not controls:
        name, values = "fast", {**values, "weights": beside / name}
    factory, name = find_class(kind, name, beside)
    settings = factory.Settings.checked(values, "controller." if controls else "perception.")
    # Absolute, so that a record replays from any folder.
    files = {key: value.resolve() for key, value in settings if isinstance(value, Path)}
    return Plugin(kind, name, factory, settings.model_copy(update=files))


def find_class(kind: str, name: str | type, beside: Path = Path()) -> tuple[Any, str]:
    found: Any = name
    if isinstance(name, str):
        found, name = _import_class(kind, name, beside)
    elif isinstance(name, type):
        file = getattr(sys.modules.get(name.__module__), "__file__", None) or ""
        loose = name.__module__.startswith(("_simbench_file", "__main__"))
        by_file = file and (loose or str(Path(file).parent) in _plugin_folders)
        name = f"{file if by_file else name.__module__}:{name.__name__}"
    base = _BASES[kind]
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{kind} {name} must be a class that extends simbench.{base.__name__}.")
    if inspect.isabstract(found):
        raise InputError(f"{kind} {name} lacks the method {min(found.__abstractmethods__)}.")
    if not issubclass(found.Settings, Settings):
        raise InputError(f"{kind} {name}: its Settings must extend simbench.Settings.")
    return found, str(name)


def _import_class(kind: str, name: str, beside: Path) -> tuple[Any, str]:
    target = BUNDLED[kind].get(name) or (name if ":" in name else plugin_names(kind).get(name))
    if target is None and name.lower().endswith(".py"):
        raise InputError(f"{kind} {name} needs its class: write {name}:ClassName.")
    if target is None:
        raise unknown_name(kind, name, plugin_names(kind))
    home, _, class_name = target.rpartition(":")
    if home.lower().endswith(".py"):
        path = beside / Path(home).expanduser()
        if not path.is_file():
            raise InputError(f"{path}: no such {kind} file.")
        module, name = import_file(path, PluginError), f"{path.resolve()}:{class_name}"
    else:
        with blame(f"{kind} {name}", PluginError):
            try:
                module = importlib.import_module(home)
            except ModuleNotFoundError as error:
                if not f"{home}.".startswith(f"{error.name}."):
                    raise
                raise InputError(f"no module named {home}.") from None
    classes = [key for key, value in vars(module).items() if isinstance(value, type)]
    if class_name not in classes:
        raise unknown_name(f"class in {home}:", class_name, classes)
    return getattr(module, class_name), name


def import_file(path: Path, failure: type[SimbenchError]) -> ModuleType:
    """Run a Python file as a module. It can import its neighbours."""
    resolved = path.resolve()
    module = ModuleType(f"_simbench_file_{zlib.crc32(bytes(resolved)):08x}")
    module.__file__, sys.modules[module.__name__] = str(resolved), module
    _offer_neighbours(resolved.parent)
    with blame(str(path), failure):
        # Compiled afresh: a cached .pyc can outlive an edit made within the same second.
        exec(compile(resolved.read_bytes(), resolved, "exec"), vars(module))
    return module


_plugin_folders: list[str] = []


def _offer_neighbours(folder: Path) -> None:
    """Put `folder` on the path, ahead of other plug-ins' folders and their modules of like name."""
    others = [each for each in _plugin_folders if each != str(folder)]
    names = {entry.stem for entry in folder.iterdir() if entry.suffix == ".py" or entry.is_dir()}
    for name, module in list(sys.modules.items()) if others else ():
        if (top := name.partition(".")[0]) not in names:
            continue
        file = str(getattr(module, "__file__", ""))
        if any(file.startswith(str(Path(other, top))) for other in others):
            del sys.modules[name]
    if str(folder) in _plugin_folders or str(folder) not in sys.path:
        _plugin_folders[:] = [str(folder), *others]
        sys.path[:] = [each for each in sys.path if each not in _plugin_folders] + _plugin_folders
    importlib.invalidate_caches()


@contextlib.contextmanager
def blame(who: str, failure: type[SimbenchError]) -> Iterator[None]:
    """Report whatever goes wrong inside as `who`'s failure. An exit, even with 0, is one."""
    try:
        yield
    except SimbenchError as error:
        raise type(error)(f"{who}: {error}") from error
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, ValidationError):
            cause = explain(_known_settings(error.title), error.errors()[0], f"{error.title}.")
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if "site-packages" not in f.filename and not _is_ours(f.filename)]
        where = f" at {own[-1].filename}, line {own[-1].lineno}" if own else ""
        raise failure(f"{who} failed{where}: {cause}") from error


def _is_ours(filename: str) -> bool:
    homes = (Path(__file__).parents[1], Path(contextlib.__file__).parent)
    return filename.startswith("<") or any(Path(filename).is_relative_to(home) for home in homes)


def _known_settings(title: str) -> type[Settings] | None:
    return next((each for each in Settings.__subclasses__() if each.__name__ == title), None)
