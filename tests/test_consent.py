"""What was withdrawn is gone, or babycl says that it is still there; and it never comes back unasked."""

import json
import shutil
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import openpyxl
import pytest
from camera import film, pitches_on_disk, srt, tones, write
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from babycl.consent.origins import Withdrawn
from babycl.core import UserError
from babycl.experiment import train
from babycl.prepare import inspect, prepare, preview
from babycl.running.export import save_model
from babycl.running.follow import follow
from babycl.running.monitors import Pause
from babycl.runs import load_model
from babycl.streams import Stream
from babycl.trainer import Callback

DAYS = ("day1", "day2", "day3")
TINY = dict(preset="tiny", segment_seconds=2, min_count=1)


def words_of(day):
    return srt(*((t + 0.1, t + 0.9, f"{day}word{t}") for t in range(6)))


def film_day(folder, day, sound=None):
    rng = np.random.default_rng(DAYS.index(day))
    film(
        folder / f"{day}.mp4",
        picture=lambda t: rng.integers(0, 256, (16, 16, 3), np.uint8),
        sound=sound,
    )


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    "Three videos in which every frame and every word is unlike the rest, and their whole stream."
    root = tmp_path_factory.mktemp("original")
    for day in DAYS:
        film_day(root / "lab", day)
        write(root, {f"lab/{day}.srt": words_of(day)})
    prepare(root / "lab", root / "stream")
    return root


@pytest.fixture
def lab(original, tmp_path):
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    return tmp_path / "lab"


@pytest.fixture
def out(lab):
    return lab.parent / "stream"


@pytest.fixture
def on_disk(original):
    "The seconds of a day of which some frame or word is anywhere in a folder's bytes."
    whole = Stream(original / "stream")

    def find(folder, day):
        stored = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
        first = 30 * DAYS.index(day)
        seen = {i // 5 for i in range(30) if i % 5 and whole.jpeg(first + i) in stored}
        return seen | {t for t in range(6) if f"{day}word{t}".encode() in stored}

    return find


def listing(day2="", more=""):
    return f"file,exclude,notes\nday1.mp4\nday2.mp4,{day2}\nday3.mp4\n{more}"


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("manifest.csv", listing("0.02-0.04"), "not clear that 0.02 is seconds"),
        ("manifest.csv", listing('"0,02-0,04"'), "not clear that 0,02 is seconds"),
        ("manifest.csv", listing("0:00-0:01, 0:02-0:04"), "is under notes"),
        ("manifest.csv", listing(",all"), "is under notes"),
        ("manifest.csv", listing(more="day02.mp4,all"), "Did you mean day2.mp4"),
        ("manifest.csv", listing("0002-0004"), "not clear that 0002-0004 is seconds"),
        ("manifest.csv", listing("1030-1100"), "not clear that 1030-1100 is seconds"),
        ("manifest.csv", listing(",leave out 0:02 to 0:04 please"), "is under notes"),
        ("manifest.csv", listing(",bath at 2-4 sec"), "is under notes"),
        ("manifest.csv", listing(",0:02 bis 0:04"), "is under notes"),
        ("manifest.csv", listing(",Withdrawn"), "is under notes"),
        ("manifest.csv", "file,notes,comments\nday1\nday2,sunny,0:02-0:04\nday3", "is under notes"),
        ("manifest.csv", listing(more="bath.mp4,deleted"), "not among the recordings"),
        ("manifest.csv", "file,exclude,exlude\nday1\nday2,,all\nday3", "no column exlude"),
        ("manifest.csv", listing("0:10-0:20"), "goes beyond that"),
        ("manifest.ods", "", "may be a manifest"),
        ("manifest.xls", "", "may be a manifest"),
        ("manifest.csv.txt", listing("all"), "may be a manifest"),
        ("Manifest (1).csv", listing("all"), "may be a manifest"),
        ("Copy of manifest.xlsx", "", "may be a manifest"),
        ("consent.csv", listing("all"), "may be a manifest"),
    ],
)
def test_a_doubtful_withdrawal_stops_and_says_what_is_left(name, text, message, lab, out):
    write(lab, {name: text})
    for command in (preview, prepare):
        with pytest.raises(UserError, match=f"(?s){message}.*STILL HOLD"):
            command(lab, out, skip_damaged=True)


