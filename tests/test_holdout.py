"""A lab with no test images: hold recordings out, export frames, score."""

import json
import shutil
from pathlib import Path

import pytest

from babycl.compare.running import compare
from babycl.core import UserError
from babycl.eval.candidates import export_frames
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.prepare import prepare
from babycl.running.export import save_model
from babycl.runs import Run, load_model, read_metrics
from babycl.streams import Stream

QUICK = dict(method="cl-cvcl", preset="tiny", segment_seconds=120, k=1, snapshots=0)
WORDS = ["you", "the", "that", "your"]


def test_from_holding_out_to_a_score(stream, tmp_path, shell):
    def text(*words):
        return json.loads(shell("babycl", *words).stdout)

    results = text(
        "train", stream, "run", "--preset", "tiny", "--segment_seconds", "30", "--holdout"
    )
    assert [pin.name for pin in Run(tmp_path / "run").record.held_out] == ["month08.mp4"]
    assert {s["recording"] for s in json.loads((tmp_path / "run/segments.json").read_text())} == {
        "month06.mp4",
        "month10.mp4",
    }
    for first, stop in [(5, 5), (-1, 5), (0, 10**6)]:
        edited = shutil.copytree(tmp_path / "run", tmp_path / f"edited{first}")
        (edited / "segments.json").write_text(json.dumps([dict(first=first, stop=stop, label=0)]))
        with pytest.raises(UserError, match="segments.json is damaged"):
            Run(edited).segments(Stream(stream))
    assert [row["holdout"] for row in read_metrics(tmp_path / "run") if "holdout" in row][
        -1
    ] == results["holdout"]["accuracy"]

    assert all(text("frames", stream, "--word", *WORDS, "--out", "unseen", "--run", "run").values())
    scores = text("eval", "run", "--afc", "unseen", "--holdout", stream, "--alias", "your=zebra")
    assert scores["holdout"] == results["holdout"]
    assert scores["afc"]["unknown_words"] == ["zebra"] and scores["afc"]["coverage"] == 0.75


@pytest.fixture(scope="module")
def frames(stream, tmp_path_factory):
    "Test images from all along the stream."
    folder = tmp_path_factory.mktemp("frames")
    export_frames(stream, WORDS, folder, limit=4)
    return folder


def test_a_run_that_would_train_on_its_test_is_not_begun(stream, frames, tmp_path):
    with pytest.raises(UserError, match="frames that cl-cvcl is trained on"):
        compare(stream, tmp_path / "out", methods="cl-cvcl", preset="tiny", afc=frames)
    with pytest.raises(UserError, match="frames that this run is trained on"):
        train(stream, tmp_path / "run", dev=frames, **QUICK)
    assert not list(tmp_path.rglob("*.json"))


def test_weights_carry_what_they_have_seen(stream, videos, frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    anew = prepare(videos, "anew", fps=0.2, size=24).path  # the same videos, as other frames
    train(anew, "first", **QUICK)
    save_model("first", "exported")
    Path("elsewhere").mkdir()
    shutil.copy("first/model.safetensors", "elsewhere/loose.safetensors")
    shutil.rmtree("first")

    with pytest.raises(UserError, match="loose.safetensors was trained on month08.mp4"):
        train(stream, "held", init="elsewhere/loose.safetensors", holdout=1, **QUICK)
    train(stream, "second", init="elsewhere/loose.safetensors", hours=0.05, **QUICK)
    for late in frames.glob("*/month10*"):
        Path("late", late.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(late, Path("late", late.parent.name))

    monkeypatch.chdir("elsewhere")
    for weights in ("loose.safetensors", "../exported", "../second", load_model("../second")):
        with pytest.raises(UserError, match="would test its memory"):
            evaluate(weights, afc="../late")
    with pytest.raises(UserError, match="in what ../second did not train on"):
        export_frames(stream, WORDS, "unseen", run="../second")


def test_ages_hours_and_order(room, tmp_path):
    options = dict(
        preset="tiny", segment_seconds=60, k=1, min_age=10, max_age=20, hours=0.1, order="reversed"
    )
    train(room.stream, tmp_path, **options, stop_after=2)
    assert train(room.stream, tmp_path, **options)["finished"]
    segments = json.loads((tmp_path / "segments.json").read_text())
    assert list({s["recording"]: s["end"] for s in segments}.items()) == [
        ("month12.mp4", 120),
        ("month10.mp4", 240),
    ]


def test_an_age_range_needs_ages(stream, tmp_path):
    assert Stream(stream).recordings[0].age_days is None
    with pytest.raises(UserError, match="has no age.*--birth_date"):
        train(stream, tmp_path, preset="tiny", max_age=12)
