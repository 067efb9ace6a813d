"""A lab with no test images: hold recordings out, export frames, score."""

import json

import pytest

from babycl.core import UserError
from babycl.eval.candidates import export_frames
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.runs import Run, read_metrics
from babycl.streams import Stream


def test_from_holding_out_to_a_score(stream, tmp_path, shell, capsys):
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
    assert [row["holdout"] for row in read_metrics(tmp_path / "run") if "holdout" in row][
        -1
    ] == results["holdout"]["accuracy"]

    words = ["you", "the", "that", "your"]
    assert all(text("frames", stream, "--word", *words, "--out", "unseen", "--run", "run").values())
    scores = text("eval", "run", "--afc", "unseen", "--holdout", stream, "--alias", "your=zebra")
    assert scores["holdout"] == results["holdout"] and scores["afc"]["images_trained_on"] == 0
    assert scores["afc"]["unknown_words"] == ["zebra"]

    export_frames(stream, words, tmp_path / "any")
    assert (
        evaluate(tmp_path / "run/model.safetensors", tmp_path / "any")["afc"]["images_trained_on"]
        > 0
    )
    assert "frames that this run trained on" in capsys.readouterr().err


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
