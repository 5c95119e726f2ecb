"""Point clouds of the three surfaces: inpainting, clustering, distances and directions."""

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from simbench.geometry.vectors import Array


def inpaint(depth: Array) -> Array:
    """Fill a depth map's holes from their surroundings, by Telea's fast marching."""
    holes = np.isnan(depth)
    if holes.all() or not holes.any():
        return depth
    # OpenCV's Telea adds a gradient term of about one level, so depths go in as 16-bit levels.
    low, span = np.nanmin(depth), max(np.nanmax(depth) - np.nanmin(depth), 1e-6)
    levels = np.pad(np.nan_to_num((depth - low) / span * 60_000 + 2000), 2, "edge").astype(
        np.uint16
    )
    filled = cv2.inpaint(levels, np.pad(holes, 2, "edge").astype(np.uint8), 3, cv2.INPAINT_TELEA)
    return np.where(holes, low + (filled[2:-2, 2:-2] - 2000.0) * span / 60_000, depth)


def largest_cluster(points: Array, tolerance_mm: float) -> Array:
    """Euclidean clustering: points within the tolerance of each other are in one cluster."""
    if len(points) == 0:
        return points
    pairs = KDTree(points).query_pairs(tolerance_mm, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(points), len(points)))
    clusters = connected_components(links, directed=False)[1]
    return points[clusters == np.bincount(clusters).argmax()]


def signed_distance_mm(tool: Array, layer: Array, contact_mm: float) -> float:
    """The least distance while the tip is above; 0 at contact; the tip's own, negated, below."""
    distances, nearest = KDTree(layer).query(tool)
    tip = tool[:, 2].argmax()
    below = tool[tip, 2] > layer[nearest[tip], 2]
    if below and distances.argmin() != tip and distances[tip] >= contact_mm:
        return -float(distances[tip])
    return 0.0 if distances.min() < contact_mm else float(distances.min())


def fitted_direction(tool: Array) -> Array:
    direction = np.linalg.svd(tool - tool.mean(0), full_matrices=False)[2][0]
    return direction if direction[2] > 0 else -direction


def meet_layer(tip: Array, direction: Array, layer: Array) -> Array | None:
    """Where the tip's line meets the plane that best fits a cloud, if it is heading for it."""
    offsets = layer - tip
    design = np.column_stack([np.ones(len(layer)), offsets[:, :2]])
    gap, *slope = np.linalg.lstsq(design, offsets[:, 2], rcond=None)[0]
    closing = direction[2] - np.dot(slope, direction[:2])
    return tip + direction * gap / closing if closing > 0.05 else None
