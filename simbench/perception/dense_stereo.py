"""A point for each pixel of a calibrated stereo pair."""

import dataclasses
from typing import NamedTuple

import cv2
import numpy as np

from simbench.api.errors import InputError
from simbench.api.stereo import Camera, StereoCalibration
from simbench.geometry.camera_matrices import apply, homogeneous
from simbench.geometry.vectors import Array

LEAST_MATCHES = 20
_BLOCK, _BLACK = 5, 20


class DepthMap(NamedTuple):
    """Arrays are (row, column) of the rectified left image, and NaN where there is no answer."""

    points_mm: Array  # in the calibration's frame
    depth_mm: Array  # along the left camera's axis


def rectified_cameras(cameras: StereoCalibration) -> StereoCalibration:
    """Ideal cameras in the same places, whose rows correspond.

    Each keeps its own principal column, so that cameras that converge keep their view centred.
    """
    pair, size = (cameras.left, cameras.right), cameras.left.size
    looks = [camera.rays((np.array([camera.size]) - 1) / 2)[0] for camera in pair]
    across = cameras.right.centre_mm - cameras.left.centre_mm
    down = np.cross(looks[0] + looks[1], across)
    if np.linalg.norm(down) <= np.linalg.norm(across):
        raise InputError("one camera is in front of the other, so the pair cannot be rectified.")
    axes = np.array([across, down, np.cross(across, down)])
    rotation = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    focal = np.mean([np.diag(camera.matrix)[:2] for camera in pair])
    centres = (np.array(size) - 1) / 2 - focal * np.array(
        [(rotation @ look)[:2] / (rotation @ look)[2] for look in looks]
    )
    left, right = (
        Camera(
            size,
            np.array([[focal, 0, column], [0, focal, centres[:, 1].mean()], [0, 0, 1]]),
            np.zeros(5),
            rotation,
            -rotation @ camera.centre_mm,
        )
        for camera, column in zip(pair, centres[:, 0], strict=True)
    )
    return StereoCalibration(left, right, cameras.frame, cameras.sigma_mm)


def rectify(image: Array, camera: Camera, ideal: Camera) -> Array:
    """`image`, as `ideal` would have seen it."""
    turn = ideal.rotation @ camera.rotation.T
    # OpenCV ignores skew, so it only distorts, and the camera's matrix is applied after.
    maps = cv2.initUndistortRectifyMap(
        np.eye(3), camera.distortion, turn, ideal.matrix, ideal.size, cv2.CV_32FC1
    )
    pixels = np.dstack(maps) @ camera.matrix[:2, :2].T + camera.matrix[:2, 2]
    return cv2.remap(image, pixels.astype(np.float32), None, cv2.INTER_LINEAR)


def match_features(left: Array, right: Array, cameras: StereoCalibration) -> tuple[Array, Array]:
    """Matched pixels in the rectified views. The calibration has no say in which are kept."""
    sift = cv2.SIFT.create(3000, contrastThreshold=0.01)
    (left_points, left_codes), (right_points, right_codes) = (
        sift.detectAndCompute(image, None) for image in (left, right)
    )
    none = np.empty((0, 2)), np.empty((0, 2))
    if min(len(left_points), len(right_points)) < LEAST_MATCHES:
        return none
    matches = np.unique(
        [
            (*left_points[best.queryIdx].pt, *right_points[best.trainIdx].pt)
            for best, second in cv2.BFMatcher().knnMatch(left_codes, right_codes, k=2)
            if best.distance < 0.7 * second.distance
        ],
        axis=0,
    )
    if len(matches) < LEAST_MATCHES:
        return none
    consistent = cv2.findFundamentalMat(matches[:, :2], matches[:, 2:], cv2.FM_RANSAC, 3.0, 0.999)
    if consistent[0] is None:
        return none
    matches, ideal = matches[consistent[1].ravel() > 0], rectified_cameras(cameras)
    return (
        ideal.left.project(cameras.left.centre_mm + cameras.left.rays(matches[:, :2])),
        ideal.right.project(cameras.right.centre_mm + cameras.right.rays(matches[:, 2:])),
    )


def depth_map(
    left: Array,
    right: Array,
    cameras: StereoCalibration,
    matches: tuple[Array, Array] | None = None,
) -> DepthMap:
    """Semi-global matching of uint8 images, over the disparities that `match_features` finds."""
    left_px, right_px = matches or match_features(left, right, cameras)
    if len(left_px) < LEAST_MATCHES:
        raise InputError("the two images have too little texture in common to give depth.")
    ideal = rectified_cameras(cameras)
    low, high = np.percentile(left_px[:, 0] - right_px[:, 0], [2, 98])
    margin = 8 + (high - low) / 2
    first, count = int(low - margin), 16 * int(np.ceil((high - low + 2 * margin) / 16))
    # Matching searches one row only, so what is left of the offset between rows is taken out.
    levelled = ideal.right.matrix.copy()
    levelled[1, 2] += np.median(left_px[:, 1] - right_px[:, 1])
    views = [
        rectify(left, cameras.left, ideal.left),
        rectify(right, cameras.right, dataclasses.replace(ideal.right, matrix=levelled)),
    ]
    disparity = _disparity(views, first, min(count, 512))

    rows, columns = np.indices(disparity.shape).reshape(2, -1)
    rays = homogeneous(apply(np.linalg.inv(ideal.left.matrix), np.column_stack([columns, rows])))
    parallax = disparity.ravel() + ideal.right.matrix[0, 2] - ideal.left.matrix[0, 2]
    baseline_mm = np.linalg.norm(ideal.right.centre_mm - ideal.left.centre_mm)
    along = ideal.left.matrix[0, 0] * baseline_mm / np.where(parallax > 0, parallax, np.nan)
    points = ideal.left.camera_from_world.inverse().point(rays * along[:, None])
    points = points.reshape(*disparity.shape, 3)
    # The black around a round field, or around a rectified image, matches itself anywhere.
    points[cv2.blur(np.atleast_3d(views[0]).max(2), (_BLOCK, _BLOCK)) < _BLACK] = np.nan
    return DepthMap(points, cameras.left.camera_from_world.point(points)[..., 2])


def _disparity(views: list[Array], first: int, count: int) -> Array:
    """With the penalties and the filters that OpenCV's documentation recommends."""
    weight = np.atleast_3d(views[0]).shape[2] * _BLOCK**2
    matcher = cv2.StereoSGBM.create(
        first, count, _BLOCK, 8 * weight, 32 * weight, 1, 63, 10, 100, 2, cv2.STEREO_SGBM_MODE_HH4
    )
    # OpenCV answers no column whose whole search does not fit, so the images are widened.
    before, after = max(first + count, 0), max(-first, 0)
    left, right = (cv2.copyMakeBorder(v, 0, 0, before, after, cv2.BORDER_CONSTANT) for v in views)
    width = views[0].shape[1]
    disparity = matcher.compute(left, right)[:, before : before + width] / 16  # from sixteenths
    partner = np.arange(width) - disparity
    inside = (disparity > first) & (disparity < first + count - 1)
    return np.where(inside & (partner >= 0) & (partner < width), disparity, np.nan)
