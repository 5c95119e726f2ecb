"""Renders an OCT angiogram: an x-fast and a y-fast raster of repeated B-scans, merged."""

import functools
import math
import threading
from typing import Any, Literal

import cv2
import numpy as np

from simbench.api.angiography import Angiogram
from simbench.api.oct import ScanField
from simbench.api.settings import between
from simbench.geometry.compiled import kernel
from simbench.geometry.needle import NeedleShape
from simbench.geometry.threads import share_out
from simbench.geometry.vectors import Array
from simbench.render.canvas import Canvas, canvas_for
from simbench.render.flow import Bands, Blood, decorrelate, perfuse
from simbench.render.oct import FWHM_PER_SD, optics, render_oct, states_without_needle
from simbench.render.scanner import Scanner
from simbench.render.speckle import speckle_pairs
from simbench.render.sweep import sweep
from simbench.world.state import STEP_S
from simbench.world.vasculature import PIXEL_MM, VascularEye

_NO_NEEDLE = NeedleShape(0.05, 0.5, 1.0, 2.0, 0.3)
_BETWEEN_RASTERS_S, _DUTY = 2.0, 0.85


class AngioScanner(Scanner):
    """A square raster of `ascans` B-scans, each taken twice."""

    ascans: int = between(64, 512, about="per B-scan, and B-scans per raster")
    samples: int = between(128, 1024, about="per A-scan")
    width_mm: float = between(1, 8, about="of the square field")
    display: Literal["log"] = "log"
    bands: int = between(1, 11, 5, "independent bands that the spectrum is split into")
    floor_db: float = between(3, 20, 6.0, "above the noise; weaker light shows no flow")
    drift_um: float = between(0, 20, 1.0, "of the eye between a B-scan and its repeat, median")
    saccades_hz: float = between(0, 10, 0.5, "that the eye tracker misses")
    registration_um: float = between(0, 30, 1.5, "SD of each B-scan's place, once corrected")

    @property
    def spacing_um(self) -> tuple[float, float, float]:
        lateral = 1000 * self.width_mm / self.ascans
        return 1000 * self.depth_mm / self.samples, lateral, lateral


