"""What can be checked of the GPU path without one, and prefetching."""

import json
import sys
import threading
from pathlib import Path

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


class MetaStore(DeviceStore):
    "Its frames are on the device already, as when a GPU decodes them."

    def _decode(self, frames):
        return [image.to("meta") for image in super()._decode(frames)]


@pytest.mark.parametrize("decoded_on", ["cpu", "device"])
@pytest.mark.parametrize("options", METHODS, ids=lambda options: options["method"])
def test_an_update_never_asks_the_device_for_a_value(options, decoded_on, stream):
    "Tensors on `meta` have no values, so `item`, `cpu`, a mask or an `if` on one raises."
    parts = make_parts(make_config(preset="tiny", **options), Stream(stream))
    if decoded_on == "device":
        parts.memory.store = MetaStore(Stream(stream), torch.device("cpu"))
    trainer = Trainer(parts, device="meta")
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


@pytest.mark.parametrize(
    "options, most",
    [
        (dict(method="cvcl-offline", epochs=3), 0),
        (dict(method="simclr", order="iid"), 0),
        (dict(method="storyboard-simclr", segmenter="fixed", advance=4), 0.25),
    ],
)
def test_a_batch_is_fetched_ahead_of_an_admission_to_no_other_effect(options, most, stream):
    def fit(workers):
        config = make_config(preset="tiny", workers=workers, cache_mb=0, **options)
        trainer = Trainer(make_parts(config, Stream(stream)), [Pause(lambda t: t.step == 15)])
        store, waited_for = trainer.parts.memory.store, []
        decode = store._decode

        def counting(frames):
            if trainer.step and threading.current_thread() is threading.main_thread():
                waited_for.extend(frames)
            return decode(frames)

        store._decode = counting
        trainer.fit()
        return len(waited_for), trainer.model.state_dict()

    (few, with_workers), (every, without) = fit(2), fit(0)
    assert few <= most * every and every > 100
    torch.testing.assert_close(with_workers, without, rtol=0, atol=0)


@pytest.mark.slow
def test_the_gpu_script_works_shrunk(shell):
    table = shell(sys.executable, Path(__file__).with_name("gpu.py"), "--shrunk").stdout
    assert table.count("identical") == 3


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