@pytest.mark.parametrize(
    "text",
    [
        listing("2-4; 0005-0006"),
        listing("2-4,and 0:05-0:06"),
        listing("2-4", more="bath.mp4,deleted"),
        "file,exclude,date\nday1,,yesterday\nday2,2-4\nday3",
    ],
)
def test_what_is_clear_goes_and_nothing_new_is_stored(text, lab, out, on_disk):
    film(lab / "day4.mp4")
    write(lab, {"manifest.csv": f"{text}\nday4.mp4"})
    with pytest.raises(UserError):
        prepare(lab, out)
    assert on_disk(out, "day2") == {0, 1, 4, 5} and len(list(out.glob("data/*.arrow"))) == 3


@pytest.mark.parametrize(
    "text", ["file,exclude\nday2.mp4,2-4", listing(more="day2.mp4,2-4")], ids=["alone", "added"]
)
@pytest.mark.parametrize("is_new", [False, True])
def test_one_row_withdraws_that_and_loses_nothing_else(text, is_new, lab, out, on_disk, capsys):
    if is_new:
        shutil.rmtree(out)
    write(lab, {"manifest.csv": text})
    assert len(prepare(lab, out)) == 79 and on_disk(out, "day2") == {0, 1, 4, 5}
    assert "STILL" not in capsys.readouterr().err
    film(lab / "day4.mp4")
    assert len(prepare(lab, out).recordings) == (3 if "day1" in text else 4)


@pytest.mark.parametrize("place", ["lab/manifest.csv", "withdrawals.csv"])
def test_a_list_of_withdrawals_keeps_the_order_the_ages_and_the_choice(place, lab, tmp_path):
    write(lab, {"manifest.csv": "file,age_days\nday3,100\nday2,200"})
    prepare(lab, tmp_path / "new")
    write(tmp_path, {place: "file,exclude\nday2,2-4"})
    for manifest in (tmp_path / place, None):
        stream = prepare(lab, tmp_path / "new", manifest=manifest)
        found = [(r.name, r.age_days, r.n_frames) for r in stream.recordings]
        assert found == [("day3.mp4", 100, 30), ("day2.mp4", 200, 19)]


@pytest.mark.parametrize("deleted", [False, True])
def test_everything_can_be_withdrawn(deleted, lab, out, on_disk, shell):
    write(lab, {"manifest.csv": "file,exclude\nday1,all\nday2,all\nday3,all"})
    for path in lab.glob("day*") if deleted else []:
        path.unlink()
    for _ in range(2):
        assert json.loads(shell("babycl", "prepare", lab, out).stdout)["frames"] == 0
    assert not any(on_disk(out, day) for day in DAYS) and not list(out.glob("contact*"))
    with pytest.raises(UserError, match="all of it is withdrawn"):
        train(out, out.parent / "run", **TINY)


def test_another_manifest_lifts_nothing_of_the_folders_own(lab, tmp_path, on_disk):
    write(tmp_path, {"lab/manifest.csv": listing("2-4"), "other.csv": "file\nday2\nday1"})
    stream = prepare(lab, tmp_path / "new", manifest=tmp_path / "other.csv")
    assert [r.n_frames for r in stream.recordings] == [19, 30]
    assert on_disk(stream.path, "day2") == {0, 1, 4, 5}

    write(lab, {"consent.csv": "file,exclude\nday1,all"})
    with pytest.raises(UserError, match="excludes something of day1, and the manifest does not"):
        prepare(lab, tmp_path / "new")


