import pytest

from simbench.tools.render_clinic import staged_angiogram

SMALL = {"rig.octa.ascans": 168, "rig.octa.width_mm": 1.68, "rig.octa.samples": 512}
_DISEASES = (
    "dropout",
    "glaucoma",
    "oedema",
    "drusen",
    "atrophy",
    "detachment",
    "fluid",
    "membrane",
)
HEALTHY = {f"phantom.disease.{name}.chance": 0 for name in _DISEASES}
CLEAR = {f"phantom.occluders.{name}.chance": 0 for name in ("floaters", "vignette", "filament")}
FLOATER = {"loss_db": 25, "radius_mm": 0.25, "x_mm": 0.55, "y_mm": -0.55}


@pytest.fixture(scope="session")
def small():
    """Settings for a narrow field of a healthy eye, with nothing in the beam."""
    return SMALL | HEALTHY | CLEAR | {"phantom.fovea.distance_mm": 0}


@pytest.fixture(scope="session")
def floater():
    return {f"phantom.occluders.floater.{name}": value for name, value in FLOATER.items()}


@pytest.fixture(scope="session")
def angiogram(small):
    def render(changes=None, seed=3):
        return staged_angiogram("vascular-macula", "sim-octa", seed, small | (changes or {}))

    return render


@pytest.fixture(scope="session")
def clear(angiogram):
    return angiogram()
