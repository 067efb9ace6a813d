"""The `babycl` command, as a user types it."""

import inspect
import json
import re
import shutil
import signal
import sys
from contextlib import redirect_stdout
from io import StringIO

import pytest
import torch
from PIL import Image

from babycl import __version__
from babycl.cli import app, main
from babycl.compare.running import compare
from babycl.demo import demo
from babycl.evaluation import evaluate
from babycl.flags import parse
from babycl.report.page import report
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
    quick = "--preset tiny --k 1 --segment_seconds 180".split()
    results = json.loads(shell("babycl", "train", "stream", "run", *quick).stdout)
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


@pytest.mark.parametrize(
    "words, expected",
    [
        ("train s r --segment-seconds 30 --k=4", dict(segment_seconds="30", k="4")),
        ("train --k 2 s --k 4 r", dict(k="4")),
        ("train s r --freeze --fresh false", dict(freeze=True, fresh="false")),
        ("train s r --holdout --keep 1.0", dict(holdout=0.1, keep="1.0")),
        ("train s r --holdout 1 --keep 1", dict(holdout="1", keep="1")),
        ("train s r --plugin a,b.py --plugin c.py", dict(plugin=["a,b.py", "c.py"])),
        ("prepare --dry_run v s --transcribe", dict(dry_run=True, transcribe=True)),
        ("prepare v s --transcribe tiny --child none", dict(transcribe="tiny", child="none")),
        ("prepare v s --speakers A B,C --speakers D", dict(speakers="A,B,C,D")),
        ("frames s --word ball cup --word [duck]", dict(word=["ball", "cup", "[duck]"])),
        ("eval r --detection a b --holdout s", dict(detection=("a", "b"), holdout="s")),
        ("compare --vary k=4,8 lr=1,2 --seeds 2", dict(vary="k=4,8,lr=1,2", seeds=2)),
    ],
)
def test_what_flags_take(words, expected):
    assert parse(app, words.split()).keywords == expected


@pytest.mark.parametrize(
    "words, message",
    [
        ("", "Name a command"),
        ("trian s r", "train"),
        ("train s", "RUN"),
        ("train s r extra", "extra"),
        (
            "train s r --segment-second=30",
            "no option segment_second. Did you mean segment_seconds?",
        ),
        ("train s r --weights best", "no option weights. See --help_all."),
        ("train s r --seg 30", "no option seg."),
        ("prepare v s --fps [red]fast", "[red]fast"),
        ("prepare v s --speakers", "--speakers"),
        ("eval r --weights worst", "best"),
        ("report --stream s", "Name a run"),
    ],
)
def test_a_mistyped_command_gets_one_line_and_status_2(words, message, capsys):
    with pytest.raises(SystemExit) as stop:
        main(words.split())
    out, err = capsys.readouterr()
    assert stop.value.code == 2 and not out
    assert message in err and err.count("\n") == 1


COMMANDS = [name for name in app if not name.startswith("-")]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_a_screen_and_help_all_has_every_flag(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    main([command, "--help"])
    brief = capsys.readouterr().out
    assert len(brief.splitlines()) <= 40

    example = re.search(r"Example: babycl (.*)", brief)[1]
    assert parse(app, example.split()).func is app[command].default_command

    main([command, "--help_all"])
    everything = capsys.readouterr().out
    for argument in app[command].assemble_argument_collection():
        assert argument.parameter.help and argument.name in everything, argument.name


def test_help_imports_no_torch(shell):
    program = f"""
import sys
from babycl.cli import main
for command in {COMMANDS}:
    main([command, "--help"])
    main([command, "--help_all"])
main(["--version"])
sys.exit("torch" in sys.modules)
"""
    assert shell(sys.executable, "-c", program).stdout.endswith(f"\n{__version__}\n")


@pytest.mark.parametrize(
    "command, function",
    [
        ("eval", evaluate),
        ("compare", compare),
        ("report", report),
        ("demo", demo),
    ],
)
def test_the_defaults_shown_are_those_of_python(command, function):
    arguments = app[command].assemble_argument_collection()
    shown = {each.field_info.name: each.show_default for each in arguments if each.show_default}
    declared = inspect.signature(function).parameters
    shared = shown.keys() & declared.keys()
    assert shared and all(shown[name] == str(declared[name].default) for name in shared)


def test_the_demo_shows_its_own_defaults(room):
    arguments = app["demo"].assemble_argument_collection()
    shown = {each.name: each.show_default for each in arguments}
    assert shown["--preset"] == "small" and float(shown["--segment_seconds"]) == room.event_seconds


def in_a_terminal(*words):
    "What a command prints on standard output, when that is a terminal."
    screen = StringIO()
    screen.isatty = lambda: True
    with redirect_stdout(screen):
        main([str(word) for word in words])
    return screen.getvalue()


def test_in_a_terminal_each_command_ends_with_a_summary(
    room, videos, trials, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *args: None)  # leave pytest its Ctrl-C
    tiny = "--preset tiny --k 1 --segment_seconds 30 --device cpu"
    expected = {
        f"prepare {videos} s --fps 1 --size 32 --dry_run": "Nothing was written",
        f"prepare {videos} s --fps 1 --size 32": "The stream is in s.",
        f"inspect {room.stream}": "The stream is in",
        f"train s r {tiny} --stop_after 2": "",  # see below
        f"train s r {tiny} --dev {trials}": "at best",
        f"eval r --afc {trials} --nearest s": "chance 25%",
        "search r s --word ball --every 30": ".mp4 at ",
        "frames s --word ball --limit 2": "Wrote 2 frames",
        "embed r s vectors --every 30": "24 frames",
        "export r model": "words to model",
        "notebooks tutorial": "26 notebooks",
        f"compare s --methods cl-cvcl --seeds 1 --afc {trials} {tiny}": "a plot are in",
        f"study s {tiny} --folds 2 --snapshots 2 --examples --keep_words ball": "Its tables are",
        "demo --preset tiny --method cl-cvcl --k 1 --hours 0.05 --folds 0": "learned.png",
    }
    for command, words in expected.items():
        summary = in_a_terminal(*command.split())
        assert words in summary and "{" not in summary and len(summary.splitlines()) < 12, summary
        assert "The run is in" not in summary
    assert capsys.readouterr().err.count("Paused after 2 updates. The run is in r.") == 1


def test_piped_output_is_only_json(stream, shell):
    done = shell("babycl", "inspect", stream)
    assert json.loads(done.stdout)["frames"] == 720 and done.stderr.count("In all:") == 1
