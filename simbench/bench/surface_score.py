"""Scores segmentations: by surface, as the distance paper does, and by layer, as BRU-net's does."""

import cv2
import numpy as np
import scipy

from simbench.api.oct import BM, LAYER_NAMES, LAYER_TOPS, SURFACES, layer_map
from simbench.geometry.vectors import Array

GROSS_UM = 40.0


class SurfaceScore:
    """Running sums over every labelled column."""

    def __init__(self) -> None:
        names = ("known", "agreed", "labelled", "answered", "px", "px2", "um", "gross", "spaced")
        self._sums = {name: np.zeros(len(SURFACES)) for name in names}

    def add(self, found: Array, truth: Array, known: Array, axial_um: float | None) -> None:
        error = np.where(known, abs(found - truth), np.nan)
        terms = {
            "known": known,
            "agreed": known & (np.isnan(found) == np.isnan(truth)),
            "labelled": known & np.isfinite(truth),
            "answered": np.isfinite(error),
            "px": error,
            "px2": error**2,
        }
        if axial_um is not None:
            terms |= {
                "um": error * axial_um,
                "gross": error * axial_um > GROSS_UM,
                "spaced": np.isfinite(error),
            }
        for name, values in terms.items():
            self._sums[name] += np.nansum(values, axis=1)

    def figures(self) -> dict[str, dict[str, float | None]]:
        """For each surface that the labels speak of. Errors are over the answered columns."""
        sums = self._sums
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = sums["px"] / sums["answered"]
            table = {
                "accuracy": sums["agreed"] / sums["known"],
                "answered": sums["answered"] / sums["labelled"],
                "l1_px": mean,
                "sd_px": np.sqrt(np.maximum(sums["px2"] / sums["answered"] - mean**2, 0)),
                "l1_um": sums["um"] / sums["spaced"],
                "over_40_um": sums["gross"] / sums["spaced"],
            }
        return {
            surface: {name: float(v[k]) if np.isfinite(v[k]) else None for name, v in table.items()}
            for k, surface in enumerate(SURFACES)
            if sums["known"][k]
        }


def layer_scores(found: Array, truth_rows: Array, spacing_um: tuple[float, float]) -> Array:
    """Dice and Chamfer distance (2, layer) of a layer map, over the fully labelled columns.

    Chamfer is the mean distance from each outline to the other, both ways. A layer that is
    missed altogether is charged the image's height; one that is not in the truth is NaN.
    """
    labelled = np.isfinite(truth_rows[[*LAYER_TOPS, BM]]).all(0)
    truth, scores = layer_map(truth_rows, len(found)), np.full((2, len(LAYER_NAMES)), np.nan)
    used = np.flatnonzero(((found > 0) | (truth > 0)).any(1))
    band = slice(max(used[0] - 1, 0), used[-1] + 2) if len(used) else slice(0, 1)
    for layer in range(len(LAYER_NAMES)):
        ours, theirs = ((each[band] == layer + 1) & labelled for each in (found, truth))
        if not theirs.any():
            continue
        scores[:, layer] = (
            2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()),
            len(found) * spacing_um[0],
        )
        if ours.any():
            a, b = _outline(ours), _outline(theirs)
            scores[1, layer] = np.mean(
                [
                    scipy.ndimage.distance_transform_edt(~x, spacing_um)[y].mean()
                    for x, y in ((a, b), (b, a))
                ]
            )
    return scores


def _outline(region: Array) -> Array:
    """Its upper and lower edges."""
    inner = cv2.erode(region.astype(np.uint8), np.ones((3, 1), np.uint8), borderValue=(0,))
    return region & (inner == 0)
