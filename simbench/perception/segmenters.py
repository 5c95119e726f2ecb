"""The bundled segmenters: ours, the papers', and any ONNX file of a known form."""

from pathlib import Path
from typing import Any

import numpy as np

from simbench.api.algorithms import Segmenter
from simbench.api.errors import InputError
from simbench.api.oct import LAYER_TOPS
from simbench.geometry.vectors import Array
from simbench.perception.classes import boundaries_of, check_classes, classify
from simbench.perception.runtime import Device, load_network
from simbench.perception.segment import resample, segment_surfaces
from simbench.perception.surfaces import AXIAL_MM, gives_cells


class FastSegmenter(Segmenter):
    """All eight boundaries and the needle, to a fraction of a pixel."""

    class Settings(Segmenter.Settings):
        weights: Path | None = None
        device: Device = "cpu"

    shipped, thread_safe = "layers", True

    def __init__(self, briefing: Any = None, settings: Any = None) -> None:
        super().__init__(briefing, settings)
        self._network = network = load_network(
            self.shipped, self.settings.weights, self.settings.device
        )
        # A user's mask or map of classes has one channel too, and is not six layers.
        is_ours = network.takes_levels or isinstance(self, BruNet | LayerUNet)
        self._regresses = is_ours and network.per_pixel and network.outputs == 1
        if not (self._regresses or gives_cells(network)):
            check_classes(network)
        if network.inputs not in (1, 3):
            raise InputError(f"{network.path}: must take 1 or 3 channels, not {network.inputs}.")

    def segment(self, image: Array, spacing_um: tuple[float, float] | None) -> Array:
        if gives_cells(self._network):
            return segment_surfaces(self._network, image, spacing_um)
        if self._regresses:
            return boundaries_of(self.layers(image, spacing_um)[1])
        return classify(self._network, image)

    def layers(self, image: Array, spacing_um: tuple[float, float] | None) -> tuple[Array, Array]:
        if not self._regresses:
            return super().layers(image, spacing_um)
        # As in the BRU-net paper: rounded to whole classes, with no other clean-up.
        layers = (
            np.rint(self._network.run_any_size(image)[0]).clip(0, len(LAYER_TOPS)).astype(np.uint8)
        )
        return boundaries_of(layers), layers


class NeedleSegmenter(FastSegmenter):
    """The smaller network that the closed loop uses."""

    shipped = "needle"


class BruNet(FastSegmenter):
    """The BRU-net paper's six layers, with a narrow BRU-net."""

    shipped = "bru-net"


class LayerUNet(FastSegmenter):
    """The BRU-net paper's baseline: a narrow plain U-Net."""

    shipped = "layer-unet"


class DistancePaperSegmenter(FastSegmenter):
    """The distance paper's needle, ILM and RPE, with a narrow ResNet18 U-Net."""

    shipped = "paper-focal-dice"

    def segment(self, image: Array, spacing_um: tuple[float, float] | None) -> Array:
        zoom = 0.5 if spacing_um is None else min(spacing_um[0] / 1000 / AXIAL_MM, 4)
        rows = max(round(len(image) * zoom), 1)
        found = super().segment(resample(image, rows, image.shape[1]), None)
        return (found + 0.5) * len(image) / rows - 0.5
