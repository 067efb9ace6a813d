"""Streams of format 1, as two releases wrote them, open whole and carry on."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from camera import write

import babycl.ingest.extract
from babycl.core import UserError, WriteError
from babycl.ingest.summary import summarize
from babycl.prepare import prepare, preview
from babycl.streams import Stream, blank_manifest, read_manifest

SAMPLES = Path(__file__).parent / "formats/1/prepared"
OPTIONS = dict(fps=1, size=16, rotate=180)
MANIFEST = "file,exclude\nday1.mp4\nday2.mp4,1-2.95s\nday3.mp4,all\n"
WHOLE = [(day, second) for day in (1, 2, 3) for second in range(4)]
LEFT = [*WHOLE[:4], (2, 0), (2, 3)]
EXPECTED = {"finished": WHOLE, "half": WHOLE, "withdrawn": LEFT}


@pytest.fixture(params=["6da19a4", "cd34458"])
def release(request):
    return request.param


@pytest.fixture(params=list(EXPECTED))
def kind(request):
    return request.param


@pytest.fixture
def out(release, kind, tmp_path):
    return shutil.copytree(SAMPLES / release / kind, tmp_path / "stream")


@pytest.fixture
def lab(kind, tmp_path):
    "The videos, with the dates and the manifest that they had when the stream was made."
    folder = shutil.copytree(SAMPLES / "videos", tmp_path / "lab")
    for path in folder.iterdir():
        os.utime(path, (1_700_000_000, 1_700_000_000))
    if kind == "withdrawn":
        write(folder, {"manifest.csv": MANIFEST})
    return folder


@pytest.fixture
def decoded(monkeypatch):
    "The names of the videos that get decoded."
    names = []
    read_frames = babycl.ingest.extract.read_frames

    def noting(path, *args, **how):
        names.append(path.name)
        return read_frames(path, *args, **how)

    monkeypatch.setattr(babycl.ingest.extract, "read_frames", noting)
    return names


def moments(stream):
    "The day and second of each frame, read from its shade. The words must agree."
    shades = [stream.image(i).mean() for i in range(len(stream))]
    found = [divmod(round((shade - 10) / 15) + 4, 4) for shade in shades]
    assert [u.text for u in stream.utterances] == [f"day{day}word{t}" for day, t in found]
    return found


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def as_written(folder):
    return json.loads((folder / "stream.json").read_bytes())


def test_it_opens_whole_and_is_not_written_to(lab, out, kind):
    before = contents(out)
    paths = [out, *out.rglob("*")]
    for path in paths:
        path.chmod(path.stat().st_mode & ~0o222)
    try:
        assert read_manifest(out).keys() == blank_manifest().keys()
        assert preview(lab, out, **OPTIONS)["frames"] == len(EXPECTED[kind])
        if kind == "half":
            with pytest.raises(UserError, match="is not finished"):
                Stream(out)
        else:
            assert moments(Stream(out)) == EXPECTED[kind]
            assert summarize(Stream(out))["utterances"] == len(EXPECTED[kind])
    finally:
        for path in paths:
            path.chmod(path.stat().st_mode | 0o200)
    assert contents(out) == before


def test_prepare_decodes_nothing_again(lab, out, kind, decoded):
    old = read_manifest(out)
    data = contents(out / "data")
    assert moments(prepare(lab, out, **OPTIONS)) == EXPECTED[kind]
    assert decoded == ["day3.mp4"] * (kind == "half")
    assert data.items() <= contents(out / "data").items()

    new = as_written(out)
    assert new["format"] == 2 and new.keys() == blank_manifest().keys()
    assert new["corrected"] and not new["untracked_exclusions"] and not new["pending"]
    assert new["retired"] == old["retired"]
    assert new["options"] == {"rotate": 180} and not new["unknown_options"]


def test_an_option_that_it_kept_only_by_name_is_asked_for(lab, out):
    with pytest.raises(UserError, match="was prepared with --rotate"):
        preview(lab, out)


@pytest.mark.parametrize("kind", ["withdrawn"])
@pytest.mark.parametrize(
    "release, prepared_since", [("6da19a4", True), ("cd34458", False), ("cd34458", True)]
)
def test_its_withdrawals_outlast_the_manifest(lab, out, prepared_since):
    if prepared_since:
        prepare(lab, out, **OPTIONS)
    (lab / "manifest.csv").unlink()
    assert moments(prepare(lab, out, **OPTIONS)) == LEFT
    write(lab, {"manifest.csv": "file\nday1.mp4\nday2.mp4\nday3.mp4"})
    assert moments(prepare(lab, out, **OPTIONS)) == LEFT


@pytest.mark.parametrize("release, kind", [("6da19a4", "withdrawn")])
def test_an_untracked_span_is_found_from_the_missing_frames(lab, out, capsys):
    frames = [r.frames for r in Stream(out).recordings]
    write(lab, {"manifest.csv": MANIFEST.replace("1-2.95s", "")})
    stream = prepare(lab, out, **OPTIONS)
    assert [r.frames for r in stream.recordings] == frames
    assert "day2word1" not in [u.text for u in stream.utterances]
    assert "Check that this manifest is the latest" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["finished", "half"])
def test_a_withdrawal_alone_writes_every_key(lab, out):
    write(lab, {"manifest.csv": MANIFEST, "day1.srt": "no times here"})
    with pytest.raises(UserError, match="day1.srt"):
        prepare(lab, out, **OPTIONS)
    assert as_written(out)["format"] == 2 and as_written(out).keys() == blank_manifest().keys()
    assert as_written(out)["withdrawn"].keys() == {"day2.mp4", "day3.mp4"}
    assert not any(b"day2word1" in data for data in contents(out).values())


def test_a_full_disk_loses_nothing(lab, out, kind, decoded, monkeypatch):
    before = contents(out)
    fsync = os.fsync

    def full(descriptor):
        if (out / "stream.json.part").exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(WriteError, match="stream.json"):
        patch.setattr(os, "fsync", full)
        prepare(lab, out, **OPTIONS)
    assert before.items() <= contents(out).items()
    assert moments(prepare(lab, out, **OPTIONS)) == EXPECTED[kind]
    assert decoded == ["day3.mp4"] * (kind == "half")


KILLED = f"""
import os, signal, sys
from pathlib import Path
from babycl.prepare import prepare

lab, out, when = sys.argv[1:]
replace = Path.replace

def killing(path, target):
    if when == "after" or target.name != "stream.json":
        replace(path, target)
    if target.name == "stream.json":
        os.kill(os.getpid(), signal.SIGKILL)

Path.replace = killing
prepare(lab, out, **{OPTIONS})
"""


@pytest.mark.parametrize("when, format", [("before", 1), ("after", 2)])
def test_a_kill_while_it_is_rewritten_loses_nothing(when, format, lab, out, kind, decoded):
    done = subprocess.run([sys.executable, "-c", KILLED, lab, out, when], capture_output=True)
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert as_written(out)["format"] == format
    if kind != "half":
        assert moments(Stream(out)) == EXPECTED[kind]

    assert moments(prepare(lab, out, **OPTIONS)) == EXPECTED[kind]
    assert decoded == ["day3.mp4"] * (kind == "half")
    assert not list(out.rglob("*.part"))
