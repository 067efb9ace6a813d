"""The GPU path. Skipped without a GPU."""

import numpy as np
import pytest
import torch

from babycl.config import make_config
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.nets.devices import pick_device
from babycl.recipes.parts import make_parts
from babycl.replay.sources import Chronological
from babycl.replay.store import DeviceStore
from babycl.running.monitors import Pause
from babycl.runs import read_metrics
from babycl.streams import Stream
from babycl.trainer import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def test_views_are_the_same_on_either_device(stream):
    stream = Stream(stream)
    views, frames = (
        make_parts(make_config(preset="small"), stream).views,
        [stream.image(i) for i in range(0, 700, 20)],
    )
    cpu, gpu = (
        views(frames, frames, np.random.default_rng(0), torch.device(name))
        for name in ("cpu", "cuda")
    )
    assert gpu.is_cuda and (cpu - gpu.cpu()).abs().mean() < 1e-3


def test_a_mixed_precision_run_moves_between_devices(stream, trials, tmp_path):
    options = dict(preset="tiny", segment_seconds=30, dev=trials)
    for device, stop in [("cuda", 15), ("cpu", 32), ("cuda", None)]:
        results = train(stream, tmp_path, **options, device=device, stop_after=stop)
    assert results["finished"] and all(
        np.isfinite(row.get("loss", 0)) for row in read_metrics(tmp_path)
    )
    assert evaluate(tmp_path, trials, device="cpu")["afc"]["accuracy_of_all"] == pytest.approx(
        results["dev"], abs=0.05
    )


def test_the_card_decodes_the_same_frames(stream):
    stream = Stream(stream)
    store, arrival = DeviceStore(stream, pick_device("cuda")), next(iter(Chronological(stream)))
    store.receive(arrival)
    store.prefetch(arrival.frames[:10])
    for frame, image in zip(arrival.frames, store.get(arrival.frames)):
        assert (
            image.is_cuda
            and np.abs(image.cpu().numpy().astype(int) - stream.image(frame)).mean() < 6
        )


@pytest.mark.parametrize("gpu_decode", [True, False])
@pytest.mark.parametrize("method", ["babycl", "storyboard-simsiam", "osiris"])
def test_an_update_never_waits_for_the_card(method, gpu_decode, stream):
    options = dict(method=method, segmenter="fixed", segment_seconds=30, workers=2)
    config = make_config(preset="tiny", device="cuda", gpu_decode=gpu_decode, **options)
    parts = make_parts(config, Stream(stream))
    assert isinstance(parts.memory.store, DeviceStore) == gpu_decode
    if gpu_decode:  # decoding may wait for its own queue, which the debug mode allows of an event
        queue = parts.memory.store._queue
        queue.synchronize = lambda: queue.record_event().synchronize()
    trainer = Trainer(parts, [Pause(lambda t: t.step == 3)], device="cuda")
    trainer.fit()
    trainer.callbacks = [Pause(lambda t: t.step == 12)]
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.fit()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.step == 12


@pytest.mark.parametrize("method", ["babycl", "storyboard-simclr"])
def test_the_paper_preset_fits_in_20_gb(method, room, tmp_path):
    if torch.cuda.get_device_properties(0).total_memory < 19 * 2**30:
        pytest.skip("needs a card with 20 GB")
    torch.cuda.reset_peak_memory_stats()
    results = train(
        room.stream, tmp_path, preset="paper", method=method, short=500, long=2000, stop_after=10
    )
    assert results["updates"] == 10 and torch.cuda.max_memory_allocated() < 19 * 2**30
