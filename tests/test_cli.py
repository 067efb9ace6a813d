"""The `babycl` command, as a user types it."""

import json
import re
import shutil
import signal
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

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


def in_a_terminal(*words):
    "What a command says on stderr after its JSON, when stdout is a terminal; and that JSON."
    screen = StringIO()
    screen.isatty = lambda: True
    with redirect_stdout(screen), redirect_stderr(screen):
        main([str(word) for word in words])
    found = re.search(r"(?ms)^([{[]$.*^[}\]])\n\n(.*)", screen.getvalue())
    return found[2], json.loads(found[1])


def test_in_a_terminal_each_command_ends_with_a_summary(
    room, videos, trials, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *args: None)  # leave pytest its Ctrl-C
    tiny = "--preset tiny --k 1 --segment_seconds 30 --device cpu"
    expected = {
        f"prepare {videos} s --fps 1 --size 32 --dry_run": "Nothing was written",
        f"prepare {videos} s --fps 1 --size 32": "720 frames",
        f"inspect {room.stream}": "and 2 more",
        f"train s r {tiny} --stop_after 2": "Paused after 2 updates. The run is in r.",
        f"train s r {tiny} --dev {trials}": "at best",
        f"eval r --afc {trials} --nearest s": "chance 25%",
        "search r s --word ball --every 30": ".mp4 at ",
        "frames s --word ball --limit 2": "Wrote 2 frames",
        "embed r s vectors --every 30": "24 frames",
        "export r model": "words to model",
        "notebooks tutorial": "23 notebooks",
        f"compare s --methods cl-cvcl --seeds 1 --afc {trials} {tiny}": "| cl-cvcl",
        "demo --preset tiny --method cl-cvcl --k 1 --hours 0.05": "learned.png",
    }
    for command, words in expected.items():
        summary, results = in_a_terminal(*command.split())
        assert results and words in summary and len(summary.splitlines()) < 20, summary


def test_piped_output_is_only_json(stream, shell):
    done = shell("babycl", "inspect", stream)
    assert json.loads(done.stdout)["frames"] == 720 and done.stderr.count("In all:") == 1
