"""The online learner is BabyCL+, stays within its budget, and can be stopped anywhere."""

import gc
import json
import shutil
import subprocess
import sys
import threading
import time
import tracemalloc
from functools import partial
from io import BytesIO

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from babycl.core import UserError
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.explore import _held
from babycl.learner import Learner
from babycl.prepare import prepare
from babycl.replay.budget import BudgetMemory
from babycl.replay.sources import Arrival, Playback
from babycl.replay.store import FrameStore
from babycl.running.export import save_model
from babycl.running.follow import follow
from babycl.running.monitors import Pause
from babycl.runs import Run, load_model, read_metrics
from babycl.streams import Stream
from babycl.trainer import Callback
from babycl.transcripts import Utterance

TINY = dict(preset="tiny", segment_seconds=30, k=4, device="cpu")
PICTURE = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)


def recordings(stream):
    for one in (Stream(stream, [r.name]) for r in Stream(stream).recordings):
        yield [(one.time(i), one.jpeg(i)) for i in range(len(one))], one.utterances


def as_if_live(stream):
    stream = Stream(stream)
    for arrival in Playback(stream):
        yield from ((stream.time(i), stream.jpeg(i)) for i in arrival.frames)
        yield from (stream.utterances[i] for i in arrival.pairs)


def same(a, b):
    torch.testing.assert_close(a.state_dict(), b.state_dict(), rtol=0, atol=0)
    assert a.vocab.words == b.vocab.words != []


class StopWhenIdle(Callback):
    def while_waiting(self, trainer):
        trainer.paused = True


@pytest.mark.parametrize("options", [dict(keep=100), dict(keep=0, memory_mb=0.1, mm_frac=0.5)])
def test_a_learner_is_babycl_plus_and_survives_saving(options, stream, tmp_path):
    train(stream, tmp_path / "run", method="babycl-plus", **TINY | options)
    learner = Learner(
        fps=1, size=32, **TINY | options, callbacks=[pause := Pause(lambda trainer: False)]
    )
    items = as_if_live(stream)
    for _ in range(3):
        stop = learner.trainer.step + 7
        pause.when = lambda trainer, stop=stop: trainer.step == stop
        learner.observe(items)
        learner.save(tmp_path / "saved")
        learner, pause.when = (
            Learner.load(tmp_path / "saved", callbacks=[pause]),
            lambda trainer: False,
        )
        assert learner.trainer.step == stop
    learner.observe(items)
    same(learner.model, load_model(tmp_path / "run"))


def test_after_a_pause_its_time_says_where_to_go_on(stream):
    (frames, said), whole = next(recordings(stream)), Learner(fps=1, **TINY)
    whole.observe(frames, said[::-1])
    parts = Learner(fps=1, **TINY, callbacks=[pause := Pause(lambda trainer: trainer.step == 9)])
    parts.observe(frames, said)
    pause.when = lambda trainer: False
    parts.observe([f for f in frames if f[0] > parts.time], [u for u in said if u.end > parts.time])
    same(parts.model, whole.model)


def test_a_run_on_a_stream_folder_saves_no_frames_or_sentences(stream, tmp_path):
    results = train(stream, tmp_path, method="babycl-plus", **TINY)
    store = Run(tmp_path).checkpoint()["parts"]["memory"]["store"]
    assert not len(store["jpegs"]) and not store["utterances"] and len(store["pairs"])
    assert results["frames_held"] == int(0.06 * 720)


@given(
    st.lists(st.tuples(st.floats(-3, 3), st.integers(0, 300), st.booleans()), max_size=150),
    st.integers(8, 30),
    st.integers(6000, 30_000),
    st.sampled_from([(0, 4), (4, 4), (4, 0)]),
)
def test_the_budget_holds_whatever_comes(steps, frames, nbytes, batch):
    store = FrameStore(None)
    memory = BudgetMemory(store, 5, frames, nbytes, *batch, segment=9)
    now = 0.0
    for i, (gap, length, speaks) in enumerate(steps):
        if speaks:
            arrival = Arrival.of_pair(i, [Utterance(now - abs(gap), now + 1, "é" * length)])
        else:
            now += gap + 2.5
            arrival = Arrival.of_frame(i, [(now, b"x" * length)])
        store.receive(arrival)
        memory.admit(arrival)
        pages = memory.visual.pages + memory.multimodal.pages
        assert set(store._images) == {*dict(memory.waiting), *sum(pages, [])}
        assert set(store._utterances) == set(store._speech) == set(memory.multimodal.ids)
        kept = [jpeg for _, jpeg in store._images.values()]
        kept += [u.text.encode() for u in store._utterances.values()]
        assert memory.nbytes == sum(len(x) + 400 for x in kept) <= nbytes and memory.peak <= frames


