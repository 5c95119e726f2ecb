"""Finds the images in a folder, in the order that people number them."""

import re
from pathlib import Path

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")


def natural_order(path: Path) -> list[str | int]:
    return [
        int(part) if index % 2 else part
        for index, part in enumerate(re.split(r"(\d+)", path.as_posix().lower()))
    ]


def images_under(folder: Path) -> list[Path]:
    """With those of its subfolders, and none that is hidden."""
    images = (path for path in folder.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    shown = (p for p in images if not any(part[0] == "." for part in p.relative_to(folder).parts))
    return sorted(shown, key=natural_order)
