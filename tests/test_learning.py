"""Words are really learned, and only from what was said when."""

import json

import pytest
from PIL import Image

from babycl.evaluation import evaluate
from babycl.experiment import train


@pytest.mark.parametrize("shuffled, low, high", [(False, 0.4, 1), (True, 0.1, 0.35)])
def test_the_tiny_preset(shuffled, low, high, room, tmp_path):
    train(room.stream, tmp_path, preset="tiny", segment_seconds=20, shuffle_utterances=shuffled)
    assert low < evaluate(tmp_path, room.dev)["afc"]["accuracy"] < high


@pytest.mark.slow
@pytest.mark.parametrize("flags, low, high", [([], 0.6, 1), (["--shuffle_utterances"], 0.15, 0.35)])
def test_the_demo(flags, low, high, tmp_path, shell):
    assert low < json.loads(shell("babycl", "demo", *flags).stdout)["afc"]["accuracy"] < high
    assert Image.open(tmp_path / "demo" / "learned.png").width > 800
