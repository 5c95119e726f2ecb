"""ONNX networks on a CPU or a GPU."""

import contextlib
import functools
import io
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from simbench.api.errors import InputError, unknown_name
from simbench.geometry.vectors import Array

WEIGHTS = Path(__file__).parent / "weights"
WRAP_IT = "For a network of another form, start from `simbench new segmenter`."
Device = Literal["cpu", "cuda", "tensorrt"]
_PROVIDERS = {
    "cpu": ["CPUExecutionProvider"],
    "cuda": ["CUDAExecutionProvider"],
    "tensorrt": ["TensorrtExecutionProvider", "CUDAExecutionProvider"],
}


class Network:
    """One image in, one array of scores out, on the calling thread, so that results repeat.

    An input named `grey` gets levels of 0 to 255, and any other gets 0 to 1.
    """

    def __init__(self, path: Path, device: str) -> None:
        self.path, self._session = path, _open_session(path, device)
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type != "tensor(float)":
            raise InputError(f"{path}: must take one float32 input (batch, channel, row, column).")
        self._name, (_, channels, *size) = inputs[0].name, inputs[0].shape
        self.takes_levels = self._name == "grey"  # as all that `train` writes do
        self.inputs = channels if isinstance(channels, int) else 1
        self.fixed_size = (size[0], size[1]) if all(isinstance(n, int) for n in size) else None
        if size[-1] in (1, 3):
            raise InputError(f"{path}: takes {inputs[0].shape}, with its channels last. {WRAP_IT}")
        try:
            probe = self.run(np.zeros(self.fixed_size or (128, 128), np.uint8))
        except Exception as error:
            cause = " ".join(str(error).split())
            raise InputError(
                f"{path}: takes {inputs[0].shape}, and fails: {cause} {WRAP_IT}"
            ) from None
        if probe.ndim != 3:
            raise InputError(f"{path}: must give (batch, class, row, column).")
        self.outputs = len(probe)
        self.per_pixel = probe.shape[1:] == (self.fixed_size or (128, 128))

    def run(self, image: Array) -> Array:
        """Scores for a uint8 image, or for a stack of channels, of a size that it takes."""
        batch = np.broadcast_to(image, (1, self.inputs, *image.shape[-2:])).astype(np.float32)
        scaled = batch if self.takes_levels else batch / 255
        return self._session.run(None, {self._name: scaled})[0][0]

    def run_any_size(self, image: Array, multiple: int = 32) -> Array:
        """Per-pixel scores, by resizing to its fixed size or padding to a multiple."""
        rows, columns = image.shape[-2:]
        if self.fixed_size:
            scores = self.run(
                cv2.resize(image, self.fixed_size[::-1], interpolation=cv2.INTER_AREA)
            )
            return np.stack([cv2.resize(plane, (columns, rows)) for plane in scores])
        padding = [(0, 0)] * (image.ndim - 2) + [(0, -rows % multiple), (0, -columns % multiple)]
        return self.run(np.pad(image, padding, "reflect"))[:, :rows, :columns]


def load_network(shipped: str, own: str | Path | None = None, device: str = "cpu") -> Network:
    """The user's `own` file if there is one, or else the shipped network of that name."""
    path = Path(own) if own else WEIGHTS / f"{shipped}.onnx"
    if not path.is_file():
        raise InputError(f"{path}: no such network file.")
    return _cached(path.resolve(), path.stat().st_mtime_ns, device)


@functools.lru_cache(maxsize=16)
def _cached(path: Path, modified_ns: int, device: str) -> Network:
    return Network(path, device)


def _open_session(path: Path, device: str) -> Any:
    import onnxruntime

    if device not in _PROVIDERS:
        raise unknown_name("device", device, _PROVIDERS)
    wanted = _PROVIDERS[device]
    no_device = InputError(
        f"device {device} is not available: ONNX Runtime cannot start its {wanted[0]}. "
        "It needs an NVIDIA GPU with its driver and libraries."
    )
    if wanted[0] not in onnxruntime.get_available_providers():
        raise no_device
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    onnxruntime.set_default_logger_severity(4)
    try:
        # It reports a missing GPU on standard output, then carries on with the CPU.
        with contextlib.redirect_stdout(io.StringIO()):
            session = onnxruntime.InferenceSession(path, options, wanted)
    except Exception as error:
        raise InputError(f"{path}: not a usable ONNX file: {error}") from None
    if session.get_providers()[0] != wanted[0]:
        raise no_device
    session.disable_fallback()
    return session
