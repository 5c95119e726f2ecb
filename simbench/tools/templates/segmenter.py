"""A segmenter to start from, for a network that `--perception FILE.onnx` does not take as it is.

Here it has Keras's layout, 256 by 256 pixels, and classes in an order of its own.
"""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

from simbench import SURFACES, Segmenter

SIDE, CLASSES = 256, {"ilm": 1, "rpe": 2}


class MySegmenter(Segmenter):
    class Settings(Segmenter.Settings):
        weights: Path

    thread_safe = True

    def __init__(self, briefing: Any = None, settings: Any = None) -> None:
        super().__init__(briefing, settings)
        self.network = onnxruntime.InferenceSession(
            self.settings.weights, providers=["CPUExecutionProvider"]
        )

    def segment(self, image: np.ndarray, spacing_um: tuple[float, float] | None) -> np.ndarray:
        """The row of each surface in each column of a uint8 image; NaN where it is not seen."""
        small = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        batch = small[None, :, :, None].astype(np.float32) / 255
        scores = self.network.run(None, {self.network.get_inputs()[0].name: batch})[0][0]
        classes = cv2.resize(scores, image.shape[::-1]).argmax(-1)
        rows = np.full((len(SURFACES), image.shape[1]), np.nan)
        for surface, label in CLASSES.items():
            found = classes == label
            rows[SURFACES.index(surface)] = np.where(found.any(0), found.argmax(0), np.nan)
        return rows
