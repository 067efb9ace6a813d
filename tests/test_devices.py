"""What can be checked of the GPU path without one, and prefetching."""

import json
import threading

import pytest
import torch

from babycl.config import make_config
from babycl.experiment import train
from babycl.recipes.parts import make_parts
from babycl.replay.store import DeviceStore
from babycl.running.monitors import Pause
from babycl.runs import load_model
from babycl.streams import Stream
from babycl.trainer import Trainer

METHODS = [
    dict(method="babycl", segmenter="fixed", k=3, segment_seconds=30),
    dict(method="cl-cvcl", segment_seconds=30),
    dict(method="storyboard-simsiam", segmenter="fixed", temporal_on="separate"),
    dict(method="osiris", osiris="original"),
]


@pytest.mark.parametrize("options", METHODS, ids=lambda options: options["method"])
def test_an_update_never_asks_the_device_for_a_value(options, stream):
    "Tensors on `meta` have no values, so `item`, `cpu`, a mask or an `if` on one raises."
    trainer = Trainer(
        make_parts(make_config(preset="tiny", **options), Stream(stream)), device="meta"
    )
    trainer.callbacks = [Pause(lambda trainer: trainer.step == 3)]
    trainer.fit()
    assert trainer.step == 3 and trainer.losses["loss"].is_meta


def test_frames_decoded_as_tensors_train_alike(tmp_path, stream):
    def as_tensors(parts):
        parts.memory.store = DeviceStore(Stream(stream), torch.device("cpu"))

    options = dict(
        preset="tiny",
        image_size=32,
        segment_seconds=30,
        stop_after=12,
        optimizer="sgd",
        device="cpu",
    )
    train(stream, tmp_path / "usual", **options)
    train(stream, tmp_path / "tensors", edit=as_tensors, **options)
    torch.testing.assert_close(
        *(load_model(path).state_dict() for path in tmp_path.iterdir()), rtol=0.01, atol=0.01
    )


@pytest.mark.parametrize("buffer, early", [("two-tier", 3), ("minred", 0)])
def test_only_batches_that_are_settled_are_fetched_ahead(buffer, early, stream):
    config = make_config(
        preset="tiny",
        segment_seconds=30,
        segmenter="fixed",
        k=4,
        workers=2,
        cache_mb=0,
        buffer=buffer,
    )
    store, callers = (parts := make_parts(config, Stream(stream))).memory.store, []
    decode = store._decode
    store._decode = lambda frames: (
        callers.extend([threading.current_thread()] * bool(frames)) or decode(frames)
    )
    Trainer(parts, [Pause(lambda trainer: trainer.step == 8)]).fit()
    assert [caller is threading.main_thread() for caller in callers] == (
        [True] * (4 - early) + [False] * early
    ) * 2


@pytest.mark.slow
def test_a_compiled_trunk_learns_the_same(tmp_path, stream):
    for compiled in (False, True):
        options = dict(
            preset="tiny", segment_seconds=30, stop_after=12, optimizer="sgd", device="cpu"
        )
        train(stream, tmp_path / str(compiled), compile=compiled, **options)
    torch.testing.assert_close(
        *(load_model(path).state_dict() for path in tmp_path.iterdir()), rtol=1e-3, atol=1e-3
    )


def test_bench_prints_a_table_or_json(shell):
    assert shell("babycl", "bench", "buffers", "--quick").stdout.startswith("| Work")
    rows = json.loads(shell("babycl", "bench", "buffers", "--quick", "--json").stdout)["rows"]
    assert [row["ratio"] for row in rows] == [row["ours"] / row["theirs"] for row in rows] != []
