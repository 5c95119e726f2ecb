"""Stereo calibration on OpenCV's chessboards, and dense stereo against Open-CAS's CT surface."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from simbench.api.stereo import StereoCalibration
from simbench.formats.calibrations import read_calibration
from simbench.formats.pictures import read_picture
from simbench.geometry.vectors import Array
from simbench.perception.dense_stereo import depth_map, rectified_cameras, rectify
from simbench.tools.benchmarks.figure import Figure
from simbench.tools.calibrate import calibrate_stereo

_KNOWN_SGBM_MM = 0.98
_STL_FACE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
_RASTER = 2000  # pixels across a view of 90 degrees


def measure(data: Path | None) -> Iterator[Figure]:
    if data is None:
        yield Figure("calibration: set SIMBENCH_DATA or --data", None)
        return
    yield from chessboard(data / "stereo-chessboard")
    yield from ct_surface(data / "stereo-ct")


def chessboard(folder: Path) -> Iterator[Figure]:
    figures = calibrate_stereo(folder, (9, 6), 25).figures
    yield Figure("stereo-chessboard: reprojection, RMS", figures["rms_px"], "px", at_most=0.217)
    yield Figure(
        "stereo-chessboard: baseline", figures["baseline_mm"], "mm", at_least=83.1, at_most=83.3
    )
    yield Figure("stereo-chessboard: pairs used", figures["pairs_used"], at_least=13)


def ct_surface(folder: Path) -> Iterator[Figure]:
    cameras = read_calibration(folder / "Calibration.txt")
    left, right, mask = (
        read_picture(folder / name) for name in ("IMG_left.bmp", "IMG_right.bmp", "MASK_eval.png")
    )
    region = 255 - mask[..., 0]
    triangles = np.fromfile(folder / "CT_cut.stl", _STL_FACE, offset=84)["corners"].astype(float)

    def score(name: str, points: Array, most_mm: tuple[float | None, ...]) -> list[Figure]:
        """Errors are along each answer's own line of sight, where the CT covers it."""
        found = points[np.isfinite(points).all(1)]
        errors = abs(found[:, 2] - _surface_depth(triangles, found / found[:, 2:]))
        strict = np.append(errors, np.full(len(points) - len(found), np.inf))
        return [
            Figure(f"{name}: depth error, median", np.nanmedian(errors), "mm", most_mm[0]),
            Figure(f"{name}: with no answer as the worst", np.nanmedian(strict), "mm", most_mm[1]),
            Figure(f"{name}: depth error, mean", np.nanmean(errors), "mm"),
            Figure(f"{name}: answered", 100 * len(found) / len(points), "%"),
        ]

    plain = _plain_sgbm(left, right, region, cameras)
    yield from (baseline := score("stereo-ct, untuned SGBM", plain, (None, None)))
    inside = rectify(region, cameras.left, rectified_cameras(cameras).left) > 127
    most_mm = tuple(min(figure.value, _KNOWN_SGBM_MM) for figure in baseline[:2])
    yield from score("stereo-ct", depth_map(left, right, cameras).points_mm[inside], most_mm)


def _surface_depth(triangles: Array, rays: Array) -> Array:
    """The depth at which each ray of unit depth first meets the mesh, or NaN."""
    faces = np.full((_RASTER, _RASTER), -1, np.int32)
    corners = np.rint((triangles[..., :2] / triangles[..., 2:] + 1) * _RASTER / 2).astype(np.int32)
    for face in np.argsort(-triangles[..., 2].mean(1)):
        cv2.fillConvexPoly(faces, corners[face], (int(face),))
    columns, rows = np.rint((rays[:, :2] + 1) * _RASTER / 2).astype(int).clip(0, _RASTER - 1).T
    hit = faces[rows, columns]
    a, b, c = triangles[hit].swapaxes(0, 1)
    normals = np.cross(b - a, c - a)
    return np.where(hit >= 0, (normals * a).sum(1) / (normals * rays).sum(1), np.nan)


def _plain_sgbm(left: Array, right: Array, region: Array, cameras: StereoCalibration) -> Array:
    """The points in `region` by OpenCV alone, with its documented penalties and no filters."""
    one, two = cameras.left, cameras.right
    lenses = one.matrix, one.distortion, two.matrix, two.distortion
    r1, r2, p1, p2, q, *_ = cv2.stereoRectify(
        *lenses, one.size, two.rotation, two.translation_mm[:, None]
    )
    first = cv2.initUndistortRectifyMap(*lenses[:2], r1, p1, one.size, cv2.CV_32FC1)
    second = cv2.initUndistortRectifyMap(*lenses[2:], r2, p2, one.size, cv2.CV_32FC1)
    sixteenths = cv2.StereoSGBM.create(0, 64, 5, 8 * 75, 32 * 75).compute(
        cv2.remap(left, *first, cv2.INTER_LINEAR), cv2.remap(right, *second, cv2.INTER_LINEAR)
    )
    disparity = np.where(sixteenths > 0, sixteenths / 16, np.nan).astype(np.float32)
    return (
        cv2.reprojectImageTo3D(disparity, q)[cv2.remap(region, *first, cv2.INTER_LINEAR) > 127] @ r1
    )
