"""Whatever stops a run, the same command finishes it as if nothing had happened."""

import json
import resource
import shutil
import signal
import time

import pytest
import torch
from forked import start_script
from options import SIGHT, STREAMING, brief

from babycl.core import UserError
from babycl.experiment import train
from babycl.nets.objectives import Objective
from babycl.prepare import prepare
from babycl.runs import Run, load_model, read_metrics
from babycl.trainer import Callback

TINY = dict(preset="tiny", segment_seconds=30, k=4, threads=1, device="cpu")


def records(run):
    "All that a run wrote, but for what mentions the clock or its own options."
    files = [
        path
        for path in run.rglob("*")
        if path.is_file() and path.name not in ("config.json", "checkpoint.pt")
    ]
    written = {
        str(path.relative_to(run)): path.read_bytes() for path in files if path.name[0] != "."
    }
    assert "model.safetensors" in written
    return written | {"results.json": json.loads(written["results.json"]) | {"seconds": None}}


def command(stream, run, **options):
    return [
        "babycl",
        "train",
        stream,
        run,
        *(f"--{name}={value}" for name, value in (TINY | options).items()),
    ]


def start(words, run, rows):
    "Start a run, and wait until its metrics have so many rows."
    process, metrics = start_script(words), run / "metrics.jsonl"
    while process.poll() is None and not (
        metrics.exists() and metrics.read_bytes().count(b"\n") >= rows
    ):
        time.sleep(0.005)
    return process


