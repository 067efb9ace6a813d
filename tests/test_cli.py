"""The `babycl` command, as a user types it."""

import json
import shutil

import pytest
import torch
from PIL import Image

from babycl.cli import main
from babycl.runs import load_model


def test_prepare_train_eval(videos, trials, tmp_path, shell):
    source = shutil.copytree(videos, tmp_path / "my vidéos")
    (source / "month08.srt").unlink()
    prepared = shell("babycl", "prepare", source, "stream", "--fps", "1", "--size", "32")
    assert (
        json.loads(prepared.stdout)["frames"] == 720
        and "month08.mp4: 240 frames, no transcript" in prepared.stderr
    )

    trained = shell(
        "babycl",
        "train",
        "stream",
        "run",
        "--preset",
        "tiny",
        "--segment_seconds",
        "60",
        "--dev",
        trials,
    )
    results = json.loads(trained.stdout)
    assert "tiny preset" in trained.stderr and "too few to learn much" in trained.stderr
    assert (
        results == json.loads((tmp_path / "run" / "results.json").read_text())
        and results["embedded"] >= 720
    )
    segments = json.loads((tmp_path / "run" / "segments.json").read_text())
    assert [s["first"] for s in segments] + [720] == [0] + [s["stop"] for s in segments]
    assert len(list(tmp_path.glob("run/snapshots/*"))) == 20

    exam = shutil.copytree(trials, tmp_path / "exam")
    assert (
        json.loads(shell("babycl", "eval", "run", "--afc", exam).stdout)["afc"]["accuracy_of_all"]
        == results["dev"]
    )
    (exam / "ball").rename(exam / "zebra")
    scored = shell("babycl", "eval", "run", "--afc", exam, "--weights", "best")
    assert "zebra" in json.loads(scored.stdout)["afc"]["unknown_words"] and "zebra" in scored.stderr

    model = load_model(tmp_path / "run")
    batch = torch.stack(
        [model.preprocess(Image.new(mode, (50, 30))) for mode in ("RGB", "L", "RGBA")]
    )
    assert (model.encode_image(batch) @ model.encode_text(["ball", "a red duck"]).T).shape == (3, 2)
    assert torch.allclose(model.features(batch), model.feature_maps(batch).mean((2, 3)))


def test_a_stream_without_words(videos, tmp_path, shell):
    silent = shutil.copytree(videos, tmp_path / "silent", ignore=shutil.ignore_patterns("*.srt"))
    shell("babycl", "prepare", silent, "stream", "--fps", "0.2", "--size", "16")
    results = json.loads(shell("babycl", "train", "stream", "run", "--preset", "tiny").stdout)
    assert results["skipped"] == {"instance": 0, "temporal": 0, "cross_modal": results["updates"]}
    assert any("too few utterances" in warning for warning in results["warnings"])
    assert (
        "Add transcripts"
        in shell("babycl", "train", "stream", "other", "--method", "cl-cvcl", status=1).stderr
    )


@pytest.mark.parametrize(
    "words, message",
    [
        ("prepare nowhere out", "nowhere is not a folder"),
        ("prepare {videos} out --fps 0", "fps must be above 0"),
        ("train {videos} out", "is not a stream folder"),
        ("train {stream} {videos}", "holds other files"),
        ("train {stream} out --k eight", 'k cannot be "eight"'),
        ("train {stream} out --preset huge", "'paper', 'small' or 'tiny'"),
        ("train {stream} out --device cuda:99", "cuda:99 is not available"),
        ("train {stream} out --device cuda:99 --preset tiny", "cuda:99 is not available"),
        ("train {stream} out --dev nowhere", "nowhere: cannot read"),
        ("train {stream} out --dev {videos}", "needs one of images for each of 4 words"),
        ("eval {stream} --afc {videos}", "is not a run folder"),
    ],
)
def test_mistakes_get_a_short_message_and_leave_nothing(
    words, message, videos, stream, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as stop:
        main([word.format(videos=videos, stream=stream) for word in words.split()])
    assert message in stop.value.code and "\n" not in stop.value.code
    assert not list(tmp_path.iterdir())
