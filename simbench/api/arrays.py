"""Array fields of messages: checked when made, and exact through JSON."""

import base64
import math
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, PlainSerializer, PlainValidator

from simbench.geometry.vectors import Array

MESSAGE = ConfigDict(extra="forbid", ser_json_inf_nan="constants", allow_inf_nan=False)


def _own_copy(value: Any, dtype: type) -> Array:
    """A view would leak its parent, and a writable array could change after it is recorded."""
    array: Array = np.array(value, dtype=dtype, order="C")  # as it comes back from a record
    array.flags.writeable = False
    return array


def _vector(value: Any) -> Array:
    array = _own_copy(value, float)
    if array.shape != (3,) or not math.isfinite(sum(array.tolist())):
        raise ValueError("must be three finite numbers")
    return array


_AS_LIST = PlainSerializer(np.ndarray.tolist)
Vector = Annotated[Array, PlainValidator(_vector), _AS_LIST]
Floats = Annotated[Array, PlainValidator(lambda value: _own_copy(value, float)), _AS_LIST]
Times = Annotated[Array, PlainValidator(lambda value: _own_copy(value, np.int64)), _AS_LIST]


def _unpack(value: Any) -> Array:
    if isinstance(value, dict):
        value = np.frombuffer(base64.b64decode(value["float32"]), "<f4").reshape(value["shape"])
    array = _own_copy(value, np.float32)
    if not np.isfinite(array).all():
        raise ValueError("must be finite")
    return array


def _pack(array: Array) -> dict[str, Any]:
    return {
        "shape": array.shape,
        "float32": base64.b64encode(array.astype("<f4").tobytes()).decode(),
    }


# Thousands of numbers, which as text would be most of a record.
Bulk = Annotated[Array, PlainValidator(_unpack), PlainSerializer(_pack)]
