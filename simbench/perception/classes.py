"""Reads networks that score every pixel: the papers' networks, and users' own."""

import numpy as np

from simbench.api.errors import InputError
from simbench.api.oct import BM, ILM, LAYER_TOPS, NEEDLE, RPE, SURFACES
from simbench.geometry.vectors import Array
from simbench.perception.runtime import WRAP_IT, Network

# After the background, class 0. The first pixel of a class down each column is its surface.
CLASS_SURFACES = (NEEDLE, ILM, RPE)


def check_classes(network: Network) -> None:
    if not network.per_pixel or network.outputs != 1 + len(CLASS_SURFACES):
        raise InputError(
            f"{network.path}: must score every pixel for 4 classes: background, needle, ILM, RPE. "
            + WRAP_IT
        )


def first_occurrences(classes: Array) -> Array:
    """The rows (surface, column) of a map of classes; NaN where a class does not occur."""
    rows = np.full((len(SURFACES), classes.shape[1]), np.nan)
    for label, surface in enumerate(CLASS_SURFACES, 1):
        found = classes == label
        rows[surface] = np.where(found.any(0), found.argmax(0), np.nan)
    return rows


def classify(network: Network, image: Array) -> Array:
    return first_occurrences(network.run_any_size(image).argmax(0))


def boundaries_of(layers: Array) -> Array:
    """The rows (surface, column) of a map of the six layers, each taken to be in one piece."""
    rows = np.full((len(SURFACES), layers.shape[1]), np.nan)
    heights = np.array([(layers == label).sum(0) for label in range(1, len(LAYER_TOPS) + 1)])
    edges = (layers > 0).argmax(0) - 0.5 + np.cumsum([0 * heights[0], *heights], axis=0)
    rows[[*LAYER_TOPS, BM]] = np.where(heights.any(0), edges, np.nan)
    return rows