@pytest.mark.parametrize(
    "options",
    [
        *STREAMING,
        dict(method="cl-cvcl", shuffle_utterances=True),
        SIGHT | dict(method="simsiam", order="iid"),
        SIGHT | dict(method="storyboard-simclr", order="iid", segmenter="fixed"),
        dict(method="cvcl-offline", schedule="plateau", epochs=30, batch_size=64, lr=1e-5),
    ],
    ids=brief,
)
def test_pauses_change_nothing(options, stream, trials, tmp_path):
    options = (
        TINY
        | dict(k=3, segment_seconds=40, snapshots=6)
        | options
        | {"dev": trials if options.get("method") in ("cl-cvcl", "cvcl-offline") else None}
    )
    total = train(stream, tmp_path / "whole", **options)["updates"]
    for i, stop in enumerate([0, 1, 5, total // 2 + 1, total]):
        paused = train(
            stream, tmp_path / "parts", **options, stop_after=stop, workers=i % 3, cache_mb=i % 2
        )
        assert (paused["updates"], paused["finished"]) == (stop, False)
    shutil.move(tmp_path / "parts", tmp_path / "moved")
    train(shutil.copytree(stream, tmp_path / "stream"), tmp_path / "moved", **options)
    assert records(tmp_path / "moved") == records(tmp_path / "whole")


def test_kills_change_nothing(stream, trials, tmp_path, shell):
    options, run = dict(dev=trials, log_every=1, k=8), tmp_path / "killed"
    train(stream, tmp_path / "whole", **TINY | options)
    for rows, seconds in [
        (20, 1000),
        (50, 0),
        (90, 0.2),
        (130, 0),
    ]:  # at 0 it is nearly always saving
        process = start(command(stream, run, **options, checkpoint_seconds=seconds), run, rows)
        process.kill()
        assert process.wait() == -signal.SIGKILL
        assert torch.load(run / "checkpoint.pt", weights_only=True)["step"] >= 1
    assert "Carrying on from update" in shell(*command(stream, run, **options)).stderr
    assert records(run) == records(tmp_path / "whole")


def test_a_second_process_is_refused_and_sigterm_saves(stream, tmp_path):
    run = tmp_path / "run"
    process = start(command(stream, run, k=10_000), run, rows=2)
    try:
        with pytest.raises(UserError, match="in use by another process"):
            train(stream, run, **TINY | {"k": 10_000})
        process.terminate()
        assert process.wait(60) == 143
    finally:
        process.kill()
    last_row = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    assert Run(run).checkpoint()["step"] == last_row["step"] >= 20


def test_a_full_disk_keeps_the_checkpoint(stream, tmp_path, shell):
    run = tmp_path / "run"
    train(stream, tmp_path / "whole", **TINY)
    train(stream, run, **TINY, stop_after=10)
    good = (run / "checkpoint.pt").read_bytes()

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(good) // 2,) * 2)

    said = shell(*command(stream, run), status=1, preexec_fn=limit_files).stderr
    assert "checkpoint.pt: cannot write" in said and "Traceback" not in said
    assert (run / "checkpoint.pt").read_bytes() == good
    train(stream, run, **TINY)
    assert records(run) == records(tmp_path / "whole")


def test_a_nan_keeps_the_checkpoint(stream, tmp_path):
    class Poison(Callback):
        def after_step(self, trainer):
            if trainer.step == 13:
                trainer.model.project.weight.data[0, 0] = float("nan")

    with pytest.raises(UserError, match="diverged by update 13"):
        train(stream, tmp_path, **TINY, checkpoint_seconds=0, callbacks=[Poison()])
    assert Run(tmp_path).checkpoint()["step"] == 12
    assert all(weight.isfinite().all() for weight in load_model(tmp_path).parameters())


@pytest.mark.parametrize(
    "change", [dict(k=5), dict(seed=1), dict(method="cl-cvcl"), dict(preset="small"), dict(long=1)]
)
def test_a_change_to_learning_is_refused_and_harms_nothing(change, stream, tmp_path):
    train(stream, tmp_path, **TINY, long=1.0, stop_after=2)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    with pytest.raises(UserError, match=f"was begun with {next(iter(change))} = "):
        train(stream, tmp_path, **TINY | {"long": 1.0} | change)
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before


def test_a_run_outlives_new_recordings(room, videos, stream, tmp_path):
    train(stream, tmp_path / "whole", **TINY)
    train(stream, tmp_path / "run", **TINY, stop_after=9)
    more = shutil.copytree(videos, tmp_path / "videos")
    shutil.copy(max(room.videos.glob("*.mp4")), more)
    grown = prepare(more, shutil.copytree(stream, tmp_path / "stream"), fps=1, size=32)
    assert len(grown.recordings) == 4
    train(grown.path, tmp_path / "run", **TINY)
    assert records(tmp_path / "run") == records(tmp_path / "whole")


class Count(Callback):
    def __init__(self, by):
        self.by = by
        self.n = 0

    def after_step(self, trainer):
        self.n += self.by

    def state_dict(self):
        return {"n": self.n}

    def load_state_dict(self, state):
        self.n = state["n"]


def test_callbacks_of_one_class_each_keep_their_state(stream, tmp_path):
    train(stream, tmp_path, callbacks=[Count(1), Count(10)], stop_after=3, **TINY)
    counts = [Count(1), Count(10)]
    train(stream, tmp_path, callbacks=counts, stop_after=5, **TINY)
    assert [count.n for count in counts] == [5, 50]


def test_a_callback_may_have_the_name_of_one_of_ours(stream, tmp_path):
    named_alike = type("Metrics", (Count,), {})
    train(stream, tmp_path, callbacks=[named_alike(1)], stop_after=3, log_every=1, **TINY)
    count = named_alike(1)
    train(stream, tmp_path, callbacks=[count], stop_after=5, log_every=1, **TINY)
    assert count.n == 5 and [row["step"] for row in read_metrics(tmp_path)] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "part, name, first, second",
    [
        (lambda parts: parts.objectives["instance"], "weight", 0.1, 0.2),
        (lambda parts: parts.objectives["cross_modal"], "temperature", 0.1, 0.2),
        (lambda parts: parts.memory, "n_pairs", 4, 6),
        (lambda parts: parts.cadence, "k", 2, 3),
        (lambda parts: parts, "average", 5, 6),
    ],
    ids=["weight", "temperature", "n_pairs", "k", "average"],
)
def test_an_edit_of_one_value_is_noticed(part, name, first, second, stream, tmp_path):
    def edit(value):
        return lambda parts: setattr(part(parts), name, value)

    train(stream, tmp_path, edit=edit(first), stop_after=2, **TINY)
    for other in (edit(second), None):
        with pytest.raises(UserError, match="was begun with another edit"):
            train(stream, tmp_path, edit=other, **TINY)
    assert train(stream, tmp_path, edit=edit(first), stop_after=3, **TINY)["updates"] == 3


def test_an_edit_inside_a_list_or_a_function_is_noticed_and_a_log_is_not(stream, tmp_path):
    log = []

    class Scaled(Objective):
        def __init__(self, factors):
            super().__init__()
            self.scales = factors
            self.log = log

        def forward(self, model, encoded):
            self.log.append(len(encoded.frames))
            return self.scales[0] * encoded.frames.square().mean()

    def slow(model, heads):
        return torch.optim.SGD(model.parameters(), lr=0.001)

    def fast(model, heads):
        return torch.optim.SGD(model.parameters(), lr=0.01)

    def go(factors, optimizer, updates):
        def edit(parts):
            parts.objectives["scaled"] = Scaled(factors)
            parts.optimizer = optimizer

        return train(stream, tmp_path, edit=edit, stop_after=updates, **TINY)

    go([1, 1], slow, 2)
    for change in [([5, 1], slow), ([1, 1], fast)]:
        with pytest.raises(UserError, match="Pass the same edit"):
            go(*change, 3)
    assert go([1, 1], slow, 3)["updates"] == 3
