"""`simbench new`"""

from pathlib import Path

from simbench.api.errors import InputError, unknown_name
from simbench.bench.catalog import locate

_TEMPLATES = Path(__file__).parent / "templates"


def new(kind: str, name: str | Path) -> tuple[Path, str]:
    """Write a working file to start from. Returns it, and the arguments of a command to try it."""
    starts = {
        "scenario": (locate("scenario", "subretinal-injection"), "{}"),
        "phantom": (locate("phantom", "human-macula"), "subretinal-injection --phantom {}"),
        "rig": (locate("rig", "sim-rescan"), "subretinal-injection --rig {}"),
        "controller": (
            _TEMPLATES / "controller.py",
            "subretinal-injection --controller {}:MyController",
        ),
        "pipeline": (_TEMPLATES / "pipeline.py", "subretinal-injection --perception {}:MyPipeline"),
        "fixture": (_TEMPLATES / "fixture.py", "vessel-avoidance --controller {}:MyFixture"),
        "segmenter": (
            _TEMPLATES / "segmenter.py",
            "SCANS --perception {}:MySegmenter --set perception.weights=FILE.onnx --out DIR",
        ),
        "driver": (_TEMPLATES / "driver.py", "sim-rescan --set robot.driver={}"),
    }
    kind = "pipeline" if kind == "perception" else kind
    if kind not in starts:
        raise unknown_name("kind", kind, starts)
    source, usage = starts[kind]
    path = Path(name if str(name).lower().endswith(source.suffix) else f"{name}{source.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(source.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    return path, usage.format(f'"{path}"' if " " in str(path) else path)
