"""Several processes under torchrun learn what one does."""

import json
import signal
import subprocess
import time

import pytest
import torch

from babycl.experiment import train
from babycl.runs import Run, load_model, read_metrics

# Adam would blow a gradient of mere rounding up to a whole step, so the weights are compared under SGD.
COMMON = dict(
    preset="tiny", norm="group", optimizer="sgd", threads=1, device="cpu", hours=0.1, snapshots=2
)
BABYCL = COMMON | dict(
    segment_seconds=30, k=3, batch_size=22, workers=1, log_every=3
)  # 13 frames and 9 pairs


def torchrun(n, stream, run, **options):
    flags = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    launch = "torchrun --nnodes 1 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1".split()
    return [
        *launch,
        "--nproc_per_node",
        str(n),
        "-m",
        "babycl.cli",
        "train",
        str(stream),
        str(run),
        *flags,
    ]


def assert_alike(one, other):
    torch.testing.assert_close(
        load_model(one).state_dict(), load_model(other).state_dict(), rtol=1e-3, atol=1e-4
    )
    assert (one / "segments.json").read_text() == (other / "segments.json").read_text()
    for a, b in zip(read_metrics(one), read_metrics(other), strict=True):
        assert a == pytest.approx(b, rel=1e-3, abs=1e-4)


def test_two_processes_match_one_and_resume(shell, tmp_path, stream):
    alone = train(stream, tmp_path / "alone", **BABYCL)
    paused = shell(*torchrun(2, stream, "team", **BABYCL, stop_after=15))
    assert (
        json.loads(paused.stdout)["updates"] == 15 and paused.stderr.count("2 processes share") == 1
    )
    team = json.loads(shell(*torchrun(2, stream, "team", **BABYCL)).stdout)
    assert team | {"seconds": 0} == alone | {"seconds": 0}
    assert_alike(tmp_path / "alone", tmp_path / "team")
    first, last = (
        load_model(path).project.weight for path in sorted(tmp_path.glob("team/snapshots/*"))
    )
    assert (first - last).abs().max() > 1e-3  # so that agreeing means something


def test_one_process_carries_on_from_two_that_were_stopped(tmp_path, stream):
    options, run = BABYCL | dict(k=12, log_every=1), tmp_path / "team"
    with subprocess.Popen(torchrun(2, stream, run, **options), stdin=subprocess.DEVNULL) as team:
        while team.poll() is None and not (run / "checkpoint.pt").exists():
            time.sleep(0.02)
        team.send_signal(signal.SIGTERM)
    assert (
        Run(run).checkpoint()["step"] == read_metrics(run)[-1]["step"]
        and not (run / "results.json").exists()
    )
    for folder in (run, tmp_path / "alone"):
        train(stream, folder, **options, stop_after=40)
    assert_alike(tmp_path / "alone", run)


MAPS = """
from babycl.nets.objectives import Objective
from babycl.recipes import register

class Spread(Objective):  # ties together the rows of all the processes
    reads_maps = True

    def forward(self, model, encoded):
        return encoded.frame_maps.var(1).mean() + encoded.pair_maps.var(0).mean()

@register("spread", base="babycl")
def spread(parts):
    parts.objectives["spread"] = Spread(weight=5)
"""


@pytest.mark.slow
def test_a_loss_on_the_maps_sees_the_whole_batch(shell, tmp_path, stream):
    (tmp_path / "maps.py").write_text(MAPS)
    options = BABYCL | dict(method="spread", plugin="maps.py", k=1)
    shell("babycl", "train", stream, "alone", *(f"--{name}={x}" for name, x in options.items()))
    shell(*torchrun(2, stream, "team", **options))
    assert_alike(tmp_path / "alone", tmp_path / "team")


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_two_cards_share_their_batch_norm(shell, tmp_path, stream):
    options = BABYCL | dict(
        norm="batch", device="cuda", amp=False, segmenter="fixed", stop_after=12
    )
    train(stream, tmp_path / "alone", **options)
    shell(*torchrun(2, stream, "team", **options))
    torch.testing.assert_close(
        *(load_model(path).state_dict() for path in tmp_path.iterdir()), rtol=0.01, atol=0.01
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        dict(
            method="storyboard-simsiam",
            advance=15,
            short=30,
            long=90,
            segment_seconds=10,
            merge_after=2,
            lr=0.003,
        ),
        dict(
            method="storyboard-simclr",
            advance=15,
            long=90,
            order="iid",
            segmenter="fixed",
            segment_seconds=10,
        ),
        dict(method="simclr", buffer="minred", advance=15, short=30, long=90),
        dict(method="cl-cvcl", batch_size=2, segment_seconds=60, k=4),  # one process has no row
        dict(method="cvcl-offline", batch_size=40, epochs=25, schedule="plateau", dev=True),
    ],
    ids=lambda options: options["method"],
)
def test_three_processes_match_one(options, shell, tmp_path, stream, trials):
    options = COMMON | options | ({"dev": trials} if "dev" in options else {})
    train(stream, tmp_path / "alone", **options)
    shell(*torchrun(3, stream, "team", **options))
    assert_alike(tmp_path / "alone", tmp_path / "team")
