"""ONNX files that turn a stack of en-face maps into one map."""

from pathlib import Path

from simbench.api.errors import InputError
from simbench.perception.runtime import Network, load_network


def load_map_network(shipped: str, own: Path | None, device: str, channels: int) -> Network:
    network = load_network(shipped, own, device)
    if (network.inputs, network.outputs, network.per_pixel) != (channels, 1, True):
        raise InputError(
            f"{network.path}: must turn {channels} maps into one, as {shipped}.onnx from "
            "`simbench train shadows` does."
        )
    return network
