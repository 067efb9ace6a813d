"""A withdrawal reaches everything that was made from the stream, or the command says where it remains."""

import base64
import json
import os
import re
import shutil
from contextlib import chdir, redirect_stderr
from io import BytesIO, StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from camera import film, scene, write
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from test_consent import Killed, prepare_until

import babycl.evaluation
import babycl.report.page
from babycl.compare.running import compare
from babycl.consent.origins import Withdrawn
from babycl.core import UserError
from babycl.eval.candidates import export_frames
from babycl.eval.retrieval import search
from babycl.eval.vectors import export_vectors
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.lab.copies import Copies
from babycl.learner import Learner
from babycl.prepare import prepare
from babycl.report.page import report
from babycl.running.export import save_model
from babycl.running.follow import follow
from babycl.running.monitors import Pause
from babycl.runs import Run, load_model, read_saved
from babycl.streams import Stream

TINY = dict(preset="tiny", segment_seconds=10, k=1, min_count=1, snapshots=2, device="cpu")
TINY |= dict(embed_dim=8)
SECRET = "walrus"  # an ordinary word, so that no list of names hides it
VISITOR = "marzipan"
SPAN = "day2.mp4,10-20"


def picture(day, step=1):
    "The withdrawn span has a square of magenta; the cropped margin is green."
    room = scene(day)

    def at(t):
        pixels = room(t)
        pixels[:, :8] = 0, 255, 0
        if day == 2 and 10 < t < 20:
            pixels[8:40, 24:56] = 255, 0, 255
        return pixels[::step, ::step].copy()

    return at


def transcript(day):
    rows = ["start,end,speaker,text"]
    for t in range(0, 40, 2):
        thing = ("ball", "cup", "duck", "car")[t // 2 % 4]
        secret = f" {SECRET}" if day == 2 and 10 <= t < 20 else ""
        rows.append(f"{t + 0.25},{t + 1.5},MOT,a {thing}{secret}")
    return "\n".join([*rows, f"30,31,VIS,{VISITOR}"])


def add(day):
    film(Path(f"lab/day{day}.mp4"), 40, picture(day))
    write(Path("lab"), {f"day{day}.csv": transcript(day)})


def withdraw(*rows, **options):
    write(Path("lab"), {"manifest.csv": "\n".join(["file,exclude", *rows])})
    return prepare("lab", "stream", **options)


def follow_it(run):
    caught_up = Pause(lambda trainer: trainer.position >= len(Stream("stream")))
    follow("stream", run, callbacks=[caught_up], max_words=40, **TINY)


def marked_pictures(data):
    "How many of the JPEGs in these bytes show the square or the margin."
    found = 0
    for piece in data.split(b"\xff\xd8\xff")[1:]:
        try:
            pixels = np.asarray(Image.open(BytesIO(b"\xff\xd8\xff" + piece)).convert("RGB"), int)
        except OSError:
            continue
        green = pixels[..., 1] - pixels[..., [0, 2]].max(2)
        magenta = pixels[..., [0, 2]].min(2) - pixels[..., 1]
        found += (magenta > 210).mean() > 0.1 or (green > 210).mean() > 0.05
    return found


def remains(words=(SECRET, VISITOR)):
    "The files outside the lab's folder that hold a word or a picture that was left out."
    found = []
    for path in sorted(Path().rglob("*")):
        if path.is_file() and path.parts[0] != "lab":
            data = path.read_bytes()
            inline = b"".join(map(base64.b64decode, re.findall(rb"jpeg;base64,([\w+/=]+)", data)))
            if any(word.encode() in data for word in words) or marked_pictures(data + inline):
                found.append(path.as_posix())
    return found


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    with chdir(folder):
        for day in (1, 2, 3):
            add(day)
        prepare("lab", "stream", fps=2, size=24, crop="0.25,0,1,1", drop_speakers="VIS")
    return folder


@pytest.fixture(scope="module")
def made(prepared, tmp_path_factory):
    "A project with one output of every kind."
    folder = shutil.copytree(prepared, tmp_path_factory.mktemp("made") / "project")
    with chdir(folder):
        train("stream", "run", **TINY)
        train("stream", "paused", stop_after=2, **TINY)
        train("stream", "early", hours=45 / 3600, **TINY)  # five seconds of day 2
        train("stream", "unreached", stop_after=1, vocab="online", max_words=40, **TINY)
        train("stream", "held", holdout=1, **TINY)  # day 2
        follow_it("followed")
        Learner.load("run", device="cpu").save("went_on")
        save_model("run", "model")
        prepare("lab", "other", fps=1, size=24, crop="0.25,0,1,1", drop_speakers="VIS")
        for run, start in [("child", "run"), ("grandchild", "model")]:
            train("other", run, init=start, hours=30 / 3600, vocab="online", max_words=40, **TINY)
        evaluate("run", words="stream", nearest="stream", out=True)
        evaluate("held", holdout="stream", out="scores")
        evaluate("run", words="stream", out="scores")
        report("run", "stream", "report.html", examples=True)
        export_frames("stream", ["ball", "cup"], "frames")
        export_vectors("run", "stream", "vectors")
        search(load_model("run"), Stream("stream"), "ball", csv="hits.csv")
        shutil.rmtree("other/data")
        (Path("other") / "contact_sheet.html").unlink()
    return folder


@pytest.fixture
def project(made, tmp_path, monkeypatch):
    "A copy of the whole project, whose purge must keep to the copy."
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "project"))
    yield
    assert SECRET in (made / "run/eval/naming_events.csv").read_text()


