"""Frames that must not be believed: one that a newer has overtaken, or a frozen picture."""

import zlib

import numpy as np

from simbench.geometry.vectors import Array


class Freshness:
    def __init__(self) -> None:
        self._capture_ns: int | None = None
        self._checksum, self._objection = 0, ""

    def objection(self, capture_ns: int, image: Array) -> str:
        """Why this frame is no news, or nothing. Noise makes every real picture differ."""
        if self._capture_ns is not None and capture_ns <= self._capture_ns:
            return "a newer frame came first" if capture_ns < self._capture_ns else self._objection
        checksum = zlib.crc32(np.ascontiguousarray(image[:: max(len(image) // 16, 1)]).data)
        frozen = self._capture_ns is not None and checksum == self._checksum
        self._capture_ns, self._checksum = capture_ns, checksum
        self._objection = "the picture is frozen" if frozen else ""
        return self._objection
