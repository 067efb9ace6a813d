"""A withdrawal follows the footage into other files, and leaves other days in that room alone."""

import shutil

import numpy as np
import pytest
from camera import film, scene, srt, write

from babycl.core import UserError
from babycl.prepare import prepare
from babycl.streams import Stream

WORDS = srt(*((t + 0.1, t + 0.9, f"word{t}") for t in range(20)))


@pytest.fixture(scope="module")
def two_days(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two days")
    for day in (1, 2):
        film(folder / f"day{day}.mp4", 20, scene(day))
    return folder


@pytest.fixture
def lab(two_days, tmp_path):
    return shutil.copytree(two_days, tmp_path / "lab")


def withdraw(lab, *rows):
    write(lab, {"manifest.csv": "\n".join(["file,exclude", *rows])})


def seconds(stream, name):
    "Those of which it has every frame."
    one = Stream(stream.path, [r.name for r in stream.recordings if r.name.startswith(name)])
    counts = np.bincount([int(one.time(i)) for i in range(len(one))], minlength=20)
    return {t: n for t, n in enumerate(counts.tolist()) if n}


def copy(lab, how, length=23):
    "Returns the seconds by which its clock is behind."
    if how == "bytes":
        shutil.copy(lab / "day1.mp4", lab / "day3.mp4")
    elif how == "converted":  # and longer, or it would be refused as the same video twice
        film(
            lab / "day3.avi",
            length,
            lambda t: scene(1)(t)[::2, ::2].copy(),
            codec="mpeg4",
            options={"b": "200k"},
        )
    else:
        film(lab / "day3.mkv", 14, lambda t: scene(1)(t + 3)[::-1, ::-1].copy())
    write(lab, {"day3.srt": WORDS})
    return 3 if how == "trimmed and turned" else 0


def test_a_span_of_a_copy_that_was_left_out_goes_from_the_original(lab, out):
    copy(lab, "bytes")
    assert len(prepare(lab, out).recordings) == 2
    withdraw(lab, "day3,8-12")
    stream = prepare(lab, out)
    assert not seconds(stream, "day1").keys() & {8, 9, 10, 11} and len(stream.recordings) == 2
    assert {u.text for u in stream.utterances} & {"word7", "word8", "word11"} == {"word7"}


@pytest.mark.parametrize("how", ["converted", "trimmed and turned"])
@pytest.mark.parametrize("when", ["stored first", "added later", "all at once"])
def test_a_span_goes_from_a_copy(how, when, lab, out):
    behind = 0 if when == "added later" else copy(lab, how)
    if when == "stored first":
        prepare(lab, out)
    withdraw(lab, "day1,8-12")
    stream = prepare(lab, out)
    if when == "added later":
        behind = copy(lab, how)
        stream = prepare(lab, out)

    left = seconds(stream, "day3")
    assert not {t + behind for t in left} & {8, 9, 10, 11}
    assert left[6 - behind] == left[13 - behind] == 5
    assert not {f"word{t - behind}" for t in (8, 11)} & {u.text for u in stream.utterances}
    assert sum(seconds(stream, "day2").values()) == 100
    assert prepare(lab, out).recordings == stream.recordings


@pytest.mark.parametrize("how", ["bytes", "converted", "trimmed and turned"])
@pytest.mark.parametrize("was_stored", [True, False])
def test_a_file_withdrawn_whole_does_not_come_back_as_a_copy(how, was_stored, lab, out):
    if was_stored:
        prepare(lab, out)
    withdraw(lab, "day1,all")
    prepare(lab, out)
    copy(lab, how, length=20)
    (lab / "day1.mp4").unlink()
    assert [r.name for r in prepare(lab, out).recordings] == ["day2.mp4"]
    assert len(list(out.glob("data/*.arrow"))) == 1


@pytest.mark.parametrize("how", ["bytes", "trimmed and turned"])
@pytest.mark.parametrize("answer", ["withdraw", "duplicate"])
def test_a_stored_copy_of_a_whole_file_is_asked_about(how, answer, lab, out):
    copy(lab, how)
    prepare(lab, out)
    withdraw(lab, "day1,all")
    for _ in range(2):
        with pytest.raises(UserError, match=r"(?s)add the row day3.\w+,all.*STILL HOLD"):
            prepare(lab, out)
    assert len(Stream(out).recordings) == 2

    if answer == "withdraw":
        withdraw(lab, "day1,all", f"{next(lab.glob('day3.m*')).name},all")
        assert len(prepare(lab, out).recordings) == 1
    else:
        withdraw(lab, "day1,replaced")
        for restore in ("day1", None):
            stream = prepare(lab, out, restore=restore)
            assert len(stream) == (200 if how == "bytes" else 170)


@pytest.mark.parametrize("case", ["cropped later", "by its row", "turned"])
def test_a_copy_is_known_though_the_stream_crops_it_otherwise(case, lab, out):
    crop = "0.3,0,1,1"
    row = f'day1,8-12,"{crop}"' if case == "by its row" else "day1,8-12"
    write(lab, {"manifest.csv": f"file,exclude,crop\n{row}"})
    prepare(lab, out, crop=crop if case == "turned" else None)
    behind = copy(lab, "trimmed and turned" if case == "turned" else "converted")
    stream = prepare(lab, out, crop=crop if case == "cropped later" else None)
    left = {t + behind for t in seconds(stream, "day3")}
    assert not left & {8, 9, 10, 11} and left >= {6, 13}


def test_nothing_is_deleted_on_a_doubt(lab, out):
    film(lab / "day3.mp4", 2.6, lambda t: scene(1)(t + 8))
    prepare(lab, out)
    withdraw(lab, "day1,8-12")
    with pytest.raises(UserError, match="day3.mp4 may have footage.*add --restore day3.mp4"):
        prepare(lab, out)
    assert [r.n_frames for r in Stream(out).recordings] == [79, 100, 13]
    assert len(prepare(lab, out, restore="day3.mp4")) == len(prepare(lab, out)) == 192


def test_restoring_a_copy_lifts_only_its_own_spans(lab, out):
    film(lab / "day3.mp4", 20, lambda t: scene(3 if t < 6 else 1)(t))
    withdraw(lab, "day1,8-12", "day3,2-4")
    prepare(lab, out)
    withdraw(lab, "day1,8-12")
    for _ in range(2):
        left = seconds(prepare(lab, out, restore="day3"), "day3")
        assert left[3] == 5 and not left.keys() & {8, 9, 10, 11}


@pytest.mark.parametrize("restored", ["day1", "day3"])
def test_restoring_answers_no_question_that_was_not_asked(restored, lab, out):
    withdraw(lab, "day1,1-2;8-12")
    prepare(lab, out)
    film(lab / "day3.mp4", 2.6, lambda t: scene(1)(t + 8))
    withdraw(lab, "day1,8-12")
    with pytest.raises(UserError, match="day3.mp4 may have footage"):
        prepare(lab, out, restore=restored)


def test_other_footage_under_a_withdrawn_name_can_be_restored(lab, out):
    withdraw(lab, "day1.mp4,all")
    prepare(lab, out)
    film(lab / "day1.mkv", 4, scene(3))
    assert len(prepare(lab, out)) == 100
    assert len(prepare(lab, out, restore="day1.mkv")) == len(prepare(lab, out)) == 120


def test_a_copy_with_the_span_cut_out_loses_nothing(lab, out):
    film(lab / "day3.mp4", 14, lambda t: scene(1)(t if t < 7 else t + 6))
    withdraw(lab, "day1,8-12")
    assert prepare(lab, out).recordings[2].n_frames == 70


def test_restoring_the_original_restores_its_copy_and_drops_the_hashes(lab, out):
    copy(lab, "converted")
    withdraw(lab, "day1,8-12")
    assert len(prepare(lab, out)) < 275 and list(out.glob("withdrawn/*"))
    (lab / "manifest.csv").unlink()
    assert len(prepare(lab, out, restore="day1")) == 315 and not list(out.glob("withdrawn/*"))
