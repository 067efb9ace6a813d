"""Other people's networks and weights."""

import json

import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torchvision.models import resnet18

from babycl.core import UserError
from babycl.eval.hub import load_hub_model
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.nets.models import Model
from babycl.nets.trunks import make_trunk
from babycl.nets.words import Vocab
from babycl.recipes.pretrained import start_from
from babycl.running.resume import new_config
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
    with pytest.raises(UserError, match="another trunk"):
        train(stream, tmp_path / "paused", **QUICK)
    train(stream, tmp_path / "paused", trunk=mine, **QUICK)
    whole, paused = (load_model(tmp_path / name, trunk=mine) for name in ("whole", "paused"))
    assert (
        same(whole, paused) and torch.equal(mine[1].weight, before) and not same(whole.trunk, mine)
    )


def started(arch, init, size):
    c = new_config(dict(method="cl-cvcl", arch=arch, init=init, image_size=size))
    model = Model(Vocab(), arch, size, stats=c.stats, pooling=c.pooling).eval()
    start_from(model, c.init)
    return model


@pytest.mark.parametrize(
    "name", ["test_vit", "test_vit2", "test_vit3", "test_convnext", "mobilenetv3_small_050"]
)
def test_features_are_timms_own_at_another_size(name, tmp_path):
    import timm

    weights = timm.create_model(name).state_dict()
    weights = {key: w + 0.05 * torch.rand(w.shape).to(w.dtype) for key, w in weights.items()}
    save_file(weights, file := tmp_path / "model.safetensors")
    size = dict(img_size=64) if "vit" in name else {}
    how = dict(pretrained_cfg_overlay=dict(file=str(file)), num_classes=0, **size)
    theirs = timm.create_model(name, pretrained=True, **how).eval()

    ours = started(f"timm:{name}", tmp_path, 64)
    batch = torch.rand(2, 3, 64, 64)
    torch.testing.assert_close(ours.features(batch), theirs(batch), rtol=1e-3, atol=1e-4)
    for statistic in ("mean", "std"):
        expected = theirs.pretrained_cfg[statistic]
        assert getattr(ours, statistic).flatten().tolist() == pytest.approx(expected)


TEST_VIT = dict(hidden_size=64, num_attention_heads=2, num_hidden_layers=6, intermediate_size=192)
VIT_SMALL = dict(hidden_size=384, num_attention_heads=6, patch_size=14)
RESNET18 = dict(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])


@pytest.mark.parametrize(
    "kind, arch, settings",
    [
        ("Dinov2", "timm:vit_small_patch14_dinov2", VIT_SMALL),
        ("Dinov2WithRegisters", "timm:vit_small_patch14_reg4_dinov2", VIT_SMALL),
        ("ViT", "timm:test_vit", TEST_VIT),
        ("ViTMAE", "timm:test_vit", TEST_VIT | dict(mask_ratio=0.0)),
        ("ResNet", "resnet18", RESNET18),
    ],
)
@torch.no_grad()
def test_features_are_transformers_own_at_another_size(kind, arch, settings, tmp_path):
    import transformers

    config = getattr(transformers, f"{kind}Config")(layer_norm_eps=1e-6, **settings)
    theirs = transformers.AutoModel.from_config(config).eval()
    if kind == "Dinov2WithRegisters":
        theirs.embeddings.register_tokens.normal_()
    theirs.save_pretrained(tmp_path)
    statistics = dict(image_mean=[0.1, 0.5, 0.7], image_std=[0.2, 0.3, 0.4])
    processor = transformers.ViTImageProcessor(size=112, **statistics)
    processor.save_pretrained(tmp_path)

    picture = Image.fromarray(torch.randint(256, (112, 112, 3), dtype=torch.uint8).numpy())
    resample = dict(interpolate_pos_encoding=True) if kind.startswith("ViT") else {}
    output = theirs(**processor(picture, return_tensors="pt"), **resample)
    pooled = output.pooler_output.flatten(1) if kind == "ResNet" else output[0][:, 0]
    model = started(arch, tmp_path, 112)
    ours = model.features(model.preprocess(picture)[None])
    torch.testing.assert_close(ours, pooled, rtol=1e-3, atol=1e-4)
    if kind.startswith("Dinov2"):
        with pytest.raises(UserError, match=f"It looks like {arch}"):
            started("tiny", tmp_path, 112)


