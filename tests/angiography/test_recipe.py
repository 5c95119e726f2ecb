import itertools

import numpy as np
import torch

from simbench.formats.toml import merge, nest
from simbench.perception.angiography import fast
from simbench.perception.runtime import WEIGHTS, load_network
from simbench.train.angiography import batches, clinic, networks, recipe
from simbench.train.onnx_files import load_weights


def test_the_recipe_feeds_and_matches_the_shipped_networks(tmp_path, monkeypatch):
    trees = merge(clinic.usual_trees(0), nest({"rig.octa.ascans": 128, "rig.octa.samples": 320}))
    eye = clinic.visit(1, 5, trees, tmp_path)
    monkeypatch.setattr(clinic, "project", None)  # a second visit must find its scans on disk
    assert np.array_equal(
        clinic.visit(1, 5, trees, tmp_path).shaded[0].view.vessels, eye.shaded[0].view.vessels
    )

    rng, occluders = np.random.default_rng(0), trees["phantom"]["occluders"]
    for name, model, source in (
        ("loss", networks.loss_network(), batches.loss_batches(eye.clear, occluders, rng)),
        ("vessels", networks.vessel_network(), batches.vessel_batches(recipe._scans([eye]), rng)),
    ):
        inputs, truth, *_ = next(itertools.islice(source, 1))
        load_weights(model, WEIGHTS / f"shadows-{name}.onnx")
        scores = model(torch.from_numpy(inputs).float()).detach().numpy()
        assert np.allclose(load_network(f"shadows-{name}").run(inputs[0]), scores[0], atol=0.02)
        assert np.corrcoef(scores.clip(-2, 20).ravel(), truth.clip(0, 20).ravel())[0, 1] > 0.3
    assert inputs.shape[1] == fast.VESSEL_CHANNELS
