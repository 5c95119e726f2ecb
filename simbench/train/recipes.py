"""Every network that `simbench train` can make."""

import dataclasses
from functools import partial
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError, unknown_name
from simbench.perception.runtime import WEIGHTS
from simbench.perception.surfaces import COLUMN_MULTIPLE, ROW_MULTIPLE
from simbench.train import losses, scenes, vessel_scenes
from simbench.train.fit import Recipe
from simbench.train.own_data import OwnData
from simbench.train.paper_scenes import LayerBatches, band_batches, mask_batches
from simbench.train.schedules import (
    AdamSchedule,
    BruNetSchedule,
    DistancePaperSchedule,
    MuonSchedule,
)
from simbench.train.surface_net import LAYER_WEIGHTS, NEEDLE_WEIGHTS, SurfaceNet, surface_loss
from simbench.train.unets import BruNet, ResNetUNet, UNet
from simbench.train.vessel_net import VesselNet

_MIXES = {"general": scenes.GENERAL, "needle": scenes.SURGERY, "layers": scenes.CLINIC}
_PAPER_LOSSES = {
    "focal-dice": losses.focal_dice,
    "focal": losses.focal,
    "weighted-ce": losses.weighted_cross_entropy,
}
_FINE_TUNING_STEPS, _FINE_TUNING_RATE = 600, 5e-4


def _pretrained_resnet_unet() -> ResNetUNet:
    model = ResNetUNet(64)
    try:
        model.encoder.load_imagenet()
    except OSError as error:
        raise InputError(
            f"the ImageNet weights could not be fetched from huggingface.co: {error}"
        ) from None
    return model


def _recipes(full: bool) -> dict[str, Recipe]:
    recipes = {
        name: Recipe(
            partial(SurfaceNet, far_sighted=name == "layers"),
            partial(scenes.batches, mix),
            partial(surface_loss, LAYER_WEIGHTS if name == "layers" else NEEDLE_WEIGHTS),
            MuonSchedule,
            3e-3 if name == "general" else 2e-3,
            {"general": 12_000, "needle": 6000, "layers": 20_000}[name],
            (ROW_MULTIPLE, COLUMN_MULTIPLE),
        )
        for name, mix in _MIXES.items()
    }
    recipes["paper-mask"] = Recipe(
        partial(UNet, 4, 1, 8, 3),
        mask_batches,
        losses.mask_entropy,
        MuonSchedule,
        3e-3,
        1500,
        channels=4,
    )
    # A narrow encoder has no ImageNet weights to freeze, so it trains whole, as ours do.
    resnet, schedule = (
        (_pretrained_resnet_unet, DistancePaperSchedule)
        if full
        else (partial(ResNetUNet, 12), MuonSchedule)
    )
    for name, loss in _PAPER_LOSSES.items():
        recipes[f"paper-{name}"] = Recipe(resnet, band_batches, loss, schedule, 3e-3, 1500)
    unet = partial(UNet, 1, 4, 64, 5) if full else partial(UNet, 1, 4, 8, 4)
    recipes["paper-unet"] = Recipe(unet, band_batches, losses.focal_dice, MuonSchedule, 3e-3, 1500)

    layer_models: dict[str, Any] = {
        "bru-net": partial(BruNet, BruNet.PAPER_WIDTHS, 2)
        if full
        else partial(BruNet, (8, 16, 32, 48, 80), 1),
        "layer-unet": partial(UNet, 1, 1, 64, 5) if full else partial(UNet, 1, 1, 8, 5),
    }
    crops, rate, steps = (
        (LayerBatches(8, 512, 512), 1e-3, 160 * 196)
        if full
        else (LayerBatches(4, 224, 128), 6e-3, 2400)
    )
    for name, model in layer_models.items():
        recipes[name] = Recipe(model, crops, losses.layer_mse, BruNetSchedule, rate, steps)
    return recipes | _vessel_recipes(full)


def _vessel_recipes(full: bool) -> dict[str, Recipe]:
    ours = partial(vessel_scenes.batches, 256, (6, 160, 192), None)
    recipes = {
        "vessels": Recipe(
            VesselNet, ours, losses.shares_entropy, MuonSchedule, 3e-3, 12_000, (16, 16), 3
        )
    }
    # The paper's images are 800 columns wide; the narrow networks see the same size as ours.
    sizes = (800, (10, 576, 800)) if full else (256, (6, 160, 192))
    papers = partial(vessel_scenes.batches, *sizes, vessel_scenes.papers_augmentation)
    for levels in (4, 5, 6):
        recipes[f"vessel-unet-{levels}"] = Recipe(
            partial(UNet, 3, 2, 64 if full else 8, levels, 2048 if full else 64, True),
            papers,
            losses.seen_vessel_entropy,
            AdamSchedule if full else MuonSchedule,
            1e-3 if full else 3e-3,
            18_000 if full else 6000 if levels == 4 else 2000,
            channels=3,
        )
    return recipes


def recipe_for(
    network: str,
    full_size: bool,
    start: Path | None,
    data: Path | None,
    spacing_um: tuple[float, float] | None,
) -> Recipe:
    recipes = _recipes(full_size)
    if network not in recipes:
        raise unknown_name("network", network, [*recipes, "shadows"])
    if full_size and network in (*_MIXES, "paper-mask", "vessels"):
        raise InputError(f"{network} has one size only; --full-size is for the papers' networks.")
    recipe = dataclasses.replace(recipes[network], start=start)
    if start is None and network in ("needle", "layers"):
        # From nothing, it also needs the steps that its usual start has had.
        recipe = dataclasses.replace(recipe, steps=recipe.steps + recipes["general"].steps)
    if data is None:
        return recipe
    if network not in ("needle", "layers"):
        raise InputError("--data fine-tunes the needle or the layers network.")
    return dataclasses.replace(
        recipe,
        batches=OwnData(data, spacing_um, _MIXES[network]),
        start=start or WEIGHTS / f"{network}.onnx",
        rate=_FINE_TUNING_RATE,
        steps=_FINE_TUNING_STEPS,
    )
