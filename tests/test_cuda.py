"""The GPU path. Skipped without a GPU."""

import numpy as np
import pytest
import torch

from babycl.config import make_config
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.methods import make_parts
from babycl.runs import read_metrics
from babycl.streams import Stream

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def test_views_are_the_same_on_either_device(stream):
    stream = Stream(stream)
    views, frames = make_parts(make_config(preset="small"), stream).views, [stream.image(i) for i in range(0, 700, 20)]
    cpu, gpu = (views(frames, frames, np.random.default_rng(0), torch.device(name)) for name in ("cpu", "cuda"))
    assert gpu.is_cuda and (cpu - gpu.cpu()).abs().mean() < 1e-3


def test_a_mixed_precision_run_moves_between_devices(stream, trials, tmp_path):
    options = dict(preset="tiny", segment_seconds=30, dev=trials)
    for device, stop in [("cuda", 15), ("cpu", 32), ("cuda", None)]:
        results = train(stream, tmp_path, **options, device=device, stop_after=stop)
    assert results["finished"] and all(np.isfinite(row.get("loss", 0)) for row in read_metrics(tmp_path))
    assert evaluate(tmp_path, trials, device="cpu")["afc"]["accuracy_of_all"] == pytest.approx(results["dev"], abs=0.05)