@pytest.mark.parametrize("token", ["register_tokens", "dist_token"])
def test_a_token_that_the_trunk_lacks_is_not_dropped(token, tmp_path):
    model = Model(Vocab(), "timm:test_vit", 32)
    torch.save(model.trunk.state_dict() | {token: torch.ones(1, 1, 64)}, tmp_path / "vit.pth")
    with pytest.raises(UserError, match="left over, such as .*_token"):
        start_from(model, str(tmp_path / "vit.pth"))


@pytest.mark.parametrize(
    "method, arch", [("cl-cvcl", "tiny"), ("babycl", "timm:test_vit"), ("simclr", "tiny")]
)
def test_dinos_weights_get_imagenets_statistics_and_relu(method, arch, stream, tmp_path):
    teacher = {f"backbone.{name}": w for name, w in make_trunk(arch, 32).state_dict().items()}
    torch.save({"teacher": teacher}, file := tmp_path / "checkpoint.pth")
    options = dict(method=method, arch=arch, image_size=32, norm="batch", init=file, snapshots=0)
    for updates in (1, 2):
        train(stream, tmp_path / "run", stop_after=updates, batch_size=8, **options, **QUICK)
    model = load_model(tmp_path / "run")
    assert model.mean.flatten().tolist() == pytest.approx([0.485, 0.456, 0.406])
    assert model.settings["activation"] == "relu"
    assert new_config(options | dict(stats="clip")).stats == "clip"


def test_a_run_that_took_the_mean_of_a_timm_trunks_maps_goes_on_doing_so(stream, tmp_path):
    options = QUICK | dict(method="cl-cvcl", arch="timm:test_vit", image_size=32, snapshots=0)
    train(stream, tmp_path / "old", pooling="mean", stats="clip", stop_after=2, **options)
    record = json.loads((tmp_path / "old/config.json").read_text())
    del record["options"]["pooling"]
    record["given"] = list(options)
    (tmp_path / "old/config.json").write_text(json.dumps(record))

    train(stream, tmp_path / "old", **options)
    train(stream, tmp_path / "from old", init=tmp_path / "old", stop_after=2, **options)
    train(stream, tmp_path / "new", stop_after=2, **options)
    batch = torch.rand(2, 3, 32, 32)
    for name in ("old", "from old", "new"):
        model = load_model(tmp_path / name)
        patches = model.trunk.forward_features(batch)[:, 1:]
        expected = model.trunk(batch) if name == "new" else patches.mean(1)
        torch.testing.assert_close(model.features(batch), expected)
        assert (model.settings["stats"] == "clip") == (name != "new")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, arch",
    [
        ("facebook/dinov2-small", "timm:vit_small_patch14_dinov2"),
        ("facebook/dinov2-with-registers-small", "timm:vit_small_patch14_reg4_dinov2"),
        ("facebook/vit-mae-base", "timm:vit_base_patch16_224"),
    ],
)
@torch.no_grad()
def test_a_transformer_from_hugging_face(name, arch, room):
    from transformers import AutoModel, AutoProcessor

    picture = Image.open(room.dev / "duck" / "000.jpg").resize((224, 224))
    as_it_is = dict(do_resize=False, do_center_crop=False, return_tensors="pt")
    batch = AutoProcessor.from_pretrained(name)(picture, **as_it_is)["pixel_values"]
    theirs = AutoModel.from_pretrained(name)
    theirs.config.mask_ratio = 0.0
    expected = theirs(batch).last_hidden_state[:, 0]

    ours = started(arch, name, 224)
    features = ours.features(ours.preprocess(picture)[None])
    torch.testing.assert_close(features, expected, rtol=1e-2, atol=1e-2)
    hub = load_hub_model(f"hf:{name}")
    torch.testing.assert_close(hub.features(batch), expected, rtol=1e-3, atol=1e-3)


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
