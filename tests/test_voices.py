"""`--keep_sound` stores the speech on the frames' clock, and no voice that is left out."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from camera import film, grey, pitches, pitches_on_disk, srt, tones, write
from PIL import Image
from safetensors.torch import load_file

import babycl.ingest.stretches
import babycl.prepare
from babycl.consent.origins import Withdrawn
from babycl.core import UserError
from babycl.experiment import train
from babycl.prepare import prepare, preview
from babycl.running.export import save_model
from babycl.running.follow import follow
from babycl.running.monitors import Pause
from babycl.runs import load_model
from babycl.streams import Stream, by_ear, pins, read_manifest, shuffled_speech, sounds_of

MOTHER, CHILD, VISITOR, TELEVISION = 500, 1500, 2500, 3500  # Hz
NOTES = (0.5, 2.5, MOTHER), (1.2, 1.6, CHILD), (3, 4, VISITOR), (3.8, 5, MOTHER)
TALK = srt((0.5, 2.5, "MOT: a ball"), (1.2, 1.6, "CHI: [cries]"), (3, 4, "VIS: hi"))
TALK += srt((3.8, 5, "MOT: a cup"))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("voices")
    film(root / "day1.mp4", sound=tones(*NOTES, (5.4, 5.9, TELEVISION)))
    film(root / "day2.mp4", 4, lambda t: grey(round(200 - 9 * t)), sound=tones((1, 2, MOTHER)))
    write(root, {"day1.srt": TALK, "day2.srt": srt((1, 2, "MOT: a duck"))})
    return root


@pytest.fixture
def lab(original, tmp_path):
    return shutil.copytree(original, tmp_path / "lab")


@pytest.fixture
def detector(monkeypatch):
    "One for tones. `test_sound.py` has the real one, and a voice."

    def loud_spans(sound):
        is_loud = np.abs(sound[: len(sound) // 160 * 160]).reshape(-1, 160).max(1) > 0.05
        return (np.flatnonzero(np.diff(np.r_[False, is_loud, False])).reshape(-1, 2) / 100).tolist()

    monkeypatch.setattr(babycl.ingest.stretches, "speech_spans", loud_spans)


def spans(stream):
    return np.array([u[:2] for u in by_ear(stream).utterances])


def test_the_flag_adds_sound_and_changes_nothing_else(lab, out, capsys):
    before = prepare(lab, out)
    assert not before.has_sound and not pitches_on_disk(out)
    assert preview(lab, out, keep_sound=True)["megabytes"] > preview(lab, out)["megabytes"]
    capsys.readouterr()

    after = prepare(lab, out, keep_sound=True)
    assert "Decoded" not in capsys.readouterr().err
    assert pins(after.recordings) == pins(before.recordings)
    assert after.utterances == before.utterances
    assert np.allclose(spans(after), [(0.5, 1), (1.8, 2.5), (3, 4), (3.8, 5), (1, 2)])
    assert not any(u.text for u in by_ear(after).utterances)
    assert pitches_on_disk(out) == {MOTHER, VISITOR}

    [ball] = sounds_of(after, [0])
    assert len(ball) == 2 * 16_000 and pitches(ball[:7000]) == {MOTHER}
    assert not ball[8000:20_800].any()  # where the child cried

    heard = by_ear(after)
    shuffled = shuffled_speech(heard, seed=0)
    sounds = [[bytes(u.flac) for u in each.utterances] for each in (heard, shuffled)]
    assert sounds[0] != sounds[1] and sorted(sounds[0]) == sorted(sounds[1])


def test_it_is_remembered_and_only_what_is_new_is_read(lab, out, monkeypatch):
    write(lab, {"manifest.csv": "file\nday1"})
    before = pins(by_ear(prepare(lab, out, keep_sound=True)).recordings)
    write(lab, {"manifest.csv": "file\nday1\nday2"})
    write(lab, {"day1.srt": TALK.replace("ball", "doll")})

    read = []
    read_sound = babycl.ingest.stretches.read_sound
    monkeypatch.setattr(
        babycl.ingest.stretches,
        "read_sound",
        lambda video, exclude: read.append(video.name) or read_sound(video, exclude),
    )
    stream = by_ear(prepare(lab, out))
    assert pins(stream.recordings)[:1] == before and read == ["day2.mp4"]

    (out / "data" / f"{stream.recordings[0].sound}.arrow").unlink()
    with pytest.raises(UserError, match="the sound of day1.mp4, is missing"):
        by_ear(stream)
    assert by_ear(prepare(lab, out)).recordings == stream.recordings

    assert not prepare(lab, out, reset="keep_sound").has_sound and not pitches_on_disk(out)
    assert not prepare(lab, out).has_sound


def test_a_killed_prepare_keeps_the_sound_that_it_stored(lab, out, monkeypatch):
    store_sound = babycl.prepare.store_sound
    stored = []

    def die_at_the_second(folder, recording, *more):
        stored.append(recording.name)
        if len(stored) == 2:
            raise KeyboardInterrupt
        return store_sound(folder, recording, *more)

    monkeypatch.setattr(babycl.prepare, "store_sound", die_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        prepare(lab, out, keep_sound=True)
    assert len(spans(prepare(lab, out))) == 5 and stored == ["day1.mp4", "day2.mp4", "day2.mp4"]


TIERS = """tier,start,end,text
MOT,0.5,2.5,a ball
CHI,1.2,1.6,ba
VIS,3,4,hi there
MOT,3.8,5,a cup"""


@pytest.mark.parametrize(
    "options", [dict(drop_speakers="vis"), dict(speakers="MOT"), dict(tiers="MOT")], ids=str
)
def test_a_speaker_who_is_left_out_later_is_withdrawn(options, lab, out):
    for path in lab.glob("*.srt"):
        path.unlink()
    write(lab, {"day1.csv": TIERS, "day2.csv": "tier,start,end,text\nMOT,1,2,a duck"})
    first, untouched = (r.sound for r in prepare(lab, out, keep_sound=True).recordings)
    write(lab, {"day1.csv": TIERS.replace("0.5,", "0.6,")})
    second = prepare(lab, out).recordings[0].sound

    stream = prepare(lab, out, **options)
    assert pitches_on_disk(out) == {MOTHER} and stream.recordings[1].sound == untouched
    assert np.allclose(spans(stream)[2], (4.2, 5))
    assert read_manifest(out)["retired"] == {first: 0, second: 0}


def test_with_no_transcript_only_voice_types_tell_who_speaks(lab, out, detector, capsys):
    for path in lab.glob("*.srt"):
        path.unlink()
    with pytest.raises(UserError, match="Nothing tells who speaks in day1.mp4 and 1 other video"):
        prepare(lab, out, keep_sound=True, speakers="MOT")
    with pytest.raises(UserError, match="the child's own voice cannot be left out"):
        prepare(lab, out, keep_sound=True)
    assert not out.exists()
    stream = prepare(lab, out, keep_sound=True, speakers="all")
    said = capsys.readouterr().err
    assert "Warning" not in said and "Whisper" not in said
    assert not stream.utterances and pitches_on_disk(out) == {MOTHER, CHILD, VISITOR, TELEVISION}

    turns = "0.5 2 FEM", "1.2 0.4 KCHI", "3 1 MAL", "3.8 1.2 FEM", "0 6 SPEECH"
    rows = ["SPEAKER day1 1 {} {} <NA> <NA> {} <NA> <NA>".format(*x.split()) for x in turns]
    write(lab, {"all.rttm": "\n".join(rows)})
    stream = prepare(lab, out, drop_speakers="MAL")
    assert pitches_on_disk(out) == {MOTHER, TELEVISION} and by_ear(stream).stop.max() <= 30
    assert "Warning: no sound of day2.mp4 is stored" in capsys.readouterr().err


def test_a_dropped_speaker_may_be_in_any_video_with_no_transcript(lab, out, detector):
    (lab / "day2.srt").unlink()
    assert len(spans(prepare(lab, out, keep_sound=True, speakers="all"))) == 4
    write(lab, {"day1.srt": "no times here"})
    with pytest.raises(UserError, match="day1.srt"):
        prepare(lab, out, drop_speakers="VIS")
    assert not pitches_on_disk(out)
    write(lab, {"day1.srt": TALK})
    assert len(spans(prepare(lab, out))) == 2


@pytest.mark.parametrize("is_new", [True, False])
def test_a_found_stretch_that_touches_an_exclusion_goes_whole(is_new, lab, out, detector):
    (lab / "day1.srt").unlink()
    if not is_new:
        prepare(lab, out, keep_sound=True, speakers="all")
    write(lab, {"manifest.csv": "file,exclude\nday1,0:04.5-0:04.7"})
    prepare(lab, out, keep_sound=True, speakers="all")
    assert pitches_on_disk(out) == {MOTHER, CHILD, TELEVISION}


def test_one_transcript_speaks_for_all_its_chapters(tmp_path, out):
    film(tmp_path / "lab/GX010007.MP4", 3, sound=tones((2, 3, MOTHER), seconds=3))
    film(tmp_path / "lab/GX020007.MP4", 4, sound=tones((0, 1, MOTHER), (2, 3, CHILD), seconds=4))
    write(tmp_path, {"lab/GX010007.srt": srt((2, 4, "MOT: a ball"), (5, 6, "CHI: ba"))})
    stream = prepare(tmp_path / "lab", out, keep_sound=True)
    assert pitches_on_disk(out) == {MOTHER} and np.allclose(spans(stream), [(2, 3), (3, 4)], 0.05)


@pytest.mark.parametrize(
    "rate, channels, late", [(8000, [1], 0), (44_100, [1, -1], 0), (48_000, [0, 2], 0.7)]
)
def test_any_sound_track_lands_on_the_frames_clock(rate, channels, late, tmp_path, out, detector):
    _, samples = tones((1, 2, MOTHER), seconds=2.2, rate=rate)
    sound = rate, np.outer(channels, samples).astype(np.int16)
    film(tmp_path / "lab/day1.mp4", 3, sound=sound, sound_start=late)
    stream = by_ear(prepare(tmp_path / "lab", out, keep_sound=True, speakers="all"))
    [u] = stream.utterances
    assert np.allclose(u[:2], (1 + late, 2 + late), atol=0.02)
    assert abs(stream.time(stream.middle(0)) - 1.5 - late) <= 0.2
    assert pitches(u.waveform()) == {MOTHER} and len(u.waveform()) == round(
        (u.end - u.start) * 16e3
    )


def test_recordings_with_no_sound(lab, out, tmp_path, capsys):
    film(tmp_path / "mute/day3.mp4", 2)
    (tmp_path / "images/walk").mkdir(parents=True)
    for i in range(3):
        Image.new("L", (8, 8), i).save(tmp_path / f"images/walk/{i}.jpg")
    for source, options in [("mute", {}), ("images", dict(frames_fps=1))]:
        with pytest.raises(UserError, match="No recording has a sound track"):
            prepare(tmp_path / source, out, keep_sound=True, **options)
    assert not out.exists()

    shutil.copy(tmp_path / "mute/day3.mp4", lab)
    write(lab, {"day3.srt": srt((0, 1, "MOT: hush"))})
    prepare(lab, out, keep_sound=True)
    assert "day3.mp4 has no speech whose sound" in capsys.readouterr().err
    assert [len(sound) for sound in sounds_of(Stream(out), [-2, -1])] == [16_000, 0]


TINY = dict(preset="tiny", segment_seconds=2, k=1, snapshots=0, device="cpu")
HEARING = TINY | dict(method="babycl-speech", keep=50)


@pytest.fixture(scope="module")
def studied(original, tmp_path_factory):
    "A stream with sound, and a run that reads, one that hears, and one that follows by ear."
    root = tmp_path_factory.mktemp("studied")
    with chdir(root):
        prepare(shutil.copytree(original, "lab"), "stream", size=32, keep_sound=True)
        train("stream", "reads", min_count=1, **TINY)
        train("stream", "hears", **HEARING)
        caught_up = Pause(lambda trainer: trainer.position >= 30)
        follow("stream", "follows", callbacks=[caught_up], **HEARING)
    return root


@pytest.fixture
def project(studied, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(studied, tmp_path / "project"))


def test_only_the_stream_and_a_learners_checkpoint_hold_sound(project):
    save_model("hears", "model", "none")
    files = [path for path in Path().rglob("*") if path.is_file() and path.parts[0] != "lab"]
    audible = [path for path in files if re.search(b"fLaC|RIFF|audio/|video/", path.read_bytes())]
    assert {str(path.parent) for path in audible} == {"stream/data", "follows"}
    assert VISITOR in pitches_on_disk(Path("follows"))


@pytest.mark.parametrize(
    "manifest, options",
    [
        ("day1,3.2-3.9", {}),
        ("day1,", dict(drop_speakers="VIS")),
        ("day1,", dict(reset="keep_sound")),
    ],
    ids=["span", "speaker", "sound"],
)
def test_a_withdrawal_reaches_the_runs_that_heard(manifest, options, project):
    write(Path("lab"), {"manifest.csv": f"file,exclude\n{manifest}\nday2,"})
    before = load_file("hears/model.safetensors")
    prepare("lab", "stream", **options)
    assert VISITOR not in pitches_on_disk(Path())
    assert not any(Path(run, "checkpoint.pt").exists() for run in ("hears", "follows"))
    after = load_file("hears/model.safetensors")
    assert before.pop("units.centres").any()
    assert all(x.equal(after[name]) for name, x in before.items())
    for file in Path("hears").rglob("*.safetensors"):
        assert not load_file(file)["units.centres"].any()
    for run in ("hears", "follows"):
        with pytest.raises(Withdrawn):
            load_model(run)
    if options:
        assert load_model("reads")
    if "reset" in options:
        prepare("lab", "stream", keep_sound=True)
        with pytest.raises(Withdrawn):  # its units are gone
            load_model("hears")
