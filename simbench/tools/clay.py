"""`simbench render`, for a clay phantom."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simbench.api.stereo import StereoCalibration
from simbench.bench.clock import EventClock
from simbench.bench.driver_files import require_simulated
from simbench.bench.plan import make_plan
from simbench.bench.vessels.session import VesselSession
from simbench.formats.calibrations import write_calibration
from simbench.formats.images import write_png
from simbench.formats.toml import nest, split_groups
from simbench.render.microscope.view import Frame
from simbench.tools.folders import claim_folder


def staged_clay(
    phantom: str | Path, rig: str | Path | None, seed: int, settings: Mapping[str, Any] | None
) -> VesselSession:
    """The start of the trial that `run` would give this seed."""
    split_groups(nest(settings or {}), ("phantom", "rig"))
    plan = make_plan("vessel-avoidance", seed=seed, settings=settings, phantom=phantom, rig=rig)
    require_simulated(plan.rig, "render")
    return VesselSession(plan, EventClock(0))


def write_frame(folder: Path, stem: str, frame: Frame) -> None:
    write_png(folder / f"{stem}.png", frame.image[..., ::-1])
    write_png(folder / f"{stem}_labels.png", frame.labels)
    np.save(folder / f"{stem}_depth_mm.npy", frame.depth_mm)


def render_clay(session: VesselSession, seed: int, out: str | Path, overwrite: bool) -> Path:
    session.first_frame()
    folder, cameras = claim_folder(out, overwrite), session.cameras
    assert cameras.frames is not None
    for stem, frame in zip(("left", "right"), cameras.frames, strict=True):
        write_frame(folder, stem, frame)
    left, right = cameras.microscope.cameras
    write_calibration(folder / "cameras.yml", StereoCalibration(left, right, sigma_mm=0.0))
    facts = {"format": 1, "seed": seed, "tip_mm": session.world.step_at(0)["tip_mm"].tolist()}
    (folder / "scene.json").write_text(json.dumps(facts, indent=2) + "\n", encoding="utf-8")
    return folder
