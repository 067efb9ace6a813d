"""The `paper` preset is Appendix A of each paper. The figures here come from there, not from the config."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.models import resnext50_32x4d

from babycl.buffers import FIFO, Reservoir
from babycl.config import make_config
from babycl.experiment import train
from babycl.nets.optim import Plateau, WarmupCosine
from babycl.nets.trunks import _GroupNorm
from babycl.recipes.parts import make_parts
from babycl.runs import load_model, read_metrics
from babycl.streams import Stream
from babycl.trainer import Trainer


def built(stream, method):
    parts = make_parts(make_config(method=method, preset="paper"), stream)
    return parts, Trainer(parts)


def layers(head):
    return [(m.in_features, m.out_features) if isinstance(m, nn.Linear) else type(m) for m in head]


def test_babycl(room):
    stream = Stream(room.stream)
    parts, trainer = built(stream, "babycl")
    model, memory, (instance, temporal, cross_modal) = (
        parts.model,
        parts.memory,
        parts.objectives.values(),
    )

    reference = {
        k: w.shape for k, w in resnext50_32x4d().state_dict().items() if not k.startswith("fc.")
    }
    assert {k: w.shape for k, w in model.trunk.state_dict().items()} == reference
    assert layers([model.project]) == [(2048, 512)] and model.words.embedding_dim == 512
    assert layers(instance.head) == [(2048, 2048), nn.ReLU, (2048, 128)]
    assert layers(temporal.head)[:2] == [(2048, 2048), nn.ReLU]
    assert (instance.temperature, cross_modal.temperature) == (0.2, 0.07)
    assert instance.weight == temporal.weight == cross_modal.weight == 0.5

    assert (parts.segmenter.length, parts.source.chunk, parts.cadence.k) == (3 * 60 * 5, 60, 8)
    assert (memory.n_frames, memory.group, memory.n_pairs) == (96, 32, 32)
    for buffer, total in [
        (memory.visual, len(stream)),
        (memory.multimodal, len(stream.utterances)),
    ]:
        assert (type(buffer.short), type(buffer.long), buffer.short_frac) == (FIFO, Reservoir, 0.25)
        assert (buffer.short.capacity, buffer.long.capacity) == (
            round(0.1 * total),
            round(0.5 * total),
        )

    assert parts.views.size == 224 and model.mean.flatten().tolist() == pytest.approx(
        [0.485, 0.456, 0.406]
    )
    assert [(view.blur, view.solarize) for view in parts.views.frames] == [(1.0, 0), (0.1, 0.2)]
    for view in parts.views.frames:
        assert (view.area, view.flip, view.jitter, view.grey) == ((0.2, 1), 0.5, 0.8, 0.2)
        assert view.strength == (0.8, 0.8, 0.8, 0.2)

    assert type(trainer.optimizer) is torch.optim.AdamW and trainer.optimizer.defaults["betas"] == (
        0.9,
        0.999,
    )
    rates = {
        p: (g["lr"], g["weight_decay"]) for g in trainer.optimizer.param_groups for p in g["params"]
    }
    assert rates[model.trunk.conv1.weight] == rates[model.project.weight] == (1e-3, 1e-4)
    assert rates[model.trunk.bn1.weight] == rates[model.trunk.bn1.bias] == (1e-3, 0)
    assert (
        rates[instance.head[0].weight]
        == rates[temporal.head[0].weight]
        == rates[model.words.weight]
        == (1e-4, 1e-4)
    )
    assert type(parts.schedule) is WarmupCosine and parts.schedule(parts.updates, 1.0) == 0
    assert [WarmupCosine(n, make_config().warmup).warmup for n in (35_000, 1000)] == [700, 100]


@pytest.mark.parametrize(
    "method, rehearsals", [("cvcl-onepass", 1), ("cl-cvcl", 6), ("cvcl-offline", None)]
)
def test_baselines(method, rehearsals, room):
    stream = Stream(room.stream)
    parts, trainer = built(stream, method)
    n, groups = len(stream.utterances), trainer.optimizer.param_groups
    assert [(name, o.weight, o.temperature) for name, o in parts.objectives.items()] == [
        ("cross_modal", 1, 0.07)
    ]
    assert (parts.memory.n_frames, parts.memory.n_pairs, parts.views.size, parts.model.width) == (
        0,
        8,
        224,
        2048,
    )
    assert {g["lr"] for g in groups} == {1e-4} and {g["weight_decay"] for g in groups} == {0, 0.1}
    assert parts.model.mean.flatten().tolist() == pytest.approx([0.481, 0.458, 0.408], abs=1e-3)
    if rehearsals:
        assert (
            parts.updates == rehearsals * math.ceil(n / 8)
            and parts.memory.multimodal.short_frac == 0.25
        )
        assert parts.schedule(0, 0) == parts.schedule(parts.updates, 1) == 1
    else:
        assert parts.updates == 400 * (n // 8) and (type(parts.schedule), parts.schedule.every) == (
            Plateau,
            n // 8,
        )


@pytest.mark.parametrize("method", ["storyboard-simclr", "storyboard-simsiam"])
def test_memory_storyboard(method, room):
    stream = Stream(room.stream)
    stream.fps, stream.offsets = (
        25,
        np.array([0, 200_000]),
    )  # as long and as dense as a few hours of SAYCam
    parts, trainer = built(stream, method)
    model, tiers, (instance, temporal) = parts.model, parts.memory.visual, parts.objectives.values()
    trunk = {
        (type(m), getattr(m, "num_groups", None))
        for m in model.trunk.modules()
        if not list(m.children())
    }
    assert trunk == {(nn.Conv2d, None), (_GroupNorm, 32), (nn.Mish, None), (nn.MaxPool2d, None)}
    assert (
        sum(p.numel() for p in model.trunk.parameters()) == 23_508_032 and parts.views.size == 112
    )

    assert (parts.cadence.n, parts.cadence.k, parts.cadence.skip, parts.segmenter.length) == (
        64,
        1,
        45_000,
        4500,
    )
    assert (tiers.short.capacity, tiers.long.capacity, tiers.every) == (5000, 45_000, 8)
    assert (parts.memory.n_frames, 512 * tiers.short_frac, parts.segmenter.quantile) == (
        512,
        64,
        0.998,
    )
    assert layers(temporal.inner.head) == [(2048, 2048), nn.ReLU, (2048, 128)]
    assert (temporal.tiers, temporal.inner.temperature, temporal.weight, instance.weight) == (
        [1],
        0.1,
        1,
        1,
    )
    for view in parts.views.frames:
        assert (view.area, view.flip, view.jitter, view.grey, view.blur) == (
            (0.08, 1),
            0.5,
            0.8,
            0.2,
            0.5,
        )
        assert (view.strength, view.sigma, view.solarize) == ((0.4, 0.4, 0.2, 0.1), (0.1, 2), 0)

    rates = {
        (g["lr"], g["weight_decay"]) for g in trainer.optimizer.param_groups[:-1]
    }  # the last is of no words
    assert parts.schedule(0, 0) == parts.schedule(parts.updates, 1) == 1
    if method == "storyboard-simclr":
        assert (layers(instance.head), instance.temperature) == (layers(temporal.inner.head), 0.1)
        assert rates == {(1e-3, 0)}
    else:
        assert layers(instance.head).count((2048, 2048)) == 3 and layers(instance.predictor)[0] == (
            2048,
            512,
        )
        assert rates == {(0.05, 1e-4)} and trainer.optimizer.defaults["momentum"] == 0.9


@pytest.mark.slow
def test_the_paper_preset_takes_real_steps_on_a_cpu(stream, tmp_path):
    options = dict(preset="paper", batch_size=8, segment_seconds=5, k=2)
    results = train(
        stream, tmp_path, **options, device="cpu", stop_after=3, log_every=1, snapshots=0
    )
    assert results["updates"] == 3 and all(0 < row["loss"] < 20 for row in read_metrics(tmp_path))
    before, after = make_parts(make_config(**options), Stream(stream)).model, load_model(tmp_path)
    moved = (after.trunk.conv1.weight - before.trunk.conv1.weight).abs().max()
    assert 0 < moved < 1e-3 and after.image_size == 224
