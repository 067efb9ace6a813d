"""From a lab's folder to a stream that can be trusted."""

import json
import shutil
import subprocess
import sys
import time
import wave

import numpy as np
import pytest
from camera import film, grey, noise, sky, srt, write
from PIL import Image

import babycl.ingest.extract
import babycl.prepare
from babycl.core import UserError
from babycl.experiment import train
from babycl.prepare import inspect, prepare, preview
from babycl.streams import Stream
from babycl.transcripts import Utterance


@pytest.fixture
def decoded(monkeypatch):
    "The names of the videos that get decoded."
    names, read = [], babycl.ingest.extract.read_frames
    monkeypatch.setattr(
        babycl.ingest.extract,
        "read_frames",
        lambda path, *a, **k: names.append(path.name) or read(path, *a, **k),
    )
    return names


def contents(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file()
    }


def said(stream):
    "Each utterance's text, and the time shown on its first frame."
    return [
        (u.text, round(stream.image(first).mean() / 20))
        for u, first in zip(stream.utterances, stream.first)
    ]


def test_a_saycam_folder(lab, out):
    for name in ("S_20200401_0729_01", "S_20200315_0712_02", "A_20130531_0818_01"):
        film(lab / "videos" / f"{name}.mp4")
    sheet = "Video Name,Time,Speaker,Utterance\n,0:01,M,A cup.\n,0:03,S,Da!\n,0:04,Mom,[laughs]\n,,M,Oh.\n"
    write(
        lab,
        {
            "transcripts/S_20200315_0712_part 2.csv": sheet,
            "transcripts/A_20130531_0818_01.csv": "broken",
        },
    )
    before = contents(lab)
    with pytest.raises(UserError, match="2 children"):
        prepare(lab, out)
    stream = prepare(lab, out, child="S", speakers=["M", "Mom"], crop="saycam")
    assert [(r.child, r.date, round(r.age_days)) for r in stream.recordings] == [
        ("S", "2020-03-15", 225),
        ("S", "2020-04-01", 242),
    ]
    assert said(stream) == [("A cup.", 1)] and contents(lab) == before
    assert inspect(out)["dropped"] == {"another speaker": 1, "no words": 1, "no time": 1}


def test_one_file_of_narrations_for_many_videos(lab, out, capsys):
    for uid in ("u1", "u2"):
        film(lab / f"{uid}.mp4")
    told = {
        uid: [{"timestamp_sec": t, "narration_text": f"#C C lifts a {thing}"}]
        for uid, t, thing in [("u2", 2, "jug"), ("u1", 4, "pan"), ("u3", 1, "cup")]
    }
    write(
        lab,
        {
            "narration.json": json.dumps(
                {uid: {"narration_pass_1": {"narrations": n}} for uid, n in told.items()}
            )
        },
    )
    assert said(prepare(lab, out)) == [("lifts a pan", 4), ("lifts a jug", 2)]
    assert "1 video not found here, such as u3" in capsys.readouterr().err


def test_gopro_chapters_share_one_clock(lab, out):
    for name in ("GX010007", "GX020007", "GX010008"):
        film(lab / f"{name}.MP4")
    write(
        lab,
        {
            "GX020007.srt": srt((2, 3, "a duck"), (4, 5, "da da")),
            "all.rttm": "SPEAKER GX020007 1 4 1 <NA> <NA> KCHI",
        },
    )
    stream = prepare(lab, out)
    assert [(r.n_frames, list(r.files)) for r in stream.recordings] == [
        (60, ["GX010007.MP4", "GX020007.MP4"]),
        (30, ["GX010008.MP4"]),
    ]
    assert said(stream) == [("a duck", 2)] and stream.utterances[0].start == stream.time(40) == 8
    write(lab, {"GX010008.srt": srt((1, 2, "da da"))})
    with pytest.raises(UserError, match="RTTM has nothing on GX010008.MP4"):
        preview(lab, out, rttm=lab / "all.rttm")