def test_one_command_takes_it_out_of_everything(project, capsys):
    holding = {path.split("/")[0] for path in remains()}
    assert holding >= {"run", "paused", "followed", "model", "child", "grandchild", "scores"}
    assert holding >= {"report.html", "frames", "vectors", "stream"}
    kept = sorted(Path("frames").glob("*/day[13]*"))
    next(Path("frames/ball").glob("day2_0016*")).rename("frames/cup/my favourite.jpg")
    rows = Path("run/eval/naming_events.csv").read_text().count("\n")

    withdraw(SPAN)
    assert not remains()
    assert sorted(Path("frames").glob("*/day[13]*")) == kept and list(
        Path("frames").glob("*/day2*")
    )
    assert Path("run/eval/naming_events.csv").read_text().count("\n") == rows - 5 * 3
    assert Path("run/model.safetensors").exists() and not Path("followed/checkpoint.pt").exists()
    assert "went_on" in holding and not Path("went_on/checkpoint.pt").exists()
    said = capsys.readouterr().err
    assert "naming_events.csv" in said and "babycl prepare lab stream --delete_weights" in said

    withdraw(SPAN, delete_weights=True)
    left = {path.parts[0] for path in Path().rglob("*") if path.suffix in (".safetensors", ".pt")}
    assert left == {"early", "unreached", "held"}
    with pytest.raises(Withdrawn):
        load_model("run")


def test_every_use_of_marked_weights_is_refused(project, trials):
    in_memory = load_model("run")
    learner, copies = Learner.load("run", device="cpu"), Copies("run", device="cpu")
    withdraw(SPAN)
    shutil.copy("run/model.safetensors", "loose.safetensors")
    marked = ["run", "paused", "followed", "model", "child", "grandchild", "loose.safetensors"]
    for weights in [*marked, next(Path("run/snapshots").iterdir())]:
        for use in (
            load_model,
            read_saved,
            lambda weights: save_model(weights, "new"),
            lambda weights: evaluate(weights, afc=trials),
            lambda weights: train("stream", "new", init=weights, **TINY),
            lambda weights: Learner(init=weights, **TINY | dict(snapshots=0)),
        ):
            with pytest.raises(Withdrawn):
                use(weights)
    for use in (
        lambda: train("stream", "run", **TINY),
        lambda: train("stream", "paused", **TINY),
        lambda: follow_it("followed"),
        lambda: Learner.load("followed"),
        lambda: Learner.load("run"),
        lambda: Learner.load("went_on"),
        lambda: learner.observe([]),
        lambda: learner.save("new"),
        lambda: copies(0),
        lambda: report("run", "stream", "new.html"),
        lambda: export_vectors("run", "stream", "new"),
        lambda: save_model(in_memory, "new"),
        lambda: evaluate(in_memory, afc=trials),
    ):
        with pytest.raises(Withdrawn):
            use()
    assert not list(Path().glob("new*"))


def test_weights_that_never_saw_it_stay_usable(project):
    withdraw(SPAN)
    for run in ("early", "unreached", "held"):
        save_model(run, f"{run}-model")
    assert evaluate("held", holdout="stream", out=True)["holdout"]["utterances"]
    assert train("stream", "held", holdout=1, **TINY)["finished"]
    report(["early", "held"], "stream", "report.html")
    assert not remains()

    withdraw("day2.mp4,2-4;10-20")
    with pytest.raises(Withdrawn):
        load_model("early")
    assert load_model("held")


def test_a_second_withdrawal_reaches_what_the_first_left(project):
    withdraw("day2.mp4,30-35")
    assert "run/eval/naming_events.csv" in remains()
    withdraw(SPAN)
    assert not remains()


def test_a_mistake_can_be_restored(project):
    before = load_model("run").project.weight
    withdraw("day1.mp4,10-20")
    withdraw(restore="day1.mp4")
    assert load_model("run").project.weight.equal(before) and load_model("grandchild")
    assert train("stream", "paused", **TINY)["finished"]
    assert load_model("paused").project.weight.equal(before)