def test_a_merged_cell_covers_all_its_rows(lab, out, on_disk):
    book = openpyxl.Workbook()
    for row in [("file", "exclude"), ("day1.mp4", "all"), ("day2.mp4",), ("day3.mp4",)]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(lab / "manifest.xlsx")
    assert [r.name for r in prepare(lab, out).recordings] == ["day3.mp4"]
    assert not on_disk(out, "day1") and not on_disk(out, "day2")


def test_each_span_is_shown_as_it_was_understood(lab, out, capsys):
    write(lab, {"manifest.csv": listing("2-0:03.5")})
    shown = "day2.mp4, 0:00:02 to 0:00:03.5: 8 frames and 2 utterances."
    for command, verb in [
        (preview, "Would withdraw"),
        (prepare, "Withdrawing"),
        (prepare, "Excluded:"),
    ]:
        command(lab, out)
        said = capsys.readouterr().err
        assert f"{verb} {shown}" in said and f"Excluded: {shown}" in said
        assert len(Stream(out)) == 90 - 8 * (command is prepare)
    assert inspect(out)["excluded"][0]["frames"] == 8


@pytest.mark.parametrize(
    "fault, options",
    [
        ({"day1.srt": "no times here"}, {}),
        ({"day3.mp4": "half a download"}, {}),
        ({"manifest.csv": listing("2-4", more="dya4.mp4")}, {}),
        ({}, dict(fps=2)),
        ({}, dict(transcripts="nowhere")),
    ],
)
def test_no_other_fault_holds_up_a_withdrawal(fault, options, lab, out, on_disk):
    write(lab, {"manifest.csv": listing("2-4")} | fault)
    with pytest.raises(UserError):
        prepare(lab, out, **options)
    assert on_disk(out, "day2") == {0, 1, 4, 5} and len(Stream(out)) == 79


def test_a_withdrawal_is_remembered_until_it_is_lifted(lab, out, on_disk, tmp_path, capsys):
    write(tmp_path, {"consent.csv": listing("2-4").replace("day3.mp4", "day3.mp4,all")})
    prepare(lab, out, manifest=tmp_path / "consent.csv")
    write(tmp_path, {"consent.csv": listing()})
    prepare(lab, out)
    assert on_disk(out, "day2") == {0, 1, 4, 5} and not on_disk(out, "day3")
    assert "Only --restore day2.mp4 brings it back" in capsys.readouterr().err

    prepare(lab, out, restore="day2")
    assert len(on_disk(out, "day2")) == 6 and not on_disk(out, "day3")


def test_it_is_remembered_even_if_the_first_run_failed(lab, tmp_path, on_disk):
    write(tmp_path, {"consent.csv": listing("all"), "lab/day1.srt": "no times here"})
    with pytest.raises(UserError, match="day1.srt"):
        prepare(lab, tmp_path / "new", manifest=tmp_path / "consent.csv")
    write(lab, {"day1.srt": words_of("day1"), "manifest.csv": listing()})
    prepare(lab, tmp_path / "new")
    assert not on_disk(tmp_path / "new", "day2")


@pytest.mark.parametrize("name", ["day2.mov", "later/bath.mp4"])
@pytest.mark.parametrize("span, left", [("all", set()), ("2-4", {0, 1, 4, 5})])
def test_another_name_does_not_bring_it_back(name, span, left, lab, out, on_disk):
    write(lab, {"manifest.csv": listing(span)})
    prepare(lab, out)
    (lab / "later").mkdir()
    (lab / "day2.mp4").rename(lab / name)
    old_row = "" if span == "all" else "day2.mp4,replaced"
    write(lab, {"manifest.csv": listing(more=old_row).replace("day2.mp4,\n", f"{name}\n")})
    prepare(lab, out)
    assert on_disk(out, "day2") == left


def test_a_deleted_video(lab, out, tmp_path, on_disk):
    (lab / "day2.mp4").unlink()
    write(lab, {"manifest.csv": listing("all")})
    for _ in range(2):
        prepare(lab, out)
    assert not on_disk(out, "day2")
    with pytest.raises(UserError, match="write deleted in place of all"):
        prepare(lab, tmp_path / "new")
    write(lab, {"manifest.csv": listing("deleted")})
    assert len(prepare(lab, tmp_path / "new").recordings) == 2


