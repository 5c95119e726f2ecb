"""IMAGE. The wire places an image by its centre; we place it by its first voxel."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from simbench.formats.igtl.message import Message, Part, check_finite
from simbench.formats.wire import WireError
from simbench.geometry.vectors import Array

Index = tuple[int, int, int]

_HEADER = struct.Struct(">H4B3H12f6H")
_SCALARS = {2: "i1", 3: "u1", 4: "i2", 5: "u2", 6: "i4", 7: "u4", 10: "f4", 11: "f8"}
_SCALAR_CODES = {name: code for code, name in _SCALARS.items()}
_BYTE_ORDERS = {1: ">", 2: "<"}
_FRAMES = {1: "RAS", 2: "LPS"}
_FRAME_CODES = {name: code for code, name in _FRAMES.items()}


def _check(
    steps_mm: Array, whole: Sequence[int], start: Sequence[int], size: Sequence[int]
) -> None:
    for step, total, first, count in zip(steps_mm.tolist(), whole, start, size, strict=True):
        if not 0 <= first < first + count <= total:
            raise WireError("the pixels are empty, or do not lie inside the whole image.")
        if total > 1 and not any(step):
            raise WireError("the image's spacing is zero.")


def _half_diagonal_mm(steps_mm: Array, whole: Sequence[int]) -> Array:
    return (np.array(whole) - 1) / 2 @ steps_mm


@dataclass(frozen=True, eq=False)
class ImageMessage(Message):
    """Every triple is in the order of the pixels' axes, which is the protocol's k, j, i.

    `pixels[index]` lies at `origin_mm + (start + index) @ steps_mm`.
    """

    TYPE = b"IMAGE"

    pixels: Array  # (slice, row, column), then components if several; (row, column) can be sent
    steps_mm: Array  # 3x3: a row for one step along each axis
    origin_mm: Array = field(default_factory=lambda: np.zeros(3))  # the first voxel's centre
    frame: Literal["RAS", "LPS"] = "RAS"
    start: Index = (0, 0, 0)  # where a sub-volume lies in the whole
    whole_shape: Index | None = None  # None unless this is a sub-volume

    @property
    def spacing_mm(self) -> Array:
        return np.linalg.norm(self.steps_mm, axis=1)

    @property
    def centre_mm(self) -> Array:
        """Of the whole image."""
        whole = self.whole_shape or self._voxels.shape[:3]
        return self.origin_mm + _half_diagonal_mm(self.steps_mm, whole)

    @property
    def _voxels(self) -> Array:
        return self.pixels[None] if self.pixels.ndim == 2 else self.pixels

    def pack(self) -> list[Part]:
        voxels = np.ascontiguousarray(self._voxels)
        order, scalar = voxels.dtype.str[0], voxels.dtype.str[1:]
        if scalar not in _SCALAR_CODES or voxels.ndim not in (3, 4) or not voxels.size:
            raise WireError(f"cannot send {voxels.dtype} pixels of shape {self.pixels.shape}.")
        if self.frame not in _FRAME_CODES or self.steps_mm.shape != (3, 3):
            raise WireError("an image needs the frame RAS or LPS, and 3x3 steps.")
        size = voxels.shape[:3]
        whole = self.whole_shape or size
        check_finite((*self.steps_mm.flat, *self.origin_mm))
        _check(self.steps_mm, whole, self.start, size)
        header = _HEADER.pack(
            *(1, math.prod(voxels.shape[3:]), _SCALAR_CODES[scalar], 1 if order == ">" else 2),
            *(_FRAME_CODES[self.frame], *whole[::-1], *self.steps_mm[::-1].flat, *self.centre_mm),
            *(*self.start[::-1], *size[::-1]),
        )
        return [header, voxels.reshape(-1).view(np.uint8).data]

    @staticmethod
    def unpack(content: memoryview) -> tuple[Any, ...]:
        version, components, scalar, order, frame, *rest = _HEADER.unpack_from(content)
        if version != 1 or scalar not in _SCALARS or order not in _BYTE_ORDERS:
            raise WireError("unknown image version, scalar type or byte order.")
        if frame not in _FRAMES or not components:
            raise WireError("unknown image frame, or no components.")
        whole, start, size = (tuple(reversed(rest[at : at + 3])) for at in (0, 15, 18))
        check_finite(rest[3:15])
        steps_mm = np.array((rest[9:12], rest[6:9], rest[3:6]))
        _check(steps_mm, whole, start, size)
        dtype, data = np.dtype(_BYTE_ORDERS[order] + _SCALARS[scalar]), content[_HEADER.size :]
        if len(data) != math.prod(size) * components * dtype.itemsize:
            raise WireError("the image's size is not its message's.")
        pixels = np.frombuffer(data, dtype).reshape((*size, components) if components > 1 else size)
        if content.readonly or not pixels.flags.aligned:
            pixels = pixels.copy()
        if not dtype.isnative:
            pixels = pixels.byteswap(inplace=True).view(dtype.newbyteorder("="))
        pixels.flags.writeable = False
        origin_mm = np.array(rest[12:15]) - _half_diagonal_mm(steps_mm, whole)
        return pixels, steps_mm, origin_mm, _FRAMES[frame], start, None if whole == size else whole
