import numpy as np
import pytest
import torch

import simbench
from simbench.perception.runtime import WEIGHTS, load_network
from simbench.train import fit, losses
from simbench.train.onnx_files import load_weights
from simbench.train.recipes import recipe_for
from simbench.train.schedules import BruNetSchedule, DistancePaperSchedule
from simbench.train.surface_net import SurfaceNet
from simbench.train.unets import BruNet, ResNetUNet, UNet


def test_fine_tuning_resumes_after_a_stop_and_moves_toward_the_labels(tmp_path, monkeypatch):
    # Labels that put the ILM two rows lower than the shipped network does.
    data = simbench.dataset("diagnostic", 4, tmp_path / "data")
    for table in data.glob("*.csv"):
        ilm = np.genfromtxt(table, delimiter=",", names=True)["ilm"]
        table.write_text(
            "column,ilm\n" + "".join(f"{k},{min(row + 2, 495)}\n" for k, row in enumerate(ilm))
        )
    before = simbench.evaluate(data)["surfaces"]["ilm"]["l1_px"]
    monkeypatch.setattr(fit, "_STEPS_PER_CHECKPOINT", 10)
    seen = []

    def train(stop_at=None, steps=100):
        def progress(what, step, total):
            seen.append(step)
            if step == stop_at:
                raise KeyboardInterrupt

        return simbench.train_network(
            "layers", tmp_path / "out", steps=steps, data=data, progress=progress
        )

    with pytest.raises(KeyboardInterrupt):
        train(stop_at=13)
    with pytest.raises(simbench.InputError, match="steps 100, not 7"):
        train(steps=7)
    tuned = train()
    assert seen[11:15] == [12, 13, 11, 12]
    assert simbench.evaluate(data, perception=str(tuned))["surfaces"]["ilm"]["l1_px"] < before - 0.2


def test_shipped_weights_give_the_same_scores_in_torch():
    model, image = SurfaceNet(), np.random.default_rng(0).integers(0, 256, (96, 48), np.uint8)
    load_weights(model, WEIGHTS / "needle.onnx")
    expected = model.eval()(torch.tensor(image)[None, None].float())[0].detach().numpy()
    assert load_network("needle").run(image) == pytest.approx(expected, abs=2e-3)


def test_shipped_networks_are_small_and_hold_no_paths():
    files = [path.read_bytes() for path in WEIGHTS.glob("*.onnx")]
    assert len(files) == 17
    assert sum(map(len, files)) < 15e6
    assert not any(b"site-packages" in content for content in files)


@pytest.mark.parametrize(
    "network", ["paper-mask", "paper-focal", "paper-unet", "bru-net", "layer-unet"]
)
def test_each_recipe_has_a_loss_with_gradients(network):
    recipe = recipe_for(network, False, None, None, None)
    images, *labels = map(torch.tensor, next(recipe.batches(np.random.default_rng(0))))
    model = recipe.model()
    images = images.float().view(len(images), recipe.channels, *images.shape[-2:])
    recipe.loss(model(images), *labels).backward()
    assert labels[0].max() > 0
    assert all(weight.grad.abs().sum() > 0 for weight in model.parameters() if weight.ndim == 4)


def test_full_size_networks_have_their_published_size():
    def millions(model):
        return sum(weight.numel() for weight in model.parameters()) / 1e6

    assert millions(ResNetUNet(64).encoder) == pytest.approx(11.17, abs=0.02)
    assert millions(BruNet(BruNet.PAPER_WIDTHS, 2)) == pytest.approx(21, abs=1)


def test_the_losses_match_their_formulas():
    scores, labels = torch.randn(1, 4, 5, 6), torch.randint(0, 4, (1, 5, 6))
    chance = scores.softmax(1).gather(1, labels[None])[0].numpy()
    alpha = np.where(labels > 0, 0.95, 0.05)
    assert losses.focal(scores, labels) == pytest.approx(
        np.average(-(1 - chance) * np.log(chance), weights=alpha)
    )
    perfect = 40.0 * torch.nn.functional.one_hot(labels, 4).permute(0, 3, 1, 2)
    assert losses.focal_dice(perfect, labels) == pytest.approx(0, abs=1e-6)
    assert losses.focal_dice(scores, labels) > losses.focal(scores, labels) + 0.3
    assert losses.layer_mse(torch.zeros(1, 1, 1, 3), torch.tensor([[[-1.0, 1, 3]]])) == 5


def test_the_distance_papers_stages():
    schedule = DistancePaperSchedule(ResNetUNet(8), 25, 3e-3)

    def rates(step):
        schedule.prepare(step)
        return [group["lr"] for group in schedule.optimisers[0].param_groups]

    assert rates(5) == [0] * 6 + [3e-3] * 6
    assert (rates(6)[0], rates(20)[-1]) == pytest.approx((1e-5, 3e-3 / 5))
    assert np.count_nonzero(rates(21)) == 3


def test_bru_nets_schedule_pretrains_halves_stops_and_keeps_the_best():
    model = UNet(1, 1, 4, 2)
    schedule = BruNetSchedule(model, 160 * 196, 1e-3)
    schedule.prepare(10 * 196)
    assert not model.use_skips
    going = []
    for epoch in range(11, 37):
        schedule.prepare(epoch * 196)
        model.head.bias.data.fill_(epoch)
        going.append(schedule.review(epoch * 196, lambda epoch=epoch: float(epoch)))
    schedule.finish()
    assert going == [True] * 25 + [False]
    assert schedule.optimisers[0].param_groups[0]["lr"] == 1e-3 / 2**5
    assert model.head.bias.item() == 11


def test_training_on_a_missing_gpu_is_an_error(cli):
    done = cli("train", "no-such-network", "--device", "cuda", "--out", "o")
    assert done.returncode == 2
    assert (
        "unknown network" if torch.cuda.is_available() else "cuda is not available"
    ) in done.stderr