def test_a_stream_with_no_record_keeps_its_gaps(lab, out, on_disk, capsys):
    write(lab, {"manifest.csv": listing("2-4")})
    before = prepare(lab, out, rotate=90).recordings
    manifest = json.loads((out / "stream.json").read_text())
    unrecorded = manifest | dict(withdrawn={}, retired=[], seen={}, untracked_exclusions=True)
    for span, decoded in [("2-4", False), ("", True)]:
        write(out, {"stream.json": json.dumps(unrecorded)})
        write(lab, {"manifest.csv": listing(span)})
        capsys.readouterr()
        assert prepare(lab, out, rotate=90).recordings[1].frames == before[1].frames
        assert (
            on_disk(out, "day2") == {0, 1, 4, 5}
            and ("Decoded" in capsys.readouterr().err) == decoded
        )


def test_an_exclusion_holds_on_both_sides_of_a_shift(lab, out):
    write(lab, {"manifest.csv": "file,exclude,shift\nday1\nday2,1.2-1.8,-2\nday3"})
    said = {u.text: u.start for u in prepare(lab, out).utterances if "day2" in u.text}
    assert said == {"day2word2": 0.1, "day2word4": 2.1, "day2word5": 3.1}
    write(lab, {"manifest.csv": listing()})
    assert not {"day2word1", "day2word3"} & {u.text for u in prepare(lab, out).utterances}


def test_corrections_are_kept_or_their_loss_is_announced(lab, out, capsys):
    corrected = words_of("day2").replace("day2word5", "<i>day2word5</i> [laughs]")
    (lab / "day2.srt").unlink()
    write(out, {"transcripts/day2.srt": corrected})
    saved = out / "transcripts/day2.srt"
    write(lab, {"manifest.csv": listing("2-4")})
    prepare(lab, out)
    assert "<i>day2word5</i> [laughs]" in saved.read_text() and "day2word3" not in saved.read_text()

    shutil.copy(lab / "day2.mp4", lab / "day2.mov")
    write(lab, {"manifest.csv": listing("replaced", more="day2.mov")})
    for _ in range(2):
        assert sum("day2" in u.text for u in prepare(lab, out).utterances) == 4

    write(lab, {"manifest.csv": listing("all", more="day2.mov,all")})
    preview(lab, out)
    assert "with any corrections" in capsys.readouterr().err and saved.exists()
    prepare(lab, out)
    assert "with any corrections" in capsys.readouterr().err and not saved.exists()


def test_a_saved_transcript_that_cannot_be_read_is_reported(lab, out):
    write(out, {"transcripts/day2.srt": "00:00:02,000 -> 00:00:03,000\nsecret"})
    write(lab, {"manifest.csv": listing("2-4")})
    with pytest.raises(UserError, match="words of day2.mp4 are still in that file"):
        prepare(lab, out)


class Withdraw(Callback):
    "Does so while a run is under way."

    def __init__(self, lab, out, step):
        self.paths = lab, out
        self.step = step

    def after_step(self, trainer):
        self.last = trainer.step
        if trainer.step == self.step:
            write(self.paths[0], {"manifest.csv": listing().replace("day1.mp4", "day1.mp4,1-3")})
            prepare(*self.paths)


def test_a_running_run_stops(lab, out, tmp_path):
    withdraw = Withdraw(lab, out, step=5)
    for callbacks in ([withdraw], []):
        with pytest.raises(UserError, match="has since been withdrawn"):
            train(out, tmp_path / "run", callbacks=callbacks, **TINY)
    assert withdraw.last == 5