def test_a_withdrawn_word_is_struck_from_drop_words(prepared, trials, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "project"))
    online = dict(vocab="online", max_words=40)
    train("stream", "paused", drop_words=f"cup+{SECRET}", stop_after=1, **online, **TINY)
    train("stream", "plain", drop_words="cup", stop_after=1, **TINY)
    compare("stream", methods="cl-cvcl", vary=f"drop_words={SECRET}", seeds=1, afc=trials, **TINY)
    [run] = Path("comparison/runs").glob("cl-cvcl*")
    evaluate(run, words="stream", out=True)
    save_model(run, "model")
    assert {"paused/config.json", "comparison/custom/table.md"} <= set(remains())

    withdraw(SPAN)
    assert not remains() and Run("paused").options.drop_words == "!+cup"
    withdraw(restore="day2.mp4")
    assert load_model("plain")
    with pytest.raises(Withdrawn):
        load_model("paused")


def test_no_run_keeps_a_word_from_recordings_that_it_never_saw(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "project"))
    first_day = len(Stream("stream", ["day1.mp4"])) / Stream("stream").fps / 3600
    with pytest.raises(UserError, match="never said in the recordings to train on"):
        train("stream", "early", drop_words=SECRET, hours=first_day / 2, **TINY)
    follow("stream", "behind", drop_words=SECRET, stop_after=1, max_words=40, **TINY)
    assert "behind/config.json" in remains()

    withdraw(SPAN)
    assert not remains()


def test_what_is_out_of_reach_fails_until_it_is_said_to_be_gone(project):
    train("stream", "mine", **TINY)
    shutil.move("mine", "elsewhere")
    Path("scores/holdout.csv").write_text(f"my own notes on the {SECRET}")
    for _ in range(2):
        with pytest.raises(
            UserError, match="(?s)mine is no longer there.*holdout.csv has been changed"
        ):
            withdraw(SPAN)
    assert {path.split("/")[0] for path in remains()} == {"elsewhere", "scores"}
    with pytest.raises(Withdrawn):
        load_model("elsewhere")

    shutil.rmtree("elsewhere")
    with pytest.raises(UserError, match="holdout.csv"):
        withdraw(SPAN, gone="mine")
    with pytest.raises(UserError, match="holdout.csv has been changed"):
        withdraw(SPAN, gone="scores/holdout.csv")
    Path("scores/holdout.csv").unlink()
    withdraw(SPAN, gone="scores/holdout.csv")
    withdraw(SPAN)
    assert not remains()


def test_sorted_frames_and_a_renamed_report_are_missed(project):
    report("run", "stream", "mine.html")
    shutil.move("mine.html", "first.html")
    report("run", "stream", "mine.html")
    shutil.move("frames/ball", "test")
    with pytest.raises(UserError, match="(?s)frames/ball has been moved.*mine.html is no longer"):
        withdraw(SPAN)


def test_only_a_word_folder_with_withdrawn_frames_is_missed(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "project"))
    export_frames("stream", ["ball", "cup", "duck"], "frames")
    shutil.rmtree("frames/duck")
    Path("frames/ball").rename("frames/toy")
    withdraw("day2.mp4,16-17.9")  # of the ball alone
    assert not list(Path("frames").glob("*/day2_0016*")) and list(Path("frames").glob("toy/*"))

    Path("frames/duck.csv").unlink()
    export_frames("stream", ["duck"], "frames", limit=14)
    shutil.rmtree("frames/cup")
    for _ in range(2):
        with pytest.raises(UserError, match="frames/cup has been moved or deleted"):
            withdraw(SPAN)
    withdraw(SPAN, gone=["frames/cup", "frames/duck.csv"])
    assert not remains()


def test_only_what_names_the_stream_is_touched(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "project"))
    train("stream", "run", **TINY)
    export_vectors("run", "stream", "vectors")
    shutil.rmtree("run")
    prepare("lab", "twin", fps=2, size=24, crop="0.25,0,1,1", drop_speakers="VIS")
    train("twin", "run", **TINY)
    shutil.rmtree("vectors")
    write(Path("vectors"), {"words.csv": "mine"})
    with pytest.raises(UserError, match="(?s)run is no longer there.*vectors is no longer there"):
        withdraw(SPAN)
    withdraw(SPAN, gone=["run", "vectors"])
    assert (
        SECRET in load_model("run").vocab.words and Path("vectors/words.csv").read_text() == "mine"
    )


def test_a_trial_on_a_copy_of_the_stream_leaves_the_outputs_alone(project, capsys):
    train("stream", "mine", **TINY)
    shutil.copytree("stream", "trial")
    write(Path("lab"), {"manifest.csv": f"file,exclude\n{SPAN}"})
    prepare("lab", "trial")
    assert "Withdraw there too" in capsys.readouterr().err
    assert SECRET in load_model("mine").vocab.words


