"""Other people's networks and weights."""

import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torchvision.models import resnet18

from babycl.core import UserError
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.nets.models import Model
from babycl.nets.words import Vocab
from babycl.recipes.pretrained import start_from
from babycl.runs import load_model

QUICK = dict(preset="tiny", segment_seconds=60, k=1)


def same(one, other):
    return all(torch.equal(w, other.state_dict()[name]) for name, w in one.state_dict().items())


@pytest.mark.parametrize("freeze", [True, False])
def test_a_run_starts_from_another_and_resumes_without_it(freeze, stream, tmp_path):
    train(stream, tmp_path / "first", **QUICK)
    first, options = (
        load_model(tmp_path / "first"),
        QUICK | dict(init=tmp_path / "first", freeze=freeze, seed=1),
    )
    train(stream, tmp_path / "whole", **options)
    train(stream, tmp_path / "paused", **options, stop_after=5)
    (tmp_path / "first").rename(tmp_path / "gone")
    train(stream, tmp_path / "paused", **options)
    second = load_model(tmp_path / "whole")
    assert same(second, load_model(tmp_path / "paused"))
    assert same(first.trunk, second.trunk) == freeze and not same(first.project, second.project)
    assert (first.words.weight - second.words.weight).abs().max() < 0.2


@pytest.mark.parametrize("name, save", [("r.pth", torch.save), ("r.safetensors", save_file)])
def test_a_state_dict(name, save, tmp_path):
    theirs, model = resnet18(), Model(Vocab(), "resnet18")
    save(weights := theirs.state_dict(), tmp_path / name)
    start_from(model, str(tmp_path / name))
    assert same(model.trunk, theirs)
    del weights["layer3.0.bn1.bias"]
    save(weights, tmp_path / name)
    with pytest.raises(UserError, match="1 missing, such as layer3.0.bn1.bias"):
        start_from(model, str(tmp_path / name))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:5000])
    with pytest.raises(UserError, match="damaged"):
        start_from(model, str(tmp_path / name))


@pytest.mark.parametrize(
    "arch",
    [
        "mobilenet_v3_small",
        "regnet_x_400mf",
        "timm:test_vit",
        "timm:test_convnext",
        "timm:test_efficientnet",
    ],
)
def test_a_library_backbone_trains_and_loads(arch, stream, trials, tmp_path):
    results = train(
        stream, tmp_path, **QUICK, arch=arch, image_size=32, batch_size=8, stop_after=2, snapshots=0
    )
    assert (
        results["updates"] == 2 and 0 <= evaluate(tmp_path, trials)["afc"]["accuracy_of_all"] <= 1
    )


def test_a_module_of_your_own_resumes_and_is_left_alone(stream, tmp_path):
    mine = nn.Sequential(nn.Flatten(), nn.Linear(3 * 16 * 16, 24), nn.Dropout(0.2))
    before = mine[1].weight.clone()
    train(stream, tmp_path / "whole", trunk=mine, **QUICK)
    train(stream, tmp_path / "paused", trunk=mine, **QUICK, stop_after=4)
    with pytest.raises(UserError, match="trunk = Sequential"):
        train(stream, tmp_path / "paused", **QUICK)
    train(stream, tmp_path / "paused", trunk=mine, **QUICK)
    whole, paused = (load_model(tmp_path / name, trunk=mine) for name in ("whole", "paused"))
    assert (
        same(whole, paused) and torch.equal(mine[1].weight, before) and not same(whole.trunk, mine)
    )


@pytest.mark.slow
def test_weights_from_hugging_face(room):
    import timm

    model, theirs = (
        Model(Vocab(), "resnet18", 112).eval(),
        timm.create_model("resnet18.a1_in1k", True, num_classes=0),
    )
    start_from(model, "timm/resnet18.a1_in1k")
    batch = model.preprocess(Image.open(room.dev / "duck" / "000.jpg"))[None]
    torch.testing.assert_close(model.features(batch), theirs.eval()(batch), rtol=1e-3, atol=1e-4)
