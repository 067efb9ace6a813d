"""Files as labs' tools write them. `awkward/expected.json` has the right values."""

import json
from datetime import time
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from camera import film, grey, noise, srt, write
from matplotlib.colors import rgb_to_hsv

from babycl.core import UserError
from babycl.eval.wordbank import read_aoa
from babycl.prepare import inspect, prepare
from babycl.transcripts import read_transcript
from babycl.video import read_frames

FILES = Path(__file__).parent / "awkward"
EXPECTED = json.loads((FILES / "expected.json").read_bytes())
TRANSCRIPTS = [name for name, case in EXPECTED.items() if case["call"] == "read_transcript"]
NEEDS = {
    "legacy_encoding_misread.srt": dict(encoding="gbk"),
    "legacy_encoding_refused.srt": dict(encoding="gbk"),
    "no_header.csv": dict(columns="text=1,start=2,end=3"),
}


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_transcript(name):
    found = read_transcript(FILES / name, **NEEDS.get(name, {}))
    assert [list(u) for u in found] == EXPECTED[name]["utterances"]


def test_a_file_that_needs_an_option_names_it():
    for name, line in [("misread", 7), ("refused", 3)]:
        with pytest.raises(
            UserError, match=f"{name}.srt, line {line}: .* is not UTF-8.*--encoding"
        ):
            read_transcript(FILES / f"legacy_encoding_{name}.srt")
    with pytest.raises(UserError, match="--columns text=1,start=2,end=3"):
        read_transcript(FILES / "no_header.csv")


@pytest.mark.parametrize(
    "table, message",
    [
        ('start,end,text\n990,995,a\n"1,205","1,207",b', "1,205 could be 1205 or 1.205"),
        ("start;end;text\n990;995;a\n1.205;1.207;b", "1.205 could be 1205 or 1.205"),
        ("start,end,text\n00:05:00,00:07:00,a", "minutes:seconds for hours:minutes"),
        ("start,text\n23:50,a\n24:10:00,b", "row 3: times such as 24:10:00"),
        ("onset,offset,text\n1000,2400,a", "look like milliseconds"),
        ("start,duration,text\n1000,1400,a", "look like milliseconds"),
    ],
)
def test_times_that_can_be_read_in_two_ways(table, message, tmp_path):
    write(tmp_path, {"a.csv": table})
    with pytest.raises(UserError, match=message):
        read_transcript(tmp_path / "a.csv")


@pytest.mark.parametrize(
    "table, starts",
    [
        ('start_ms,end_ms,text\n990,"1,100",a\n"1,205","2,207",b', [0.99, 1.205]),
        ("start;end;text\n1,205;2,5;a\n120;121;b", [1.205, 120]),
        ("start,end,text\n1.205,2.125,a\n119.125,120,b", [1.205, 119.125]),
        ("start_s,end_s,text\n0,120,a", [0]),
        ("0,1,2\n3,4,a", [3]),
    ],
)
def test_times_that_can_be_read_in_one(table, starts, tmp_path):
    write(tmp_path, {"a.csv": table})
    columns = "start=0,end=1,text=2" if table.startswith("0") else None
    assert [u.start for u in read_transcript(tmp_path / "a.csv", columns=columns)] == starts


def test_a_workbook_that_took_minutes_for_hours(tmp_path):
    book = openpyxl.Workbook()
    for row in [("start", "text"), (time(0, 5), "a"), (time(2, 7), "b")]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(UserError, match="minutes:seconds for hours:minutes"):
        read_transcript(tmp_path / "a.xlsx")


def test_speech_that_only_looks_like_markup_is_kept(tmp_path):
    texts = ["Look: a duck", "A *big* dog.", "(be)cause", "R&D at www.zoo.org", "No."]
    write(tmp_path, {"a.srt": srt(*((i, i + 1, text) for i, text in enumerate(texts)))})
    assert [u[2:] for u in read_transcript(tmp_path / "a.srt")] == [(text, None) for text in texts]


def test_senses_of_a_word():
    case = EXPECTED["wordbank_senses.csv"]
    assert case["includes"].items() <= read_aoa(FILES / "wordbank_senses.csv").items()


def test_hdr():
    _, image = next(read_frames(FILES / "hdr_pq.mp4"))
    assert rgb_to_hsv(image[8, 8] / 255)[1] > EXPECTED["hdr_pq.mp4"]["min_hsv_saturation"]


def test_a_mirror_flag():
    _, image = next(read_frames(FILES / "mirror_flag.mp4"))
    redness = image[..., 0].astype(int) - image[..., 2]
    assert image.shape[:2] == (48, 64) and redness[4, -4] > 100 > redness[4, 4]


def files_of(stream):
    return [name for recording in stream.recordings for name in recording.files]


@pytest.mark.parametrize("name", ["damaged_chapter", "gopro_prefix", "eye_cameras"])
def test_which_files_are_taken(name, tmp_path, capsys):
    stream = prepare(FILES / name, tmp_path, **EXPECTED[name].get("options", {}))
    assert files_of(stream) == EXPECTED[name]["files_in_order"]
    left_out = {path.name for path in (FILES / name).iterdir()} - set(files_of(stream))
    said = capsys.readouterr().err
    assert all(file in said for file in left_out)


def test_a_chapter_that_is_damaged_halfway(tmp_path):
    for chapter in "123":
        path = film(tmp_path / f"lab/GX0{chapter}0007.MP4", 3, noise, movflags="faststart")
    middle = tmp_path / "lab/GX020007.MP4"
    middle.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    stream = prepare(tmp_path / "lab", tmp_path / "out", skip_damaged=True)
    assert [list(r.files) for r in stream.recordings] == [["GX010007.MP4"], ["GX030007.MP4"]]


def test_raw_360_video_is_named_and_can_be_asked_for(tmp_path, capsys):
    both = EXPECTED["insv_ignored"]["files_in_order"]
    assert files_of(prepare(FILES / "insv_ignored", tmp_path / "out")) == both[1:]
    assert both[0] in capsys.readouterr().err
    write(tmp_path, {"all.csv": "\n".join(["file", *both])})
    stream = prepare(FILES / "insv_ignored", tmp_path / "out", manifest=tmp_path / "all.csv")
    assert files_of(stream) == both


def test_stills_named_by_the_clock(tmp_path):
    stream = prepare(FILES / "clock_named_stills", tmp_path, frames_fps=1)
    assert np.diff([stream.time(i) for i in range(len(stream))]).tolist() == [30, 30, 30]


def test_a_long_cue_is_pointed_out(tmp_path, capsys):
    prepare(FILES / "long_cue", tmp_path)
    assert [row["start"] for row in inspect(tmp_path)["long"]] == [5]
    assert "'Bye for now.' lasts 75 s" in capsys.readouterr().err


def test_only_frames_that_were_wrong_are_decoded_again(tmp_path, capsys):
    film(tmp_path / "lab/a.mp4", picture=lambda t: grey(9))
    (tmp_path / "lab/b.mp4").write_bytes((FILES / "mirror_flag.mp4").read_bytes())
    prepare(tmp_path / "lab", tmp_path / "out")
    manifest = json.loads((tmp_path / "out/stream.json").read_text())
    manifest["corrected"] = False
    write(tmp_path, {"out/stream.json": json.dumps(manifest)})
    capsys.readouterr()
    for _ in range(2):
        prepare(tmp_path / "lab", tmp_path / "out")
    said = capsys.readouterr().err
    assert (
        said.count("Decoded 1 of 1") == said.count("Decoded") == said.count("b.mp4 was stored") == 1
    )