@pytest.mark.parametrize(
    "module, step, work",
    [
        (babycl.evaluation, "score_words", lambda: evaluate("run", words="stream", out="late")),
        (babycl.report.page, "examine_child", lambda: report("run", "stream", "late.html")),
    ],
    ids=["eval", "report"],
)
def test_work_under_way_saves_nothing_after_a_withdrawal(module, step, work, project, monkeypatch):
    real = getattr(module, step)

    def then_withdraw(*args, **how):
        found = real(*args, **how)
        withdraw(SPAN)
        return found

    monkeypatch.setattr(module, step, then_withdraw)
    with pytest.raises(UserError, match="withdrawn"):
        work()
    assert not remains()


def test_what_is_made_is_the_owners_and_ignored_by_git(made):
    ours = [path for path in made.rglob("*") if "lab" not in path.relative_to(made).parts]
    assert not [path for path in ours if path.stat().st_mode & 0o077]
    for folder in (path for path in made.iterdir() if path.is_dir() and path.name != "lab"):
        assert (folder / ".gitignore").read_text().endswith("\n*\n"), folder
    assert not (made / ".gitignore").exists()


def test_a_group_can_share_a_stream_and_what_is_added_to_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add(1)
    with monkeypatch.context() as patch:
        patch.setenv("BABYCL_SHARE", "group")
        prepare("lab", "above/stream", fps=1, size=16)
    add(2)
    prepare("lab", "above/stream")
    train("above/stream", "run", **TINY)
    modes = {path.stat().st_mode & 0o777 for path in Path("above").rglob("*")}
    assert modes == {0o770, 0o660} and Path("run").stat().st_mode & 0o777 == 0o700
    umask = os.umask(0)
    os.umask(umask)
    assert Path("above").stat().st_mode & 0o777 == 0o777 & ~umask


def test_what_is_made_to_be_sent_does_not_say_where_the_stream_is(made):
    for path in [*made.glob("model/*"), *made.glob("report_figures/*"), *made.glob(".report*")]:
        assert b"project" not in path.read_bytes().replace(b"project.", b"").replace(
            b"projection", b""
        )
        assert b"day2" not in path.read_bytes()
    assert json.loads((made / "model/.origin.json").read_bytes())["sources"][0]["path"] == ""


def latest_run():
    return max(Path().glob("run*"), default="no run")


STEPS = {
    "add": lambda n: add(4),
    "copy": lambda n: shutil.copy("lab/day2.mp4", "lab/day5.mp4"),
    "convert": lambda n: film(  # longer, or it would be refused as the same video twice
        Path("lab/day6.avi"), 42, picture(2, step=2), codec="mpeg4", options={"b": "200k"}
    ),
    "prepare": lambda n: prepare("lab", "stream"),  # with fewer options than at first
    "train": lambda n: train("stream", f"run{n}", **TINY),
    "follow": lambda n: follow_it(f"run{n}"),
    "begin from": lambda n: train("stream", f"run{n}", init=latest_run(), **TINY),
    "evaluate": lambda n: evaluate(latest_run(), words="stream", out=True),
    "report": lambda n: report(latest_run(), "stream", "report.html", examples=True),
    "export": lambda n: save_model(latest_run(), "model"),
    "frames": lambda n: export_frames("stream", ["ball"], f"frames{n}"),
    "withdraw": lambda n: withdraw(SPAN),
}
HISTORY = st.lists(st.sampled_from(list(STEPS)) | st.integers(0, 40), max_size=6)


@settings(max_examples=12)
@given(before=HISTORY, after=HISTORY)
@example(before=["follow", "evaluate", "report", "export", "frames", 9, 14, 22], after=["convert"])
@example(before=["convert", "copy", "prepare", "frames", "train", 4], after=["train", "evaluate"])
def test_no_history_leaves_a_byte_of_it_anywhere(prepared, before, after):
    "A number is a withdrawal that is killed at its so-manyth renaming or deletion."
    with TemporaryDirectory() as tmp, redirect_stderr(StringIO()):
        with chdir(shutil.copytree(prepared, Path(tmp, "project"))):
            is_withdrawn = False
            for n, step in enumerate([*before, "withdraw", *after, "prepare"]):
                try:
                    if isinstance(step, int):
                        write(Path("lab"), {"manifest.csv": f"file,exclude\n{SPAN}"})
                        prepare_until("lab", "stream", step)
                    else:
                        STEPS[step](f"{n:02}")
                except UserError:
                    assert step not in ("withdraw", "prepare") and not isinstance(step, int)
                except Killed:
                    continue
                is_withdrawn |= step == "withdraw"
                if is_withdrawn and step in ("withdraw", "prepare"):
                    assert not remains()
            assert [r.n_frames for r in Stream("stream").recordings][:3] == [80, 59, 80]