def test_mixed_shapes_and_turns_train_together(lab, out, tmp_path):
    film(lab / "wide.mp4", picture=lambda t: sky(48, 96))
    film(lab / "tall.mp4", picture=lambda t: sky(64, 32))
    write(lab, {"manifest.csv": "File;Rotate;Crop\nwide.mp4;180;\ntall.mp4;;0 0 1 0,75\n"})
    stream = prepare(lab, out, size=32)
    wide, tall = stream.image(0), stream.image(30)
    assert (wide.shape, tall.shape) == ((32, 64, 3), (48, 32, 3)) and wide[
        0
    ].mean() < 20 < 230 < tall[0].mean()
    assert train(out, tmp_path / "run", preset="tiny", segment_seconds=2)["finished"]


def test_only_what_changed_is_decoded(lab, out, decoded):
    film(lab / "day1.mp4")
    write(lab, {"day1.srt": srt((1, 2, "a bell"))})
    prepare(lab, out)
    film(lab / "day2.mp4", picture=noise)
    write(lab, {"day1.srt": srt((1, 2, "a ball"))})
    assert said(prepare(lab, out)) == [("a ball", 1)] and decoded == ["day1.mp4", "day2.mp4"]
    write(lab, {"manifest.csv": "file,rotate\nday1,\nday2,90"})
    assert prepare(lab, out).image(30).shape == (64, 48, 3) and decoded[2:] == ["day2.mp4"]
    assert len(list((out / "data").iterdir())) == 4


@pytest.mark.parametrize("terminal", [True, False])
def test_only_a_terminal_gets_bars(terminal, lab, out, capsys, monkeypatch):
    film(lab / "day1.mp4")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    prepare(lab, out)
    shown = capsys.readouterr().err
    assert ("Decoding   0%" in shown) == ("\r" in shown) == terminal


def test_a_kill_loses_only_what_was_being_decoded(room, out, tmp_path, decoded):
    words = ["babycl", "prepare", room.videos, out, "--fps", "1", "--size", "32"]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    while process.poll() is None and not (
        (out / "stream.json").exists() and "n_frames" in (out / "stream.json").read_text()
    ):
        time.sleep(0.002)
    process.kill()
    process.wait()
    done = json.loads((out / "stream.json").read_text())
    finished = {r["name"] for r in done.get("pending", done["recordings"])}
    stream = prepare(room.videos, out, 1, 32)
    assert finished and not finished & set(decoded) and len(finished) + len(decoded) == 12
    assert stream.recordings == prepare(room.videos, tmp_path / "unbroken", 1, 32).recordings
    assert len(list((out / "data").iterdir())) == 24


def test_what_is_excluded_is_not_on_the_disk(lab, out, tmp_path):
    film(lab / "bath.mp4")
    film(lab / "withdrawn.mp4", picture=noise)
    write(
        lab,
        {
            "bath.srt": srt((0, 1, "hello"), (1.5, 2.5, "secret"), (5, 6, "bye")),
            "withdrawn.srt": srt((1, 2, "secret")),
        },
    )
    prepare(lab, out)
    (lab / "withdrawn.mp4").unlink()
    with pytest.raises(UserError, match="holds withdrawn.mp4, which is not among"):
        prepare(lab, out)

    write(tmp_path, {"consent.csv": "file,exclude\nbath.mp4,0:02-0:04\nwithdrawn.mp4,all"})
    stream = prepare(lab, out, manifest=tmp_path / "consent.csv")
    shown = [stream.image(i).mean() / 20 for i in range(len(stream))]
    assert (
        len(shown) == 19
        and not any(1.95 < t < 4.05 for t in shown)
        and said(stream) == [("hello", 0), ("bye", 5)]
    )
    assert len(list((out / "data").iterdir())) == 2 and not any(
        b"secret" in data for data, _ in contents(out).values()
    )
    assert len(prepare(lab, out)) == 19


