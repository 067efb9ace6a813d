import compileall
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from forked import SCRIPTS, run_forked, skip_syncing
from hypothesis import settings

from babycl.core import locked, short_hash
from babycl.playroom import playroom
from babycl.prepare import prepare
from babycl.synthetic.toys import TOYS

ROOT = Path(__file__).parents[1]
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # `make test` runs two processes side by side
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
skip_syncing()
compileall.compile_dir(ROOT / "babycl", quiet=1)  # once, even where Python is told to keep no .pyc


def digest_of(*patterns):
    files = sorted(path for pattern in patterns for path in (ROOT / "babycl").glob(pattern))
    return short_hash(b"".join(path.read_bytes() for path in files), 12)


@pytest.fixture(scope="session", autouse=True)
def playroom_cache(request):
    "One for all tests and their subprocesses. The playroom is filmed again when its code changes."
    root = request.config.cache.mkdir("playroom")
    cache = root / digest_of("playroom.py", "synthetic/*.py", "video.py", "streams.py")
    for stale in set(root.iterdir()) - {cache}:
        shutil.rmtree(stale, ignore_errors=True)  # another test process may be at it too
    os.environ |= {"BABYCL_CACHE": str(cache), "BABYCL_EXAMPLE": "tiny"}

    # After any other change, its transcripts are read and its example runs are trained again.
    up_to_date = cache / f"code-{digest_of('**/*.py')}"
    with locked(cache / "lock"):
        if not up_to_date.exists():
            for stale in [*cache.glob("*/run-*"), *cache.glob("*/fold-*"), *cache.glob("code-*")]:
                shutil.rmtree(stale, ignore_errors=True)
            for room in set(cache.glob("playroom*")) - set(cache.glob("*.part")):
                prepare(room / "videos", room / "stream", manifest=room / "manifest.csv")
            up_to_date.mkdir()


@pytest.fixture(scope="session")
def room():
    return playroom()


@pytest.fixture(scope="session")
def videos(room, tmp_path_factory):
    "The playroom's first three recordings."
    folder = tmp_path_factory.mktemp("videos")
    for path in sorted(room.videos.iterdir())[:6]:
        shutil.copy(path, folder)
    return folder


@pytest.fixture(scope="session")
def stream(videos, tmp_path_factory):
    "A stream folder of 720 small frames."
    return prepare(videos, tmp_path_factory.mktemp("stream"), fps=1, size=32).path


@pytest.fixture(scope="session")
def trials(room, tmp_path_factory):
    "Three dev images for each of the first four toys."
    folder = tmp_path_factory.mktemp("trials")
    for word in TOYS[:4]:
        (folder / word).mkdir()
        for image in sorted((room.dev / word).iterdir())[:3]:
            shutil.copy(image, folder / word)
    return folder


@pytest.fixture
def lab(tmp_path):
    "Where a test puts its recordings."
    return tmp_path / "lab"


@pytest.fixture
def out(tmp_path):
    "Where it prepares their stream."
    return tmp_path / "stream"


@pytest.fixture
def shell(tmp_path):
    "Runs a command in the test's folder, and checks its exit status."

    def run(*words, status=0, cwd=tmp_path, timeout=1800, **how):
        words, output = (
            [str(word) for word in words],
            dict(stdin=subprocess.DEVNULL, capture_output=True, text=True),
        )
        if words[0] in SCRIPTS and not how:
            done = run_forked(words, cwd, timeout)
        else:
            done = subprocess.run(words, cwd=cwd, timeout=timeout, **output | how)
        assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
        return done

    return run