@pytest.mark.parametrize("running", [True, False])
def test_a_followed_run_gives_up_its_frames(running, lab, out, tmp_path, on_disk):
    run = tmp_path / "run"
    withdraw = Withdraw(lab, out, step=20)
    options = dict(size=16, checkpoint_seconds=0, poll_seconds=0, **TINY)
    follow(out, run, callbacks=[Pause(lambda trainer: trainer.step == 19)], **options)
    assert {1, 2} <= on_disk(run, "day1")
    if not running:
        write(lab, {"manifest.csv": listing().replace("day1.mp4", "day1.mp4,1-3")})
        prepare(lab, out)
        assert not on_disk(run, "day1") & {1, 2}
    for _ in range(2):
        with pytest.raises(UserError, match="has since been withdrawn"):
            follow(out, run, callbacks=[withdraw], **options)
    assert not (run / "checkpoint.pt").exists()


class Killed(BaseException):
    pass


def prepare_until(lab, out, fuse, **options):
    "Prepare, but die at the `fuse`th renaming or deletion, and do no more of either."
    calls = iter(range(fuse))

    def mortal(method):
        def call(*args, **how):
            if next(calls, None) is None:
                raise Killed
            return method(*args, **how)

        return call

    with (
        patch.object(Path, "replace", mortal(Path.replace)),
        patch.object(Path, "unlink", mortal(Path.unlink)),
    ):
        prepare(lab, out, **options)


VISITOR = 6000  # Hz


def pitch(day, second):
    return 400 + 300 * (6 * DAYS.index(day) + second)


def talk_of(day, more=""):
    "A visitor talks over the end of one of the mother's words."
    cues = [(t + 0.1, t + 0.9, f"MOT: {day}word{t}{more}") for t in range(6)]
    return srt(*sorted([*cues, (3.6, 3.85, "VIS: pardon")]))


@pytest.fixture(scope="module")
def voiced(tmp_path_factory):
    "The same, and every second has a sound unlike the rest."
    root = tmp_path_factory.mktemp("voiced")
    for day in DAYS:
        notes = [(t + 0.1, t + 0.9, pitch(day, t)) for t in range(6)]
        film_day(root / "lab", day, tones(*notes, (3.6, 3.85, VISITOR)))
        write(root, {f"lab/{day}.srt": talk_of(day)})
    prepare(root / "lab", root / "stream", keep_sound=True)
    return root


days = st.sampled_from(DAYS)
STEPS = st.fixed_dictionaries(
    {
        "exclude": st.dictionaries(
            days, st.sampled_from([(0, 2), (1, 3), (4, 6), (0, 6)]), max_size=2
        ),
        "broken": st.sampled_from([None, None, *DAYS]),
        "edited": days,
        "restore": st.sampled_from([None, None, None, *DAYS]),
        "sound": st.sampled_from(
            [{}, dict(drop_speakers="VIS"), dict(keep_sound=True), dict(reset="keep_sound")]
        ),
        "fuse": st.integers(0, 30) | st.just(10**6),
    }
)


def edit(lab, step, number):
    cells = {
        day: "all" if span == (0, 6) else "{}-{}".format(*span)
        for day, span in step["exclude"].items()
    }
    rows = [f"{day}.mp4,{cells.get(day, '')},keep" for day in DAYS]
    write(lab, {"manifest.csv": "\n".join(["file,exclude,shift", *rows])})
    for day in DAYS[:2]:
        text = talk_of(day, f" take{number}" if day == step["edited"] else "")
        write(lab, {f"{day}.srt": "no times here" if day == step["broken"] else text})