@pytest.mark.slow
def test_memory_is_flat_at_ten_and_a_hundred_budgets():
    learner, used, fed = Learner(**TINY | dict(k=1, segment_seconds=30), memory_mb=0.05), {}, 0
    Image.fromarray(PICTURE).save(file := BytesIO(), "JPEG", quality=90)

    def life(until):
        nonlocal fed
        while fed * len(file.getvalue()) < until * 0.05 * 2**20:
            yield (fed := fed + 1) / 5, bytes(file.getbuffer())
            yield from [(fed / 5 - 1, fed / 5, f"toy{fed % 7} here")] * (fed % 10 == 0)

    tracemalloc.start()
    for times in (10, 100):
        learner.observe(life(times))
        sys._clear_type_cache()  # Python's own, which is bounded but fills slowly
        gc.collect()
        used[times] = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert used[100] - used[10] < 0.05 * 2**20 / 2 and learner.trainer.step > 5


def test_images_of_every_kind_and_a_fast_camera():
    Image.fromarray(PICTURE).save(png := BytesIO(), "PNG")
    kinds = [
        PICTURE,
        Image.fromarray(PICTURE),
        Image.fromarray(PICTURE).convert("RGBA"),
        png.getvalue(),
    ]
    learner = Learner(**TINY)
    learner.observe((np.float32(i / 30), kinds[i // 6 % 4]) for i in range(60))
    kept = learner.trainer.parts.memory.store._images.values()
    assert learner.status()["frames"] == 10 and len({jpeg for _, jpeg in kept}) == 1


def test_speech_may_be_late_and_is_counted_if_too_late():
    learner = Learner(**TINY)
    learner.observe(
        [*((i / 5, PICTURE) for i in range(100)), (15, 16, "in time"), (2, 3, "too late")]
    )
    assert learner.trainer.parts.memory.multimodal.pages == [[75, 76, 77, 78, 79]]
    assert learner.status()["missed"] == len(learner.trainer.warnings) == 1


@pytest.mark.parametrize(
    "item, message",
    [
        (PICTURE, "Expected a frame"),
        ((float("nan"), PICTURE), "Expected a frame"),
        ((3, 2, "backwards"), "Expected a frame"),
        ((1, PICTURE / 255), "uint8"),
        ((1, PICTURE.transpose(2, 0, 1)), "height, width, 3"),
        ((1, "frame.jpg"), "file's bytes"),
        ((1, b"not a picture"), "frame at 1 s"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_item_is_refused_and_loses_nothing(item, message):
    learner = Learner(**TINY)
    with pytest.raises(UserError, match=message):
        learner.observe([(0, PICTURE), item])
    learner.observe([(2, PICTURE)])
    assert learner.status()["frames_held"] == 2


def test_another_thread_may_ask_and_save(stream, tmp_path):
    (frames, said), alone, asked = (
        next(recordings(stream)),
        Learner(fps=1, **TINY),
        Learner(fps=1, **TINY),
    )
    alone.observe(frames, said)
    (thread := threading.Thread(target=asked.observe, args=(frames, said))).start()
    while thread.is_alive():
        asked.name(PICTURE)
        asked.save(tmp_path)
        time.sleep(0.02)
    same(alone.model, asked.model)
    assert [word for word, _ in asked.name(PICTURE, "cup")] == ["cup"]


def test_following_is_the_same_in_pieces(videos, stream, trials, tmp_path):
    how = TINY | dict(callbacks=[StopWhenIdle()], memory_mb=0.1, dev=trials)
    whole = follow(stream, tmp_path / "whole", **how)
    (growing := tmp_path / "videos").mkdir()
    for i, file in enumerate(sorted(videos.iterdir())):  # each video comes before its transcript
        shutil.copy2(file, growing)
        prepare(growing, tmp_path / "stream", fps=1, size=32)
        follow(tmp_path / "stream", tmp_path / "run", **how, stop_after=16 * i - 5 if i else 0)
        status = follow(tmp_path / "stream", tmp_path / "run", **how)
    assert status == whole and whole["frames"] == 720
    same(load_model(tmp_path / "run"), load_model(tmp_path / "whole"))
    scores = [row["dev"] for row in read_metrics(tmp_path / "run") if "dev" in row]
    assert (
        len(scores) == 3
        and evaluate(tmp_path / "run", afc=trials)["afc"]["accuracy_of_all"] == scores[-1]
    )

    with pytest.raises(UserError, match="Add --follow"):
        train(stream, tmp_path / "run")
    (manifest := tmp_path / "manifest.csv").write_text(
        "file,exclude\nmonth06.mp4,0:10-0:20\nmonth08.mp4,\nmonth10.mp4,\n"
    )
    prepare(growing, tmp_path / "stream", fps=1, size=32, manifest=manifest)
    with pytest.raises(UserError, match="has since been withdrawn"):
        follow(tmp_path / "stream", tmp_path / "run", **how)


def test_a_followed_run_keeps_its_place_when_opened_as_a_learner(stream, tmp_path):
    how = TINY | dict(callbacks=[StopWhenIdle()], size=16, k=1)
    status, rows = follow(stream, tmp_path, **how), read_metrics(tmp_path)
    Learner.load(tmp_path).save(tmp_path)
    assert follow(stream, tmp_path, **how) == status and read_metrics(tmp_path) == rows != []
    assert len(_held(Run(tmp_path), Run(tmp_path).training_stream(stream))["pairs"]) > 50
    with pytest.raises(UserError, match="begun with size = 16"):
        Learner.load(tmp_path, size=32)


def test_no_option_is_lost_on_a_learner(stream, capsys):
    learner = Learner(fps=1, **TINY, stop_after=2, snapshots=0, short=9)
    learner.observe(*next(recordings(stream)))
    assert learner.trainer.step == 2 and "no use for: short" in capsys.readouterr().err
    with pytest.raises(UserError, match="need a run folder"):
        Learner(**TINY, tensorboard=True)
    with pytest.raises(UserError, match='does not know "zebra"'):
        learner.name(PICTURE, ["zebra"])


def test_a_repeated_time_is_no_new_recording():
    learner = Learner(**TINY)
    learner.observe([*((t, PICTURE) for t in (0, 0.2, 0.4, 0.4, 0.6)), (0, 0.3, "late")])
    assert (learner.status()["frames"], learner.status()["missed"]) == (4, 0)


def test_an_exported_model_is_never_written_into(trials, stream, tmp_path):
    (learner := Learner(fps=1, **TINY)).observe(*next(recordings(stream)))
    save_model(learner.model, folder := tmp_path / "v1.0")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for misuse in (
        learner.save,
        partial(train, stream),
        partial(follow, stream),
        lambda run: Run(run).training_stream(stream),
    ):
        with pytest.raises(UserError, match="is an exported model"):
            misuse(folder)
    evaluate(folder / "model.safetensors", afc=trials, out=True)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert (tmp_path / "eval/v1.0/afc.json").exists()


def test_the_command_follows_until_it_is_stopped(videos, tmp_path):
    def wait():
        assert any("waiting for" in line for line in process.stderr)

    growing = shutil.copytree(
        videos, tmp_path / "videos", ignore=shutil.ignore_patterns("month10.*")
    )
    prepare(growing, tmp_path / "stream", fps=1, size=32)
    words = ["babycl", "train", "stream", "run", "--follow", "--preset=tiny"]
    process = subprocess.Popen(
        words, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    try:
        wait()
        for file in videos.glob("month10.*"):
            shutil.copy(file, growing)
        prepare(growing, tmp_path / "stream", fps=1, size=32)
        wait()
        process.terminate()
        assert (
            json.loads(process.communicate(timeout=60)[0])["frames"] == 720
            and process.returncode == 143
        )
    finally:
        process.kill()


@pytest.mark.parametrize("saving", [False, True])
def test_a_pause_drops_nothing_that_was_read_ahead(saving, stream, tmp_path):
    frames, utterances = next(recordings(stream))
    options = TINY | dict(fps=1, size=32)
    whole = Learner(**options)
    whole.observe(frames, utterances)

    class PauseOften(Callback):
        def after_step(self, trainer):
            trainer.paused = trainer.step % 3 == 0

    pause = PauseOften()
    learner = Learner(**options, callbacks=[pause])
    seen = iter(frames)
    said = iter(utterances)
    learner.observe(seen, said)
    while learner.trainer.paused:
        if saving:
            learner.save(tmp_path)
            learner = Learner.load(tmp_path, callbacks=[pause])
        learner.observe(seen, said)
    assert learner.status() == whole.status()
    same(learner.model, whole.model)


def test_following_may_start_again_with_other_options_if_nothing_was_saved(stream, tmp_path):
    class Crash(Callback):
        def before_fit(self, trainer):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        follow(stream, tmp_path, callbacks=[Crash()], **TINY | dict(k=1))
    assert follow(stream, tmp_path, stop_after=2, **TINY)["updates"] == 2
    assert Run(tmp_path).options.k == TINY["k"]


@pytest.mark.parametrize("method", ["babycl-plus", "babycl-locate"])
def test_train_learner_and_follow_leave_the_same_records(method, stream, tmp_path):
    options = TINY | dict(method=method, keep=100, memory_mb=256, log_every=5)
    train(stream, tmp_path / "train", **options)
    follow(stream, tmp_path / "follow", callbacks=[StopWhenIdle()], size=32, **options)
    learner = Learner(fps=1, size=32, **options)
    items = list(as_if_live(stream))
    for half in (items[:400], items[400:]):
        learner.observe(half)
        learner.save(tmp_path / "learner")
        learner = Learner.load(tmp_path / "learner", log_every=5)

    def losses(name):
        return [(row["step"], row["loss"]) for row in read_metrics(tmp_path / name)]

    def results(name):
        return json.loads((tmp_path / name / "results.json").read_bytes())

    assert len(losses("train")) > 10
    for name in ("learner", "follow"):
        assert losses(name) == losses("train")
        assert results(name).keys() == results("train").keys()
        assert results(name)["updates"] == results("train")["updates"]
