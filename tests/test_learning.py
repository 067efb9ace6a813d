"""Words are really learned, and only from what was said when."""

import json
from copy import deepcopy

import pytest
import torch
from PIL import Image

from babycl.config import make_config
from babycl.core import rng_for
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.nets.forward import my_views
from babycl.recipes.parts import make_parts
from babycl.streams import Stream
from babycl.trainer import Callback, Trainer


@pytest.mark.parametrize(
    "shuffled, low, high", [(False, 0.4, 1), pytest.param(True, 0.1, 0.35, marks=pytest.mark.slow)]
)
def test_the_tiny_preset(shuffled, low, high, room, tmp_path):
    train(room.stream, tmp_path, preset="tiny", segment_seconds=20, shuffle_utterances=shuffled)
    assert low < evaluate(tmp_path, room.dev)["afc"]["accuracy"] < high


@pytest.mark.slow
@pytest.mark.parametrize("flags, low, high", [([], 0.6, 1), (["--shuffle_utterances"], 0.15, 0.35)])
def test_the_demo(flags, low, high, tmp_path, shell):
    assert low < json.loads(shell("babycl", "demo", *flags).stdout)["afc"]["accuracy"] < high
    assert Image.open(tmp_path / "demo" / "learned.png").width > 800


def test_simsiams_updates_are_lightlys(stream):
    "From the same weights and views, with lightly's heads and loss, and PyTorch's SGD."
    from lightly.loss import NegativeCosineSimilarity
    from lightly.models.modules import SimSiamPredictionHead, SimSiamProjectionHead

    parts = make_parts(make_config(method="simsiam", preset="tiny", order="iid"), Stream(stream))
    ours = parts.objectives["instance"]
    trunk = deepcopy(parts.model.trunk)
    head = SimSiamProjectionHead(parts.model.width, 32, 32)
    head.layers[-1] = torch.nn.BatchNorm1d(32)  # Memory Storyboard's has a scale and a shift
    predictor = SimSiamPredictionHead(32, 8, 32)
    theirs = torch.nn.ModuleList([trunk, head, predictor])
    for their, our in zip(theirs[1:].parameters(), ours.parameters(), strict=True):
        their.data.copy_(our)
    sgd = torch.optim.SGD(theirs.parameters(), lr=0.05, momentum=0.9, weight_decay=1e-4)
    loss = NegativeCosineSimilarity()

    class InStep(Callback):
        def after_step(self, trainer):
            rng = rng_for(trainer.seed, trainer.step - 1, "views")
            batch, store = trainer.encoded.batch, parts.memory.store
            views = my_views(batch, trainer.team, store, parts.views, rng, trainer.device)
            features = trunk(parts.model.standardize(views)).mean((2, 3))
            z1, z2 = map(head, features.chunk(2))
            sgd.zero_grad()
            ((loss(predictor(z1), z2.detach()) + loss(predictor(z2), z1.detach())) / 2).backward()
            sgd.step()
            trainer.paused = trainer.step == 2

    Trainer(parts, [InStep()]).fit()
    updated = [*parts.model.trunk.parameters(), *ours.parameters()]
    torch.testing.assert_close(updated, [*theirs.parameters()], rtol=1e-3, atol=1e-4)
