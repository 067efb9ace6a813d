"""A stream remembers how it was made, and lets nothing more in unless that is asked for by name."""

import json

import pytest
from camera import film, scene, write

from babycl.core import UserError
from babycl.prepare import prepare
from babycl.streams import Stream

SAID = "start,end,speaker,text\n0,1,MOT,a duck\n2,3,VIS,visitorsecret\n4,5,GRA,gransecret"
CROP = "0.5,0,1,1"


@pytest.fixture
def lab(tmp_path):
    film(tmp_path / "lab/a.mp4", picture=scene(0))
    write(tmp_path, {"lab/a.csv": SAID})
    return tmp_path / "lab"


def speakers(stream):
    return [u.speaker for u in stream.utterances]


def holds(folder, word):
    return any(word.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_a_withdrawal_with_no_options_brings_nothing_back(lab, out):
    prepare(lab, out, fps=2, size=24, drop_speakers="VIS", crop=CROP)
    film(lab / "b.mp4", picture=scene(1))
    write(lab, {"b.csv": SAID, "manifest.csv": "file,exclude\na,4-5"})
    stream = prepare(lab.rename(lab.with_name("moved")), out)
    assert speakers(stream) == ["MOT", "MOT", "GRA"] and not holds(out, "visitorsecret")
    assert {stream.image(i).shape for i in range(len(stream))} == {(36, 24, 3)} and stream.fps == 2


def test_speakers_to_drop_add_up_until_they_are_reset(lab, out):
    prepare(lab, out, drop_speakers="VIS")
    assert speakers(prepare(lab, out, drop_speakers="GRA")) == ["MOT"]
    assert speakers(prepare(lab, out, drop_speakers="GRA", reset="drop_speakers")) == ["MOT", "VIS"]
    assert speakers(prepare(lab, out)) == ["MOT", "VIS"]


@pytest.mark.parametrize(
    "first, then, name",
    [
        (dict(speakers="MOT"), dict(speakers="MOT,VIS"), "speakers"),
        (dict(crop=CROP), dict(crop="0,0,0.5,1"), "crop"),
        (dict(crop=CROP), dict(crop="none"), "crop"),
        (dict(crop=CROP), dict(rotate=180), "crop"),
    ],
)
def test_more_is_let_in_only_by_name(first, then, name, lab, out):
    before = prepare(lab, out, **first).recordings
    with pytest.raises(UserError, match=f"add --reset {name}"):
        prepare(lab, out, **then)
    assert prepare(lab, out).recordings == before
    assert prepare(lab, out, reset=name, **then).recordings != before


def test_less_needs_no_asking(lab, out):
    prepare(lab, out, speakers="MOT,VIS", crop=CROP)
    stream = prepare(lab, out, speakers="MOT", crop="0,0,0.25,1", rotate=180)
    assert speakers(stream) == ["MOT"] and stream.image(0).shape == (48, 16, 3)


def test_a_crop_in_the_manifest_is_kept_too(lab, out):
    write(lab, {"manifest.csv": f'file,crop\na,"{CROP}"'})
    prepare(lab, out)
    write(lab, {"manifest.csv": "file\na"})
    with pytest.raises(UserError, match="has a.mp4 cropped"):
        prepare(lab, out)
    (lab / "manifest.csv").unlink()
    assert prepare(lab, out).image(0).shape == (48, 32, 3)


def test_a_new_name_does_not_lift_a_crop(lab, out):
    write(lab, {"manifest.csv": f'file,crop\na,"{CROP}"'})
    prepare(lab, out)
    (lab / "a.mp4").rename(lab / "b.mp4")
    write(lab, {"manifest.csv": "file,exclude\na.mp4,replaced\nb.mp4"})
    with pytest.raises(UserError, match="has b.mp4 cropped"):
        prepare(lab, out)


def test_a_speaker_goes_whatever_else_is_in_doubt_and_whatever_they_are_called_next(lab, out):
    prepare(lab, out)
    write(lab, {"manifest.csv": "file,exclude\nnowhere.mp4,all"})
    with pytest.raises(UserError, match="nowhere.mp4"):
        prepare(lab, out, drop_speakers="VIS")
    assert not holds(out, "visitorsecret")

    (lab / "manifest.csv").unlink()
    write(lab, {"a.csv": SAID.replace("VIS", "Visitor")})
    with pytest.raises(UserError, match="vis matches nobody.*If that label has changed"):
        prepare(lab, out)
    assert speakers(prepare(lab, out, reset="drop_speakers", drop_speakers="Visitor")) == [
        "MOT",
        "GRA",
    ]


def test_a_manifest_is_found_again_and_missed_if_it_is_gone(lab, out, tmp_path):
    write(tmp_path, {"table.csv": "file,age_days\na,300"})
    prepare(lab, out, manifest=tmp_path / "table.csv")
    write(tmp_path, {"table.csv": "file,age_days\na,301"})
    assert prepare(lab, out).recordings[0].age_days == 301
    (tmp_path / "table.csv").unlink()
    with pytest.raises(UserError, match="table.csv"):
        prepare(lab, out)
    assert prepare(lab, out, reset="manifest").recordings[0].age_days is None


def test_a_misspelt_speaker_stops_it_and_the_others_go(lab, out):
    with pytest.raises(UserError, match="grandma matches nobody. The speakers are: GRA, MOT, VIS"):
        prepare(lab, out, drop_speakers="VIS,Grandma")
    assert not out.exists()

    prepare(lab, out)
    film(lab / "b.mp4")
    with pytest.raises(UserError, match="(?s)grandma matches nobody.*STILL HOLD"):
        prepare(lab, out, drop_speakers="VIS,Grandma")
    assert len(Stream(out).recordings) == 1 and not holds(out, "visitorsecret")
    assert speakers(prepare(lab, out)) == ["MOT", "GRA"]


@pytest.mark.parametrize(
    "options",
    [dict(drop_speakers="VIS"), dict(crop="0.25,0.25,1,1", size=24)],
    ids=["voice", "crop"],
)
def test_a_stream_that_kept_no_options_is_not_opened_up(options, lab, out):
    before = prepare(lab, out, **options).recordings
    now = json.loads((out / "stream.json").read_bytes())
    first = {"format": 1} | {key: now[key] for key in ("fps", "size", "recordings")}
    write(out, {"stream.json": json.dumps(first)})
    with pytest.raises(UserError, match="by a version that did not keep"):
        prepare(lab, out)
    assert prepare(lab, out, **options).recordings == before
