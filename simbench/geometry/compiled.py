"""Compiles kernels with Numba and keeps them on disk."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Fast maths without the no-NaN promise: NaN means "not seen" throughout the project.
_FAST_MATHS = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: Function) -> Function:
    """Compile `function`. It releases the GIL, and cannot allocate: pass it its buffers."""
    # Numba's cache misses edits to kernels called from other files, so name them in its key.
    stamp = zlib.crc32(
        Path(function.__code__.co_filename).read_bytes() + Path(__file__).read_bytes()
    )
    for value in list(function.__globals__.values()):
        if numba.extending.is_jitted(value) and value.__module__ != function.__module__:
            stamp = zlib.crc32(value.py_func.__qualname__.encode(), stamp)
    function.__qualname__ += f"_{stamp:08x}"
    # A call copies each named tuple field by field, which costs more than most kernels do.
    compile_lazily = numba.njit(
        cache=True,
        nogil=True,
        error_model="numpy",
        fastmath=_FAST_MATHS,
        _nrt=False,
        forceinline=True,
    )
    return cast(Function, compile_lazily(function))
