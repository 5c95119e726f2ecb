"""Picture files, and small copies of images."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from simbench.api.errors import InputError
from simbench.geometry.vectors import Array

MOST_PIXELS = 64_000_000


@contextlib.contextmanager
def open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    # Given a name, Pillow maps a plain TIFF into memory, and scrambles one that is stored turned.
    try:
        with path.open("rb") as file, Image.open(file) as image:
            yield image
    except UnidentifiedImageError:
        raise InputError(f"{path}: damaged, or not an image.") from None


def read_picture(path: Path) -> Array:
    """uint8 (row, column, RGB), the way up that a viewer shows it."""
    try:
        with open_image(path) as image:
            if image.width * image.height > MOST_PIXELS:
                raise InputError(f"{path}: a picture may have {MOST_PIXELS:,} pixels at most.")
            if image.mode.startswith(("I", "F")):
                raise InputError(f"{path}: save it with 8 bits a channel.")
            upright = ImageOps.exif_transpose(image)
            assert upright is not None
            return np.asarray(upright.convert("RGB"))
    except FileNotFoundError:
        raise InputError(f"{path}: no such picture.") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: not a readable picture: {error}") from None


def jpeg_of(image: Array, size: tuple[int, int]) -> bytes:
    """A small copy of a grey or RGB image."""
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    stored = small if small.ndim == 2 else cv2.cvtColor(small, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, 60])[1].tobytes()
