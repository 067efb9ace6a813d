"""Runs and models of format 1, as two releases wrote them, open whole and carry on."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from test_resume import Count

from babycl.config import make_config
from babycl.core import UserError, read_json, write_json
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.learner import Learner
from babycl.replay.budget import BudgetMemory
from babycl.replay.cadence import Steady
from babycl.replay.sources import Playback
from babycl.replay.store import FrameStore
from babycl.report.page import report
from babycl.running.export import save_model
from babycl.running.follow import follow
from babycl.running.parameters import run_folder
from babycl.runs import Run, load_model, read_metrics
from babycl.streams import Stream
from babycl.trainer import Callback

SAMPLES = Path(__file__).parent / "formats/1"
STREAM = Path("stream")  # a copy in the test's folder, since a stream lists its runs
SHARED = dict(preset="tiny", segment_seconds=60, k=2, embed_dim=8, device="cpu")
OPTIONS = SHARED | dict(head_dim=4, snapshots=1)
AS_RELEASED = OPTIONS | dict(schedule="cosine")  # with what was then the default
ENDLESS = SHARED | dict(max_words=40, memory_mb=0.02)


@pytest.fixture(autouse=True)
def beside_the_stream(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES / "stream", tmp_path / "stream")
    monkeypatch.chdir(tmp_path)


def copy_of(release, tmp_path):
    source = SAMPLES if release == "6da19a4" else SAMPLES / release
    others = shutil.ignore_patterns("cd34458", "prepared", "stream")
    return shutil.copytree(source, tmp_path / "old", ignore=others)


@pytest.fixture(params=["6da19a4", "cd34458"])
def old(request, tmp_path):
    return copy_of(request.param, tmp_path)


def expected(folder):
    return json.loads((folder / "expected.json").read_bytes())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def cosine(model):
    image = model.preprocess(Image.fromarray(Stream(STREAM).image(7)))[None]
    return (model.encode_image(image) @ model.encode_text(["ball"]).T).item()


def assert_alike(run, other):
    "Another processor rounds otherwise, so only the counts must be equal."
    rows = [read_metrics(each)[-1] for each in (run, other)]
    assert rows[0]["step"] == rows[1]["step"] and rows[0]["frames"] == rows[1]["frames"]
    models = load_model(run), load_model(other)
    assert models[0].vocab.words == models[1].vocab.words
    torch.testing.assert_close(models[0].words.weight, models[1].words.weight, rtol=0, atol=0.01)


def test_the_stream_opens():
    stream, then = Stream(STREAM), expected(SAMPLES)
    assert [u.text for u in stream.utterances] == then["texts"] and len(stream) == then["frames"]
    pixels = [stream.image(i) for i in range(len(stream))]
    assert np.mean(pixels) == pytest.approx(then["mean"], abs=0.5)


def test_reading_finds_everything_and_writes_nothing(old, tmp_path):
    "So a read-only folder opens like any other. Modes alone would not show it, to root."
    before = contents(old)
    for name, value in expected(old)["cosines"].items():
        assert cosine(load_model(old / name)) == pytest.approx(value, abs=0.01), name

    run = Run(old / "finished")
    assert run.options == make_config(**AS_RELEASED) and run.results()["updates"] == 8
    assert run.metrics()[-1]["step"] == 8 and len(run.snapshots()) == 1
    assert run.segments(run.training_stream(STREAM))[-1, 1] == 60
    assert Run(old / "followed").checkpoint()["step"] == 4

    scores = evaluate(run.path, words=STREAM, device="cpu", out=tmp_path / "scores")
    assert scores["words"]["words"] > 20
    report(run.path, STREAM, tmp_path / "report.html", device="cpu")
    save_model(old / "model", tmp_path / "model")
    assert cosine(load_model(tmp_path / "model")) == pytest.approx(cosine(load_model(run.path)))
    assert contents(old) == before


def test_a_finished_run_that_is_read_only_gives_its_results(old, monkeypatch):
    def refuse(path, *args, **how):
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr("babycl.core._lock", refuse)
    before = contents(old)
    assert train(STREAM, old / "finished", **OPTIONS)["updates"] == 8
    assert contents(old) == before


def test_a_paused_run_carries_on(old):
    assert train(STREAM, old / "paused", **OPTIONS)["finished"]
    assert_alike(old / "paused", old / "finished")
    assert read_json(old / "paused/config.json")["format"] == 2


def test_a_paused_run_still_refuses_other_options(old):
    with pytest.raises(UserError, match="was begun with k = 2"):
        train(STREAM, old / "paused", **OPTIONS | dict(k=3))


def test_a_paused_run_with_a_budget_carries_on(tmp_path):
    old = copy_of("cd34458", tmp_path)
    options = OPTIONS | dict(method="babycl-plus", max_words=40, keep=20, snapshots=0)
    stored = Run(old / "budget").record.learning()  # the defaults may have changed since
    results = [
        train(STREAM, old / "budget", **options),
        train(STREAM, tmp_path / "new", **options | stored),
    ]
    assert results[0]["frames_held"] == results[1]["frames_held"] == 20
    assert_alike(old / "budget", tmp_path / "new")


def test_a_followed_run_carries_on(old, tmp_path):
    stored = Run(old / "followed").record.learning()
    statuses = [
        follow(STREAM, old / "followed", stop_after=7, **ENDLESS),
        follow(STREAM, tmp_path / "new", stop_after=7, **ENDLESS | stored),
    ]
    assert statuses[0]["updates"] == 7
    assert statuses[0] == statuses[1]
    assert_alike(old / "followed", tmp_path / "new")


def test_a_learner_carries_on(old):
    learner, stream = Learner.load(old / "learner"), Stream(STREAM)
    assert learner.status() == expected(old)["learner"]
    learner.observe((stream.time(i), stream.jpeg(i)) for i in range(len(stream)))
    assert learner.status()["updates"] == 16
    learner.save(old / "learner")
    assert Learner.load(old / "learner").status() == learner.status()


def test_an_edit_is_taken_on_trust_once(tmp_path, capsys):
    def weigh(weight):
        return lambda parts: setattr(parts.objectives["cross_modal"], "weight", weight)

    run = copy_of("cd34458", tmp_path) / "edited"
    with pytest.raises(UserError, match="another edit"):
        train(STREAM, run, **OPTIONS)
    assert train(STREAM, run, edit=weigh(0.7), stop_after=5, **OPTIONS)["updates"] == 5
    assert "kept no hash to check its edit" in capsys.readouterr().err
    with pytest.raises(UserError, match="another edit"):
        train(STREAM, run, edit=weigh(0.3), **OPTIONS)


def test_an_edit_that_swapped_the_memory_carries_on(tmp_path):
    def edit(parts):
        stream = Stream(STREAM)
        parts.objectives["cross_modal"].weight = 0.7
        parts.source = Playback(stream)
        parts.memory = BudgetMemory(FrameStore(stream, 24), stream.fps, frames=20, n_pairs=8)
        parts.cadence = Steady(2, 15)

    run = copy_of("6da19a4", tmp_path) / "edited"
    counts = [Count(1), Count(10)]
    options = SHARED | dict(method="cl-cvcl", max_words=40, snapshots=0, stop_after=5)
    assert train(STREAM, run, edit=edit, callbacks=counts, **options)["updates"] == 5
    assert counts[1].n == 50  # that release saved only the last of a class


def test_a_run_is_found_by_its_options_whatever_its_name(old, tmp_path):
    (tmp_path / "runs").mkdir()
    run = (old / "finished").rename(tmp_path / "runs/renamed")

    def found(**options):
        return run_folder(make_config(**AS_RELEASED | options), Stream(STREAM), run.parent)

    assert found() == found(segment_seconds=60.0) == run
    assert run not in (found(k=3), found(schedule=None))


def test_a_paused_run_keeps_a_default_that_has_changed(old, tmp_path):
    (tmp_path / "runs").mkdir()
    for name in ("paused", "finished"):
        run = (old / name).rename(tmp_path / "runs" / name)
        stored = read_json(run / "config.json")
        stored["options"]["min_count"] = 2  # as if that had been the default
        write_json(run / "config.json", stored)
    paused = tmp_path / "runs/paused"
    assert run_folder(make_config(**OPTIONS), Stream(STREAM), paused.parent) == paused


def test_a_paused_run_finishes_with_its_fault_and_is_then_not_taken_for_a_new_one(tmp_path):
    sizes = set()

    class Sizes(Callback):
        def after_step(self, trainer):
            sizes.add(len(trainer.encoded.batch.frames))

    run = copy_of("6da19a4", tmp_path) / "newest_frames"
    options = dict(
        method="simclr", replay=False, advance=20, preset="tiny", head_dim=4, device="cpu"
    )
    assert run_folder(make_config(**options), Stream(STREAM), run.parent) == run
    assert train(STREAM, run, callbacks=[Sizes()], **options)["finished"]
    assert sizes == {5}  # where a new run takes the latest 16
    assert run_folder(make_config(**options), Stream(STREAM), run.parent) != run


KILLED = f"""
import os, signal, sys
from pathlib import Path
from babycl.experiment import train

stream, run, file = sys.argv[1:]
replace = Path.replace

def killing(path, target):
    if target.name == file:
        os.kill(os.getpid(), signal.SIGKILL)
    replace(path, target)

Path.replace = killing
train(stream, run, **{OPTIONS})
"""


@pytest.mark.parametrize(
    "release, file", [("6da19a4", "checkpoint.pt"), ("cd34458", "config.json")]
)
def test_a_kill_while_a_run_is_rewritten_loses_nothing(release, file, tmp_path):
    old = copy_of(release, tmp_path)
    before = cosine(load_model(old / "paused"))
    done = subprocess.run(
        [sys.executable, "-c", KILLED, STREAM, old / "paused", file], capture_output=True
    )
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert cosine(load_model(old / "paused")) == before
    assert train(STREAM, old / "paused", **OPTIONS)["finished"]
    assert_alike(old / "paused", old / "finished")


def test_a_later_format_is_refused(old):
    write_json(
        old / "finished/config.json", read_json(old / "finished/config.json") | {"format": 3}
    )
    with pytest.raises(UserError, match="Upgrade babycl"):
        load_model(old / "finished")
