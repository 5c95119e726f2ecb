"""Tells the formats of a stereo calibration apart by their content."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from simbench.api.errors import InputError
from simbench.api.stereo import StereoCalibration
from simbench.formats.calibrations.opencv import from_opencv
from simbench.formats.calibrations.parts import Fields, Size
from simbench.formats.calibrations.plain import from_matrices, from_open_cas
from simbench.formats.calibrations.ros import from_ros
from simbench.formats.tables import read_numbers, read_text

MOST_MEGABYTES = 1
_YAML_KEY = re.compile(r"^[^#\n]*\b(M1|M2|R|T|data|camera_matrix|image_width)['\"]? *:", re.M)


class _Loader(yaml.BaseLoader):
    """Ignores OpenCV's tags and leaves numbers as text, since YAML 1.1 misreads 1e-5."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.MarkedYAMLError(problem="a key is repeated", problem_mark=node.start_mark)
        return mapping


def read_calibration(
    *paths: str | Path, unit: str | None = None, size: Size | None = None
) -> StereoCalibration:
    """Read OpenCV YAML, a ROS camera_info pair, 3 by 4 matrices or Open-CAS's Calibration.txt.

    `unit` (um, mm, cm or m) and `size` (columns, rows) are needed where the files lack them,
    and must agree where they do not. Of a file for each camera, the left comes first.
    """
    if len(paths) not in (1, 2):
        raise InputError(f"a stereo calibration is one file or two, got {len(paths)}.")
    texts = [read_text(path, MOST_MEGABYTES) for path in paths]
    size = (size[0], size[1]) if size else None
    open_cas = len(paths) == 1 and texts[0].split()[:1] == ["RAT"]
    documents, tables = [], []
    for path, text in zip(paths, texts, strict=True):
        if text.lstrip().startswith("<"):
            raise InputError(f"{path}: XML is not read. Have OpenCV save it as .yml.")
        if _YAML_KEY.search(text):
            documents += _documents(path, text)
        elif not open_cas:
            tables.append(read_numbers(path, 4))
    try:
        if open_cas:
            return from_open_cas(texts[0], unit, size)
        if documents and tables:
            raise InputError("the two files are in different formats.")
        if tables:
            return from_matrices(np.vstack(tables), unit, size)
        if any("projection_matrix" in fields for fields in documents):
            return from_ros(documents, unit, size)
        return from_opencv(documents, unit, size)
    except InputError as error:
        raise InputError(f"{' and '.join(map(str, paths))}: {error}") from None


def _documents(path: str | Path, text: str) -> list[Fields]:
    # OpenCV's "%YAML:1.0" is not YAML, and older versions put no "---" after it.
    try:
        loaded = list(yaml.load_all(re.sub(r"(?m)^%YAML.*", "", text), _Loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(f"{path}: not valid YAML, from line {line}: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path}: not valid YAML.") from None
    documents: list[Fields] = [fields for fields in loaded if isinstance(fields, dict)]
    if not documents:
        raise InputError(f"{path}: holds no named matrices.")
    return documents
