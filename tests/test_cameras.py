"""Folders as cameras and eye trackers leave them. `awkward-2/expected.json` has the right values."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from camera import film, scene, srt, write

from babycl.core import UserError
from babycl.prepare import prepare, preview

FILES = Path(__file__).parent / "awkward-2"
EXPECTED = json.loads((FILES / "expected.json").read_bytes())


def names(stream):
    return [recording.name for recording in stream.recordings]


@pytest.mark.parametrize("name", ["one_video_two_names", "tracker_second_camera"])
def test_which_files_are_taken(name, out, capsys):
    assert names(prepare(FILES / name, out)) == EXPECTED[name]["files_in_order"]
    said = capsys.readouterr().err
    assert "Not used" in said and "Warning" not in said


def test_a_copy_gives_its_transcript_and_does_not_displace_what_is_stored(lab, out):
    video = film(lab / "old/2024-03-09.mp4", 2)
    prepare(lab, out)
    shutil.copy(video, lab / "2024-03-01.mp4")
    write(lab, {"2024-03-01.srt": srt((1, 2, "a duck"))})
    stream = prepare(lab, out)
    assert names(stream) == ["old/2024-03-09.mp4"] and len(stream.utterances) == 1

    write(lab, {"manifest.csv": "file,rotate\nold/2024-03-09\n2024-03-01,180"})
    with pytest.raises(UserError, match="are the same video"):
        preview(lab, out)


def test_a_copy_does_not_part_the_chapters(lab, out):
    film(lab / "GX020007.MP4", 1)
    shutil.copy(film(lab / "GX010007.MP4", 1), lab / "GX010007 copy.MP4")
    assert [row["chapters"] for row in preview(lab, out)["order"]] == [2]


@pytest.mark.parametrize("how", [np.s_[::2, ::2], np.s_[::-1, ::-1]], ids=["shrunk", "turned"])
def test_a_converted_copy_is_refused(how, lab, out):
    for day in (1, 2):
        film(lab / f"day{day}.mp4", 12, scene(day))
    prepare(lab, out)
    film(lab / "day3.avi", 12, lambda t: scene(1)(t)[how].copy(), "mpeg4", options={"b": "200k"})
    for _ in range(2):
        with pytest.raises(UserError, match="day1.mp4 and day3.avi are the same video"):
            prepare(lab, out)
    write(lab, {"manifest.csv": "file,exclude\nday3.avi,replaced"})
    assert names(prepare(lab, out)) == ["day1.mp4", "day2.mp4"]


def test_a_video_must_keep_to_its_true_times(lab, out):
    shutil.copytree(FILES / "pupil_true_times", lab)
    with pytest.raises(UserError, match=r"world_timestamps.npy .* up to 1.8 s"):
        prepare(lab, out)
    write(lab, {"manifest.csv": "file,shift\nworld.mp4,keep"})
    assert preview(lab, out)["frames"] == 10

    (lab / "manifest.csv").unlink()
    np.save(lab / "world_timestamps.npy", 812.5 + np.arange(10) / 5)
    assert preview(lab, out)["frames"] == 10

    dropped = np.array([0, 1, 2, 3, 4, 15, 16, 17, 18, 19], "<u8")
    (17 * 10**17 + dropped * 2 * 10**8).tofile(lab / "world.time")
    with pytest.raises(UserError, match=r"world.time .* up to 2.0 s"):
        preview(lab, out)
