"""Cameras in a tracker's frame, from the tool's tip seen by both cameras and the tracker."""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from simbench.api.errors import InputError
from simbench.api.stereo import Camera, StereoCalibration
from simbench.geometry.camera_matrices import apply, decompose, homogeneous
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array
from simbench.perception.calibration import consensus, rigid

LEAST_SIGHTINGS = 12  # 6 determine a matrix; the rest test it
_HARMLESS_PX = 0.5


class Sightings(NamedTuple):
    tips_mm: Array
    left_px: Array
    right_px: Array

    def errors_px(self, left_px: Array, right_px: Array) -> Array:
        """The RMS, over the two cameras, of the distance from each sighting."""
        misses = np.hstack([left_px - self.left_px, right_px - self.right_px])
        return np.linalg.norm(misses, axis=1) / np.sqrt(2)

    def reprojection_px(self, cameras: StereoCalibration) -> Array:
        return self.errors_px(*(c.project(self.tips_mm) for c in (cameras.left, cameras.right)))

    def triangulation_mm(self, cameras: StereoCalibration) -> Array:
        found = cameras.triangulate(self.left_px, self.right_px)
        return np.linalg.norm(found - self.tips_mm, axis=1)


class TrackerFit(NamedTuple):
    calibration: StereoCalibration  # its sigma_mm is the RMS held-out error of triangulation
    kept: Array
    errors_px: Array


def direct_linear_transform(points: Array, pixels: Array, refine: bool = False) -> Array:
    """The 3 by 4 matrix, from normalised coordinates. `refine` minimises the error in pixels."""
    to_world, to_image = _normaliser(points), _normaliser(pixels)
    world, image = homogeneous(apply(to_world, points)), apply(to_image, pixels)

    def equations(at: Array) -> Array:
        zeros = np.zeros_like(world)
        return np.block([[world, zeros, -at[:, :1] * world], [zeros, world, -at[:, 1:] * world]])

    # The last entry is the depth of the points' centre, which is never 0, so it is fixed at 1.
    entries = consensus.solve_tall(equations(image)[:, :11], image.T.ravel())
    for _ in range(4 if refine else 0):  # Gauss-Newton
        mapped = world @ np.append(entries, 1).reshape(3, 4).T
        at = mapped[:, :2] / mapped[:, 2:]
        jacobian = equations(at)[:, :11] / np.tile(mapped[:, 2:], (2, 1))
        entries = entries + consensus.solve_tall(jacobian, (image - at).T.ravel())
    return np.linalg.inv(to_image) @ np.append(entries, 1).reshape(3, 4) @ to_world


def _normaliser(points: Array) -> Array:
    centre, spread = points.mean(0), np.sqrt(points.var(0).mean()) or 1.0
    matrix = np.diag([*np.full(len(centre), 1 / spread), 1])
    matrix[:-1, -1] = -centre / spread
    return matrix


def fit_cameras(seen: Sightings, size: tuple[int, int]) -> TrackerFit:
    """Both cameras from nothing, as 3 by 4 matrices: so with skew, and without distortion."""
    tips = seen.tips_mm
    consensus.check_spread(tips, LEAST_SIGHTINGS)

    def matrices(rows: Array, refine: bool = False) -> list[Array]:
        return [direct_linear_transform(tips[rows], px[rows], refine) for px in seen[1:]]

    def errors(pair: list[Array]) -> Array:
        return seen.errors_px(apply(pair[0], tips), apply(pair[1], tips))

    def fit(rows: Array) -> StereoCalibration:
        left, right = (_camera(projection, size) for projection in matrices(rows, True))
        return StereoCalibration(left, right)

    start = consensus.best_half(len(tips), 6, matrices, errors)
    kept = consensus.inliers(tips, start, matrices, errors, _HARMLESS_PX)
    consensus.check_spread(tips[kept], LEAST_SIGHTINGS * 3 // 4)
    found = _assessed(seen, kept, fit)
    _check_sides(found, seen)
    return found


def _camera(projection: Array, size: tuple[int, int]) -> Camera:
    if np.linalg.matrix_rank(projection[:, :3]) < 3:
        raise InputError("the sightings determine no camera. Check the order of the columns.")
    matrix, pose = decompose(projection)
    return Camera(size, matrix, np.zeros(5), pose.rotation, pose.translation_mm)


def _check_sides(found: TrackerFit, seen: Sightings) -> None:
    """A mirrored frame fits perfectly, with the tips behind the cameras."""
    left, right = found.calibration.left, found.calibration.right
    if consensus.rms(found.errors_px[found.kept]) > 0.1 * seen.left_px.std(0).max():
        raise InputError(
            "the pixels do not follow the tracker. Check that the columns are x y z, left column "
            "and row, right column and row, and that each row is one moment."
        )
    tips = seen.tips_mm[found.kept]
    if any((c.camera_from_world.point(tips)[:, 2] <= 0).any() for c in (left, right)):
        raise InputError(
            "the tips come out behind a camera. Either an axis of the tracker or of the images "
            "is mirrored, or the sightings show too little perspective: spread them in depth."
        )


def fit_pose(seen: Sightings, cameras: StereoCalibration) -> TrackerFit:
    """Move calibrated cameras, as one body, into the tracker's frame."""
    tips, pair = seen.tips_mm, (cameras.left, cameras.right)
    points = cameras.triangulate(seen.left_px, seen.right_px)
    depths = cameras.left.camera_from_world.point(points)[:, 2]
    if not np.isfinite(points).all() or np.median(depths) <= 0:
        raise InputError("the tips come out behind the cameras. Are left and right swapped?")
    start = rigid.matching_rows(points, tips, ("camera pair", "tracker"))
    rough, centre = rigid.kabsch(points[start], tips[start]), tips[start].mean(0)

    def nudged(step: Array) -> Transform:
        turn = Rotation.from_rotvec(step[:3]).as_matrix()
        return rough @ Transform(turn, centre - turn @ centre + step[3:])

    # Triangulated depth is far noisier than the rest, so the pose is refined in pixels.
    def fit(rows: Array) -> StereoCalibration:
        pixels = np.vstack([seen.left_px[rows], seen.right_px[rows]])

        def misses(step: Array) -> Array:
            moved = nudged(step).point(tips[rows])
            return (np.vstack([camera.project(moved) for camera in pair]) - pixels).ravel()

        world_from_tracker = nudged(least_squares(misses, np.zeros(6), ftol=1e-6).x)
        return StereoCalibration(
            _moved(pair[0], world_from_tracker), _moved(pair[1], world_from_tracker)
        )

    kept = consensus.inliers(tips, start, fit, seen.reprojection_px, _HARMLESS_PX)
    consensus.check_spread(tips[kept], rigid.LEAST_SIGHTINGS - 1)
    return _assessed(seen, kept, fit)


def _moved(camera: Camera, world_from_tracker: Transform) -> Camera:
    pose = camera.camera_from_world @ world_from_tracker
    return dataclasses.replace(camera, rotation=pose.rotation, translation_mm=pose.translation_mm)


def _assessed(seen: Sightings, kept: Array, fit: consensus.Fit[StereoCalibration]) -> TrackerFit:
    sigma_mm = consensus.rms(
        consensus.held_out(seen.tips_mm, kept, fit, seen.triangulation_mm)[kept]
    )
    if not np.isfinite(sigma_mm):
        raise InputError("the two views give no depth. Are they the same camera's?")
    calibration = dataclasses.replace(fit(kept), sigma_mm=sigma_mm)
    return TrackerFit(calibration, kept, seen.reprojection_px(calibration))