class _Raster:
    """One raster's flow, which `render_oct` has it work out B-scan by B-scan."""

    def __init__(
        self, scanner: AngioScanner, eye: VascularEye, blood: Array, fast_axis: int, rng: Any
    ) -> None:
        count, retina = scanner.ascans, eye.retina
        place_s = 2 * scanner.line_ns / 1e9 / _DUTY
        times_s = place_s * np.arange(count) + fast_axis * (count * place_s + _BETWEEN_RASTERS_S)
        states = states_without_needle(count)
        states["tick"] = times_s / STEP_S
        states["eye_mm"] = rng.normal(0, scanner.registration_um / 1000, (count, 3))
        breadth_mm = scanner.width_mm * (count - 1) / count
        lines = ScanField("cube", (0, 0), 0, scanner.width_mm, breadth_mm).lines(count, count)
        origins, steps = (each[:, ::-1] if fast_axis else each for each in lines)
        places = (origins - states["eye_mm"][:, :2])[:, None] + np.arange(count)[:, None] * steps[
            :, None
        ]
        at = (places / PIXEL_MM + blood.shape[1] // 2).astype(np.float32)
        self._fills = np.stack(
            [cv2.remap(plane, at[..., 0], at[..., 1], cv2.INTER_LINEAR) for plane in blood], 1
        )
        per_mm = retina.refractive_index / scanner.optical_spacing_mm
        self._blood = Blood(
            retina.blood_backscatter,
            2 * retina.blood_attenuation_per_mm / per_mm,
            eye.projection_per_mm / per_mm,
            per_mm,
        )
        self._bands, self._seeds = _bands(scanner), rng.integers(2**30, size=(count, scanner.bands))
        self.steadiness = _steadiness(scanner, place_s, rng)
        self.flow = np.zeros((count, scanner.samples, count), np.uint8)
        self.light = np.empty((count, count), np.float32)
        self.structure, _ = render_oct(
            scanner, retina, _NO_NEEDLE, states, (origins, steps), rng, self._repeat
        )

    def _repeat(
        self, index: int, canvas: Canvas, labels: Array, span: tuple[int, int], faint: Any
    ) -> None:
        still = canvas_for(*self.flow.shape[1:], -threading.get_ident())
        self.light[index] = canvas.transmission
        perfuse(canvas, still, self._blood, self._fills[index], labels, span)
        sweep(canvas, *span, faint)
        sweep(still, *span, faint)
        steadiness, seeds = self.steadiness[index], self._seeds[index]
        decorrelate(canvas, still, self._bands, steadiness, seeds, self.flow[index])


def _steadiness(scanner: AngioScanner, place_s: float, rng: np.random.Generator) -> Array:
    """The correlation of still tissue in each B-scan: the overlap of the beam with itself."""
    count = scanner.ascans
    slow = cv2.GaussianBlur(rng.normal(size=(count, 1)), (1, 0), 0, sigmaY=6)[:, 0] * 4.6
    shift_um = scanner.drift_um * np.exp(0.3 * slow + 0.3 * rng.normal(size=count))
    saccades = rng.uniform(size=count) < scanner.saccades_hz * place_s
    shift_um += np.convolve(saccades * rng.uniform(5, 30, count), (0.4, 1, 0.4), "same")
    beam_um = scanner.lateral_resolution_um / FWHM_PER_SD
    return np.exp(-(shift_um**2) / (8 * beam_um**2)).astype(np.float32)


@functools.lru_cache(maxsize=16)
def _bands(scanner: AngioScanner) -> Bands:
    axial_um, lateral_um = scanner.spacing_um[:2]
    # Neighbouring bands overlap, so each is wider than its share of the spectrum.
    resolution_um = scanner.axial_resolution_um * max(0.7 * scanner.bands, 1)
    # The blood is blurred across the beam beforehand, along both axes.
    coarse = {"axial_resolution_um": resolution_um, "lateral_resolution_um": 0.01}
    pairs = speckle_pairs(
        round(resolution_um / FWHM_PER_SD / axial_um, 1),
        round(scanner.lateral_resolution_um / FWHM_PER_SD / lateral_um, 1),
    )
    detector = optics(scanner.model_copy(update=coarse), lateral_um)[0]
    return Bands(detector, pairs, np.float32(10 ** (scanner.floor_db / 10)))


@kernel
def _blend(first: Array, second: Array, shares: Array) -> None:
    """Move `first` toward `second` by `shares`, in 128ths."""
    for y in range(first.shape[0]):
        out, other, share = first[y], second[y], shares[y]
        for x in range(len(out)):
            change = np.int16(np.int16(other[x]) - np.int16(out[x])) * share[x]
            out[x] = np.uint8(out[x] + (np.int16(change + 64) >> 7))


def _merge(x_fast: Array, y_fast: Array, y_share: Array) -> Array:
    shares = np.rint(128 * y_share).astype(np.int16)

    def merge_depth(row: int) -> None:
        plane = np.ascontiguousarray(x_fast[:, row])
        _blend(plane, cv2.transpose(y_fast[:, row]), shares)
        x_fast[:, row] = plane

    share_out(merge_depth, x_fast.shape[1])
    return x_fast


def render_angiogram(
    scanner: AngioScanner, eye: VascularEye, rng: np.random.Generator
) -> tuple[Angiogram, Array]:
    """The scan, and the dB that the occluders took from each A-scan, there and back.

    An A-scan is the two rasters' mean, weighted by the amplitude of the light in each.
    So where a floater moved between them, the lit one wins. In flow, so does the steadier one.
    """
    beam_px = scanner.lateral_resolution_um / 1000 / FWHM_PER_SD / PIXEL_MM
    blood = np.stack([cv2.GaussianBlur(plane, (0, 0), beam_px) for plane in eye.blood])
    across, down = (_Raster(scanner, eye, blood, axis, rng) for axis in (0, 1))
    light = np.stack([across.light, down.light.T]).clip(1e-12)
    weights = np.sqrt(light)
    share = weights[1] / weights.sum(axis=0)
    loss_db = -10 / math.log(10) * ((1 - share) * np.log(light[0]) + share * np.log(light[1]))
    weights[0] *= across.steadiness[:, None] ** 4 + 0.02
    weights[1] *= down.steadiness**4 + 0.02
    structure = _merge(across.structure, down.structure, share)
    flow = _merge(across.flow, down.flow, weights[1] / weights.sum(axis=0))
    return Angiogram(structure, flow, scanner.spacing_um, scanner.range_db), loss_db
