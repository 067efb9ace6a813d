"""One manifest gives each of a lab's children a stream, and keeps them apart."""

import json
import shutil

import pytest
from camera import film, srt, write

from babycl.children import is_for_children, prepare_children
from babycl.cli import main
from babycl.core import UserError
from babycl.prepare import prepare
from babycl.streams import Stream, read_manifest

MANIFEST = """file,child,birth_date,date,exclude
ann/day2.mp4,Ann,,2024-05-02,
bob/day1.mp4,Bob,2023-10-20,2024-04-11,
ann/day1.mp4, ANN ,2023-08-01,2024-03-15,
"""


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    for name, word in [("ann/day1", "duck"), ("ann/day2", "cup"), ("bob/day1", "ball")]:
        film(folder / f"{name}.mp4", seconds=1)
        write(folder, {f"{name}.srt": srt((0.1, 0.4, word))})
    write(folder, {"manifest.csv": MANIFEST})
    return folder


@pytest.fixture
def lab(filmed, tmp_path):
    return shutil.copytree(filmed, tmp_path / "lab")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "streams"


def edit(lab, old, new):
    text = (lab / "manifest.csv").read_text()
    assert old in text
    write(lab, {"manifest.csv": text.replace(old, new)})


def held(folder):
    stream = Stream(folder)
    return [(u.text, r.age_days) for u, r in zip(stream.utterances, stream.recordings)]


def stored(folder):
    return b"".join(
        path.read_bytes() for path in folder.rglob("*") if path.suffix in (".json", ".html")
    )


def test_the_plain_command(lab, out, capsys):
    assert prepare_children(lab, out, dry_run=True)["Ann"]["recordings"] == 2 and not out.exists()
    main(["prepare", str(lab), str(out)])
    printed = capsys.readouterr()
    assert list(json.loads(printed.out)["children"]) == ["Ann", "Bob"]
    assert "Warning" not in printed.err
    assert held(out / "Ann") == [("duck", 227), ("cup", 275)]
    assert held(out / "Bob") == [("ball", 174)]
    assert b"2023-" not in stored(out) and b"bob/" not in stored(out / "Ann")

    # A stream stands alone, and keeps its ages without the manifest.
    (lab / "manifest.csv").unlink()
    assert not is_for_children(lab, out / "Ann")
    assert held(prepare(lab, out / "Ann").path) == [("duck", 227), ("cup", 275)]


def test_one_child_is_one_stream(lab, out):
    assert not is_for_children(lab, out, child="bob")
    with pytest.raises(UserError, match="Did you mean Bob"):
        prepare(lab, out, child="Bobb")
    with pytest.raises(UserError, match="another birth date"):
        prepare(lab, out, child="all")
    with pytest.raises(UserError, match="another birth date than --birth_date"):
        prepare(lab, out, child="bob", birth_date="2023-10-21")
    assert held(prepare(lab, out, child="bob").path) == [("ball", 174)]


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("Ann,,", "Ann,2023-08-02,", "row 4 has another birth date than .*row 2"),
        ("2023-10-20", "10/11/2023", "row 3: the birth date .* is ambiguous"),
        ("2023-10-20", "2023-02-30", "no such day"),
        ("2023-10-20", "2024-10-20", "Bob: bob/day1.mp4 is dated 2024-04-11, before the birth"),
        ("2023-10-20", "1923-10-20", "over a century"),
        ("2023-10-20", "", "Bob has no birth date"),
        ("2024-04-11", "2099-04-11", "still to come"),
        ("2024-04-11", "", "Bob: bob/day1.mp4 has no sure date"),
        ("Ann,,", "Annn,,", "Did you mean ANN"),
        ("Ann,,", "Bob,,", "listed as Bob's"),
        ("Ann,,", ",,", "row 2: ann/day2.mp4 has no child"),
    ],
)
def test_slips_are_refused(old, new, message, lab, out):
    edit(lab, old, new)
    with pytest.raises(UserError, match=message):
        prepare_children(lab, out, dry_run=True)


def test_a_child_is_withdrawn_and_then_deleted(lab, out):
    edit(lab, "ann/", "")
    edit(lab, "bob/", "")  # both have a day1.mp4
    prepare_children(lab, out)
    (lab / "ann/day1.srt").unlink()

    edit(lab, "day1.mp4,Bob,2023-10-20,2024-04-11,\n", "")
    edit(lab, "day1.mp4", "ann/day1.mp4")
    with pytest.raises(UserError, match="Bob STILL HOLDS a child who has no row"):
        prepare_children(lab, out)

    # A slip in another row does not hold the withdrawal up.
    write(lab, {"manifest.csv": MANIFEST.replace("04-11,", "04-11,all").replace("Ann,,", "Ann,?,")})
    (lab / "bob/day1.mp4").unlink()
    with pytest.raises(UserError, match="birth date"):
        prepare_children(lab, out)
    assert not any(out.glob("Bob/data/*")) and b"ball" not in stored(out)

    edit(lab, "?", "")
    found = prepare_children(lab, out)
    assert [each["recordings"] for each in found.values()] == [2, 0]
    assert [u.text for u in Stream(out / "Ann").utterances] == ["cup"]  # and not Bob's day1.srt
    assert b"bob/" not in stored(out / "Ann")


def test_a_child_who_joins_later_gets_the_same_options(lab, out, tmp_path):
    edit(lab, "04-11,", "04-11,all")
    manifest = (lab / "manifest.csv").rename(tmp_path / "table.csv")
    prepare_children(lab, out, fps=2, manifest=manifest, crop="0,0,0.5,1")
    assert not (out / "Bob").exists()

    manifest.write_text(MANIFEST)
    with pytest.raises(UserError, match="Bob was withdrawn"):
        prepare_children(lab, out)
    with pytest.raises(UserError, match="Did you mean Bob"):
        prepare_children(lab, out, child="bob,bobb")
    assert list(prepare_children(lab, out, child="bob", rotate=180)) == ["Bob"]
    prepare_children(lab, out)
    ann, bob = (read_manifest(out / name) for name in ("Ann", "Bob"))
    assert (bob["fps"], bob["options"]["crop"], bob["options"]["rotate"]) == (2, "0,0,0.5,1", 180)
    assert "rotate" not in ann["options"]

    # Asking for one child hides no trouble with another's withdrawal.
    manifest.write_text(MANIFEST + "ann/day9.mp4,Ann,,,all")
    with pytest.raises(UserError, match="(?s)Ann: .*day9.* STILL HOLD"):
        prepare_children(lab, out, child="bob")


def test_one_childs_damage_spares_the_others(lab, out):
    write(lab, {"ann/day2.mp4": "not a video"})
    with pytest.raises(UserError, match="(?s)Ann: 1 file cannot be used.*amiss with Bob"):
        prepare_children(lab, out)
    assert held(out / "Bob") == [("ball", 174)]