def test_damaged_videos_are_named_together_and_skipped_on_request(lab, out, decoded):
    whole = film(lab / "a.mp4", picture=noise, movflags="faststart").read_bytes()
    for name, data in {"b.mp4": whole[: len(whole) // 2], "c.mp4": b""}.items():
        (lab / name).write_bytes(data)
    film(lab / "d.mp4")
    with pytest.raises(UserError, match=r"(?s)2 file.*b\.mp4.*c\.mp4.*--skip_damaged"):
        prepare(lab, out)
    with pytest.raises(UserError, match="is not finished"):
        Stream(out)
    assert [r.name for r in prepare(lab, out, skip_damaged=True).recordings] == ["a.mp4", "d.mp4"]
    assert decoded.count("a.mp4") == 1 and len(inspect(out)["skipped"]) == 2


def test_transcripts_that_do_not_fit(lab, out, decoded, capsys):
    film(lab / "a.mp4")
    write(
        lab,
        {
            "a.csv": "start,text\n0,hi\n1200,a duck\n4000,a cup",
            "z.srt": srt((1, 2, "lost")),
        },
    )
    with pytest.raises(UserError, match="a.csv overruns a.mp4.*milliseconds"):
        prepare(lab, out)
    assert not decoded and not out.exists() and "z.srt matches no video" in capsys.readouterr().err
    assert said(prepare(lab, out, columns="start_ms=start"))[1:] == [
        ("a duck", 1),
        ("a cup", 4),
    ]


def test_dry_run_and_inspect(lab, out, shell):
    for name in ("15.03.2024", "02.04.2024"):
        film(lab / f"{name}.mp4")
    write(lab, {"15.03.2024.srt": srt(*((t, t + 0.5, "Thank you.") for t in range(6)))})
    dry = shell("babycl", "prepare", lab, out, "--dry-run", "--birth_date", "2023-09-15")
    plan = json.loads(dry.stdout)
    assert [(r["name"], r["age_months"]) for r in plan["order"]] == [
        ("15.03.2024.mp4", 5.98),
        ("02.04.2024.mp4", 6.57),
    ]
    assert plan["frames"] == 60 and "MB of disk" in dry.stderr and not out.exists()

    made = json.loads(shell("babycl", "prepare", lab, out).stdout)
    (out / "contact_sheet.png").unlink()
    shown = shell("babycl", "inspect", out)
    assert (
        made.items() <= json.loads(shown.stdout).items() and "'Thank you.' 6 times" in shown.stderr
    )
    assert (
        made["commonest"] == {"thank": 6, "you": 6}
        and Image.open(out / "contact_sheet.png").width == 1200
    )
    assert preview(lab, out)["megabytes"] == 0


def save_frames(folder, shades):
    for name, shade in shades.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(grey(shade)).save(folder / name)


def test_folders_of_numbered_frames(lab, out):
    save_frames(lab, {f"day{day}/{n}.png": 2 * n for day in (2, 10) for n in range(40)})
    write(lab, {"day10.srt": srt((3, 4, "a ball"))})
    with pytest.raises(UserError, match="day10.srt cannot be placed.*--frames_fps"):
        prepare(lab, out)
    stream = prepare(lab, out, frames_fps=10)
    assert [(r.name, r.n_frames) for r in stream.recordings] == [("day2", 20), ("day10", 20)]
    assert said(stream) == [("a ball", 3)] and stream.first[0] == 35


def test_a_cvcl_index(lab, out):
    def entry(video, number, text, times, present):
        names = [f"{video}_{number:03}_{i:02}.jpg" for i in present]
        save_frames(
            lab / "train_5fps", {name: round(20 * times[i]) for name, i in zip(names, present)}
        )
        row = {"utterance": text, "video_filename": f"{video}.mp4", "utterance_num": number}
        return row | {"timestamps": times, "frame_filenames": names}

    early, late = "S_20200315_0712_02", "S_20200401_0729_01"
    rows = [entry(late, 1, "third", [2.0], [0]), entry(early, 10, "second", [7.0, 7.2, 8.0], [2])]
    rows += [entry(early, 2, "first", [4.0, 4.2], [0, 1]), entry(late, 2, "unseen", [5.0], [])]
    write(lab, {"train.json": json.dumps({"data": rows})})
    assert said(prepare(lab, out)) == [("first", 4), ("second", 8), ("third", 2)]

    (lab / "train_5fps" / f"{early}_002_01.jpg").unlink()
    with pytest.raises(UserError, match="_002_01.jpg: cannot read"):
        prepare(lab / "train.json", out)


def test_an_egobabyvlm_index(lab, out, tmp_path):
    save_frames(tmp_path / "frames", {f"v/v_{i}.jpg": 20 * i for i in range(1, 12)})
    rows = [
        {"utterance": "Two!", "utterance_num": 2, "frame_filenames": ["v/v_9.jpg", "v/v_10.jpg"]}
    ]
    rows += [{"utterance": "One.", "utterance_num": 1, "frame_filenames": ["v/v_2.jpg"]}]
    write(lab, {"train.json": json.dumps([row | {"video_filename": "v.mp4"} for row in rows])})
    stream = prepare(lab / "train.json", out, frames=tmp_path / "frames")
    assert stream.fps == 1 and said(stream) == [("One.", 2), ("Two!", 9)] and stream.time(2) == 9.5


def test_a_machine_transcript_can_be_corrected(lab, out, monkeypatch):
    hum = (8000, (9000 * np.sin(np.arange(48_000) / 3)).astype(np.int16))
    for name in ("a", "b"):
        film(lab / f"{name}.mp4", sound=hum)
    film(lab / "mute.mp4")
    write(lab, {"a.srt": srt((1, 2, "typed"))})
    heard = [Utterance(2, 3, " a bell"), Utterance(5, 6, " secret")]
    monkeypatch.setattr(babycl.prepare, "whisper", lambda model, language: lambda sound: heard)
    assert said(prepare(lab, out, transcribe=True)) == [("typed", 1), ("a bell", 2), ("secret", 5)]

    saved = out / "transcripts" / "b.srt"
    saved.write_text(saved.read_text().replace("bell", "ball"))
    write(lab, {"manifest.csv": "file,exclude\na\nb,4.5-end\nmute"})
    for options in ({}, {"transcribe": True}):
        assert said(prepare(lab, out, **options)) == [("typed", 1), ("a ball", 2)]
    assert "secret" not in saved.read_text()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng to speak")
def test_the_real_whisper(lab, out, tmp_path, shell):
    shell(
        "espeak-ng",
        "-s",
        "130",
        "-w",
        "said.wav",
        "Good morning. Look at the little red ball. Do you want some water?",
    )
    with wave.open(str(tmp_path / "said.wav")) as f:
        rate, speech = f.getframerate(), np.frombuffer(f.readframes(f.getnframes()), np.int16)
    film(lab / "a.mp4", 10, sound=(rate, speech))
    shell("babycl", "prepare", lab, out, "--transcribe", "openai/whisper-tiny", "--language", "en")
    text = " ".join(u.text for u in Stream(out).utterances).lower()
    assert "morning" in text and "water" in text and (out / "transcripts" / "a.srt").exists()


def test_a_span_must_fit_its_chapter(lab, out):
    film(lab / "GX010007.MP4")
    film(lab / "GX020007.MP4", picture=noise)
    write(lab, {"GX010007.srt": srt((1, 2, "a duck"), (5.5, 7, "secret"), (6.2, 7, "secret"))})
    write(lab, {"manifest.csv": "file,exclude\nGX010007,0:08-0:10\nGX020007,"})
    with pytest.raises(UserError, match="row 2: GX010007.MP4 ends at 0:00:06"):
        prepare(lab, out, skip_damaged=True)
    for span, left in [("0:04-0:10", [*range(4), 11]), ("0:04-9:00", [*range(4)])]:
        write(lab, {"manifest.csv": f"file,exclude\nGX010007,{span}\nGX020007,"})
        for folder in (out, out.with_name(f"new{len(left)}")):
            stream = prepare(lab, folder, fps=1)
            assert [stream.time(i) for i in range(len(stream))] == left
            assert said(stream) == [("a duck", 1)]
    out = out.with_name("whole")
    write(lab, {"manifest.csv": "file,exclude\nGX010007,\nGX020007,all"})
    assert said(prepare(lab, out)) == [("a duck", 1)]


def test_a_picture_that_starts_after_its_sound(lab, out):
    film(lab / "a.mkv", start=2, sound=(8000, np.zeros(64_000, np.int16)))
    write(lab, {"manifest.csv": "file,exclude\na,3-4", "a.srt": srt((5, 6, "a duck"))})
    with pytest.raises(UserError, match=r"(?s)after the sound.*a.mkv,-2"):
        prepare(lab, out)
    write(lab, {"manifest.csv": "file,exclude,shift\na,3-4,-2", "a.srt": srt((7, 7.5, "a duck"))})
    stream = prepare(lab, out)
    assert said(stream) == [("a duck", 5)]
    assert not any(1 <= stream.time(i) <= 4 for i in range(len(stream))) and len(stream) > 10


def test_a_manifest_is_never_misapplied_or_overlooked(lab, out):
    for day in ("day1", "day2"):
        film(lab / day / "a.mp4", picture=noise if day == "day2" else None)
    prepare(lab, out)
    (lab / "day2" / "a.mp4").unlink()
    write(lab, {"notes/manifest.csv": "file,exclude\nday1/a.mp4,\nday2/a.mp4,all"})
    with pytest.raises(UserError, match="manifest.csv is not at the top"):
        prepare(lab, out)
    assert [r.name for r in prepare(lab, out, manifest=lab / "notes/manifest.csv").recordings] == [
        "day1/a.mp4"
    ]


@pytest.mark.parametrize(
    "names",
    [
        ["ann_2024-03-01", "bob_2024-03-09"],
        ["ann/day1", "bob/day1"],
        ["P01_01", "P02_01"],
    ],
)
def test_names_that_hint_at_several_children(names, lab, out):
    for name in names:
        film(lab / f"{name}.mp4", seconds=1)
    with pytest.raises(UserError, match="2 children.*--child all"):
        prepare(lab, out)
    assert preview(lab, out, child=names[0][:3])["recordings"] == 1
    prepare(lab, out, child="all")
    assert len(prepare(lab, out).recordings) == 2


def test_a_misnamed_transcript_is_not_lost(lab, out):
    film(lab / "day1.mp4", seconds=2)
    write(lab, {"Day 1 final.srt": srt((1, 2, "a duck"))})
    with pytest.raises(UserError, match="Day 1 final.srt matches no video"):
        preview(lab, out)
    write(lab, {"day1.srt": srt((1, 2, "a duck"))})
    assert preview(lab, out)["utterances"] == 1


def test_babyview_names(lab, out):
    week = "05.08.2023-05.14.2023"
    names = [
        f"00990001_GL010042_{week}_05.13.2023-9.30am_processed",
        f"00990001_LUNA_2023_05_14_H10M02S33_{week}_05.14.2023-NA",
        "00990001_2023-06-01_1_rec9xQ_processed",
    ]
    for name in [*names, f"00990002_LUNA_2023_05_09_H10M02S33_{week}_05.09.2023-NA_processed"]:
        film(lab / f"{name}.mp4", seconds=2)
    write(lab, {"00990001_2023-06-01_1_rec9xQ.srt": srt((1, 2, "a duck"))})
    with pytest.raises(UserError, match="2 children: 00990001, 00990002"):
        preview(lab, out)
    order = preview(lab, out, child="00990001")["order"]
    assert [row["name"] for row in order] == [f"{name}.mp4" for name in names]
    assert [row["utterances"] for row in order] == [0, 0, 1]


def test_columns_in_milliseconds_are_named_once(lab, out, capsys):
    film(lab / "a.MOD", codec="mpeg2video", format="mpeg")
    write(lab, {"a.csv": "start,end,speaker,text\n1000,2000,MOT,a duck"})
    with pytest.raises(UserError, match="If the ends are in milliseconds"):
        prepare(lab, out, columns="start_ms=start")
    assert said(prepare(lab, out, columns="start_ms=start,end_ms=end")) == said(prepare(lab, out))
    assert "As before, with --columns." in capsys.readouterr().err
