"""The test of words sees nothing that was trained on, and a report keeps a family's secrets."""

import json
import shutil

import numpy as np
import pytest
from colours import COLOURS, FILLERS, HOSTILE, QUICK, paint, table
from test_learner import StopWhenIdle

from babycl.core import UserError
from babycl.eval.word_table import naming_rows, score_words
from babycl.eval.words import embed_scenes
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.folds import APART, without_fold
from babycl.nets.optim import Schedule
from babycl.prepare import prepare
from babycl.report.alterations import NameMask
from babycl.report.child import by_setting
from babycl.report.page import report
from babycl.running.follow import follow
from babycl.runs import Run, load_model
from babycl.streams import Stream
from babycl.weights import read_notes


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    return paint(tmp_path_factory.mktemp("colours"))


@pytest.fixture(scope="module")
def run(colours, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(colours, folder, **QUICK)
    return folder


def page_of(runs, stream, tmp_path, **how):
    found = report(runs, stream, tmp_path / "report.html", device="cpu", **how)
    return (tmp_path / "report.html").read_text("utf-8"), " ".join(found["warnings"])


@pytest.mark.parametrize("method", ["babycl", "babycl-plus", "cvcl-offline"])
def test_no_run_is_tested_near_what_it_trained_on(method, colours, tmp_path, monkeypatch):
    shown = without_fold(Stream(colours), 3, 1)
    trained_on = set()

    class Watch(StopWhenIdle):
        def after_step(self, trainer):
            batch = trainer.encoded.batch
            trained_on.update(map(shown.in_whole, [*batch.frames, *batch.pair_frames]))

    options = QUICK | dict(method=method, k=1, folds=3, seed=1, snapshots=2)
    train(colours, tmp_path, callbacks=[Watch()], **options)
    tested = np.concatenate([*shown_to_each(tmp_path, colours, monkeypatch).values()])
    trained = np.array([*trained_on])
    same_recording = tested[:, None] // 400 == trained // 400
    assert len(trained) > 100 and abs(tested[:, None] - trained)[same_recording].min() > APART - 5


def test_a_falling_rate_gives_no_age(colours, tmp_path):
    train(colours, tmp_path, **QUICK | dict(schedule="cosine", k=2))
    rows = [row for row in score_words([tmp_path], colours).rows if row["learned"]]
    assert rows and {(r["learned_hours"], r["no_age"]) for r in rows} == {
        (None, "the learning rate fell")
    }


def test_the_command_finds_the_words_that_predict_the_scene(colours, run, tmp_path, shell):
    (tmp_path / "ages.csv").write_text(
        "item_definition,aoa\nred (colour),20\nblue*,22\ngrey/gray,30\nfillera,25\n"
    )
    flags = "--words", colours, "--aoa", "ages.csv", "--out", "."
    found = json.loads(shell("babycl", "eval", run, *flags).stdout)["words"]
    assert set(found["learned_words"]) <= {*COLOURS, "emma"} and found["learned"] >= 8
    assert found["children"]["words"] + found["children"]["unranked"] == 4
    assert not found["warnings"]
    assert "green" in found["children"]["unmatched"]

    words = {row["word"]: row for row in table(tmp_path / "words.csv")}
    assert list(words["red"])[:7] == "word heard trials accuracy low high learned".split()
    keys = "first_heard_age_months learned_age_low learned_age_months learned_age_high".split()
    ages = [float(words[found["learned_words"][0]][key]) for key in keys]
    assert ages == sorted(ages) and ages[0] >= 9.8

    events = table(tmp_path / "naming_events.csv")
    assert len(events) == sum(int(row["heard"]) for row in words.values())
    assert not any(row["utterance"].startswith("=") for row in events)  # a formula


@pytest.mark.parametrize("seed", [0, *(pytest.param(i, marks=pytest.mark.slow) for i in (1, 2))])
def test_shuffled_utterances_teach_no_word(seed, colours, tmp_path):
    train(colours, tmp_path, shuffle_utterances=True, seed=seed, **QUICK)
    found = evaluate(tmp_path, words=colours)["words"]
    assert found["tested"] > 15 and found["learned"] == 0


def shown_to_each(run, stream, monkeypatch):
    "The frames that each file of weights is shown."
    shown = {}

    def load(weights, **how):
        shown[weights] = []
        return load_model(weights, **how)

    def embed(model, read, frames):
        shown[[*shown][-1]] += frames.ravel().tolist()
        return embed_scenes(model, read, frames)

    monkeypatch.setattr("babycl.eval.namings.load_model", load)
    monkeypatch.setattr("babycl.eval.namings.embed_scenes", embed)
    score_words([run], stream)
    return shown


@pytest.mark.parametrize("method", ["babycl", "babycl-plus"])
def test_a_snapshot_is_shown_only_unseen_frames(method, colours, tmp_path, monkeypatch):
    trained_on = []

    class Watch(StopWhenIdle):
        def after_step(self, trainer):
            batch = trainer.encoded.batch
            trained_on.append(max([*batch.frames, *batch.pair_frames]))

    train(colours, tmp_path, callbacks=[Watch()], **QUICK | dict(method=method, k=1))
    shown = shown_to_each(tmp_path, colours, monkeypatch)
    assert len(shown) >= 7
    for weights, frames in shown.items():
        latest = max(trained_on[: read_notes(weights)["step"]])
        first = min(frames)  # whose scene may begin a little before its utterance
        assert first > latest + APART - 5 or first // 400 > latest // 400


def test_an_offline_run_is_tested_only_on_what_it_held_out(colours, tmp_path, monkeypatch):
    offline = QUICK | dict(method="cvcl-offline", k=2)
    train(colours, tmp_path / "all", **offline)
    with pytest.raises(UserError, match="none of it is unseen.*--holdout"):
        evaluate(tmp_path / "all", words=colours)
    assert "none of it is unseen" in page_of(tmp_path / "all", colours, tmp_path)[1]

    train(colours, tmp_path / "some", holdout=2, **offline)
    pooled, rows, _ = score_words([tmp_path / "some"], colours)
    held_out = json.loads((tmp_path / "some/config.json").read_text())["held_out"]
    tested = {row["recording"] for row in naming_rows(pooled) if row["score"] is not None}
    assert tested == {recording["name"] for recording in held_out}
    assert not any(row["learned_hours"] for row in rows)


def test_a_reversed_run_has_hours_and_no_ages(colours, tmp_path):
    train(colours, tmp_path, order="reversed", **QUICK)
    pooled, rows, _ = score_words([tmp_path], colours)
    assert any(row["learned_hours"] for row in rows)
    assert not any(row["learned_age_months"] for row in rows)
    assert next(naming_rows(pooled))["recording"] == "smiths5.mp4"


def test_a_followed_run_is_tested_on_its_snapshots(colours, tmp_path):
    options = dict(preset="tiny", device="cpu", segment_seconds=20, k=4, pair_jitter=0, average=0)
    follow(colours, tmp_path, callbacks=[StopWhenIdle()], snapshots=6, **options)
    assert 3 <= len(list(tmp_path.glob("snapshots/*"))) <= 6
    assert evaluate(tmp_path, words=colours)["words"]["accuracy"] > 0.4


def test_a_run_that_began_from_this_stream_is_refused(colours, run, tmp_path):
    train(colours, tmp_path, init=run, **QUICK | dict(k=1))
    with pytest.raises(UserError, match="had trained on these recordings"):
        evaluate(tmp_path, words=colours)


def test_a_report_holds_no_frame_sentence_or_name_unless_asked(colours, run, tmp_path):
    secrets = "image/jpeg", "secretly &lt;script", "smiths", "lit where", "by Grad-CAM++ maps"
    page, _ = page_of(run, colours, tmp_path, examples=True, keep=FILLERS)
    assert all(secret in page for secret in secrets) and HOSTILE not in page
    assert page.index("This copy holds frames") < page.index("cl-cvcl learned")

    page, _ = page_of(run, colours, tmp_path, keep="emma")
    assert not any(secret in page for secret in [*secrets, str(run), str(colours)])
    assert ">emma<" in page and 'src="http' not in page

    for examples in (False, True):
        page_of(run, colours, tmp_path, keep=FILLERS, examples=examples)
        files = [tmp_path / "report.html", *tmp_path.glob("report_figures/*.svg")]
        for text in (path.read_text("utf-8") for path in files):
            assert ">emma<" not in text and "emma " not in text and " emma" not in text


def test_seeds_are_pooled_and_methods_stand_side_by_side(colours, run, tmp_path, shell):
    train(colours, tmp_path / "second", seed=1, **QUICK)
    train(colours, tmp_path / "other", **QUICK | dict(method="cvcl-onepass"))
    twin = shutil.copytree(run, tmp_path / "twin")
    done = shell("babycl", "report", run, "second", twin, "other", "--stream", colours)
    findings = json.loads(done.stdout)["findings"]
    assert findings[0].startswith("cl-cvcl learned") and findings[1].startswith(
        "cvcl-onepass learned"
    )
    assert findings[2].startswith("cvcl-onepass scores lower than cl-cvcl")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "We ran seeds 0, 1," in page and "(s)" not in page


class Until(Schedule):
    def __init__(self, learns):
        self.learns = learns

    def __call__(self, step, progress):
        return float(self.learns(step))


def test_only_runs_of_one_setting_are_pooled(colours, tmp_path):
    def early(parts):
        parts.schedule = Until(lambda step: step < 100)

    def late(parts):
        parts.schedule = Until(lambda step: step < 5000)

    runs = [
        dict(seed=0, edit=early, segment_seconds=20),
        dict(seed=1, edit=early, segment_seconds=20.0),
        dict(seed=2, edit=late),
        dict(seed=0, order="shuffled"),
        dict(seed=1, order="shuffled"),
    ]
    for i, options in enumerate(runs):
        train(colours, tmp_path / str(i), stop_after=1, **QUICK | options)
    pooled = by_setting([Run(tmp_path / str(i)) for i in range(len(runs))], NameMask())
    assert [len(seeds) for seeds in pooled.values()] == [2, 1, 2]


def test_a_report_says_what_it_lacks(colours, run, stream, tmp_path):
    with pytest.raises(UserError, match="smiths0.mp4, which is missing"):
        page_of(run, stream, tmp_path)
    assert not (tmp_path / "report.html").exists()

    train(colours, tmp_path / "paused", stop_after=200, **QUICK)
    assert "not finished" in page_of(tmp_path / "paused", colours, tmp_path)[1]

    copy = shutil.copytree(run, tmp_path / "copy")
    min(copy.glob("snapshots/*")).write_bytes(b"damaged")
    assert "one of its files is missing, damaged" in page_of(copy, colours, tmp_path)[1]
    shutil.rmtree(copy / "snapshots")
    assert "no snapshots to test" in page_of(copy, colours, tmp_path)[1]


def test_a_short_stream_is_called_so_and_a_withdrawal_stops_the_report(videos, stream, tmp_path):
    mine = shutil.copytree(stream, tmp_path / "stream")
    train(mine, tmp_path / "run", hours=0.05, **QUICK)
    assert "too short to learn from" in page_of(tmp_path / "run", mine, tmp_path)[1]

    rows = "file,exclude\nmonth06.mp4,0:20-0:45\nmonth08.mp4,\nmonth10.mp4,\n"
    (tmp_path / "manifest.csv").write_text(rows)
    prepare(videos, mine, fps=1, size=32, manifest=tmp_path / "manifest.csv")
    with pytest.raises(UserError, match="has since been withdrawn"):
        page_of(tmp_path / "run", mine, tmp_path)
    with pytest.raises(UserError, match="withdrawn"):
        evaluate(tmp_path / "run", words=mine)