@settings(max_examples=25)
@given(steps=st.lists(STEPS, min_size=1, max_size=5))
def test_no_history_leaves_a_withdrawn_byte(voiced, steps):
    whole = Stream(voiced / "stream")
    with TemporaryDirectory() as tmp, redirect_stderr(StringIO()):
        shutil.copytree(voiced, tmp, dirs_exist_ok=True)
        lab, out = Path(tmp, "lab"), Path(tmp, "stream")
        (out / "transcripts").mkdir()
        (lab / "day3.srt").rename(out / "transcripts/day3.srt")  # as if Whisper had written it
        gone = {day: set() for day in DAYS}  # seconds, by runs that were not killed
        asked = {day: set() for day in DAYS}  # by any run
        is_visitor_gone = False
        keeps_sound = True  # None if a run that changed it did not finish

        for number, step in enumerate(steps):
            edit(lab, step, number)
            now = {day: set(range(*span)) for day, span in step["exclude"].items()}
            if step["restore"]:
                gone[step["restore"]] = set()
            for day, seconds in now.items():
                asked[day] |= seconds
            finished = killed = False
            try:
                prepare_until(lab, out, step["fuse"], restore=step["restore"], **step["sound"])
                finished = True
            except UserError as e:
                assert "STILL HOLD" not in str(e) or "matches nobody" in str(e)
            except Killed:
                now, killed = {}, True
            for day, seconds in now.items():
                gone[day] |= seconds

            is_visitor_gone |= "drop_speakers" in step["sound"] and not killed
            if "reset" in step["sound"]:
                keeps_sound = None if killed else False
            elif "keep_sound" in step["sound"]:
                keeps_sound = finished or None

            heard = pitches_on_disk(out)
            assert not (is_visitor_gone and VISITOR in heard)
            assert not (keeps_sound is False and heard)
            stored = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
            for i in range(len(whole)):
                day, second = DAYS[i // 30], i % 30 // 5
                if second in gone[day]:
                    assert (
                        whole.jpeg(i) not in stored and f"{day}word{second}".encode() not in stored
                    )
                    assert pitch(day, second) not in heard
                elif finished and i % 5 and second not in asked[day]:
                    assert whole.jpeg(i) in stored
                    assert pitch(day, second) in heard or not keeps_sound


@pytest.mark.parametrize("name", ["withdrawn/day2.mp4", "bath.mp4"])
def test_an_exclusion_under_a_new_name_reaches_what_was_stored(name, lab, out, on_disk):
    write(out, {"transcripts/day2.srt": words_of("day2")})
    (lab / "withdrawn").mkdir()
    (lab / "day2.mp4").rename(lab / name)
    write(lab, {"manifest.csv": f"file,exclude\nday1.mp4\nday3.mp4\n{name},all"})
    prepare(lab, out)
    assert not on_disk(out, "day2")


def test_a_renamed_video_keeps_its_corrected_transcript(lab, out):
    (lab / "day2.srt").unlink()
    write(out, {"transcripts/day2.srt": words_of("day2")})
    (lab / "day2.mp4").rename(lab / "bath.mp4")
    write(lab, {"manifest.csv": listing("all", more="bath.mp4")})
    with pytest.raises(UserError, match="(?s)write replaced in place of all\\..*STILL HOLD"):
        prepare(lab, out)
    write(lab, {"manifest.csv": listing("replaced", more="bath.mp4")})
    for _ in range(2):
        assert sum("day2" in u.text for u in prepare(lab, out).utterances) == 6


def test_renumbering_does_not_bring_it_back(lab, out, on_disk):
    write(lab, {"manifest.csv": listing("all")})
    prepare(lab, out)
    for suffix in (".mp4", ".srt"):
        for old, new in [("day3", "spare"), ("day2", "day3"), ("spare", "day2")]:
            (lab / f"{old}{suffix}").rename(lab / f"{new}{suffix}")
    write(lab, {"manifest.csv": listing()})
    prepare(lab, out)
    assert not on_disk(out, "day2")


def test_a_typing_mistake_is_not_taken_for_a_deleted_file(lab, out):
    write(lab, {"manifest.csv": listing(more="day_02.mp4,deleted")})
    with pytest.raises(UserError, match="(?s)Did you mean day2.mp4.*STILL HOLD"):
        prepare(lab, out)


def test_an_editors_backup_is_reported(lab, out):
    write(out, {"transcripts/day2.srt~": words_of("day2"), "transcripts/day20.srt": ""})
    write(lab, {"manifest.csv": listing("2-4")})
    with pytest.raises(UserError, match=r"^\S+day2.srt~ may have words.*\n.*STILL HOLD"):
        prepare(lab, out)


def test_images_whose_times_have_moved_are_refused(tmp_path):
    (tmp_path / "lab/walk").mkdir(parents=True)
    for second in range(20):
        Image.new("L", (8, 8), second).save(tmp_path / f"lab/walk/202403151200{second:02}.jpg")
    write(tmp_path, {"lab/manifest.csv": "file,exclude\nwalk,10-12"})
    assert len(prepare(tmp_path / "lab", tmp_path / "out")) == 17
    (tmp_path / "lab/walk/20240315120000.jpg").unlink()
    with pytest.raises(UserError, match="was at 3 s when a span was withdrawn, and is now at 2 s"):
        prepare(tmp_path / "lab", tmp_path / "out")


def test_a_video_that_has_changed_under_its_spans_is_refused(lab, out):
    write(lab, {"manifest.csv": listing("2-4")})
    prepare(lab, out)
    film(lab / "day2.mp4", 7)
    with pytest.raises(UserError, match="day2.mp4 has changed since.*--restore day2.mp4"):
        prepare(lab, out)
    assert len(prepare(lab, out, restore="day2.mp4")) == len(prepare(lab, out)) == 84


@pytest.mark.parametrize("place", ["run", "far/away/run"])
def test_a_run_with_no_origin_is_known_by_its_recordings(place, lab, out, tmp_path, monkeypatch):
    "As release 0.1 left them."
    monkeypatch.setenv("BABYCL_CACHE", str(tmp_path / "cache"))
    run = tmp_path / place
    train(out, run, hours=12 / 3600, snapshots=0, k=1, **TINY)
    (run / ".origin.json").unlink()
    for folder in (out / "made", tmp_path / "cache"):
        shutil.rmtree(folder)

    write(lab, {"manifest.csv": "file,exclude\nday3,2-4"})
    prepare(lab, out)
    assert load_model(run)
    write(lab, {"manifest.csv": "file,exclude\nday2,2-4"})
    prepare(lab, out)
    for weights in (run, run / "model.safetensors"):
        with pytest.raises(Withdrawn):
            save_model(weights, tmp_path / "model")


def test_a_run_is_stopped_by_a_withdrawal_and_by_nothing_else(lab, out, tmp_path):
    def go_on():
        rest = Pause(lambda trainer: trainer.step >= 30)
        follow(out, tmp_path / "run", callbacks=[rest], size=16, poll_seconds=0, **TINY)

    for shift in (0, 0.05):
        write(lab, {"manifest.csv": f"file,exclude,shift\nday1,4.2-4.4,{shift}\nday2\nday3"})
        prepare(lab, out)
        go_on()
    write(lab, {"day1.mp4": "damaged"})
    prepare(lab, out, skip_damaged=True)
    write(lab, {"manifest.csv": "file,exclude\nday1,all\nday2\nday3"})
    prepare(lab, out)
    with pytest.raises(UserError, match="has since been withdrawn"):
        go_on()


def test_words_that_run_on_into_a_withdrawn_chapter_stay_gone(tmp_path):
    film(tmp_path / "lab/GX010007.MP4")
    second = film(tmp_path / "lab/GX020007.MP4", 5)
    cues = srt((1, 2, "a duck"), (5.5, 7.5, "secret"), (8, 9, "secret"), (9, 10, "secret"))
    write(
        tmp_path,
        {"lab/GX010007.srt": cues, "lab/manifest.csv": "file,exclude\nGX010007\nGX020007,all"},
    )
    for _ in range(2):
        assert [u.text for u in prepare(tmp_path / "lab", tmp_path / "out").utterances] == [
            "a duck"
        ]
        second.unlink(missing_ok=True)
        write(tmp_path, {"lab/manifest.csv": "file\nGX010007"})
