"""What is installed is whole, and what earlier releases wrote still opens."""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from babycl.config import make_config
from babycl.experiment import train
from babycl.learner import Learner
from babycl.running.parameters import run_folder
from babycl.runs import load_model, read_metrics
from babycl.streams import Stream

ROOT = Path(__file__).parents[1]
FORMATS = sorted(ROOT.glob("tests/formats/[0-9]*"))


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def old(request, tmp_path):
    "A copy of one format's folders, and what the release that wrote them found in them."
    folder = shutil.copytree(request.param, tmp_path / "old")
    return folder, json.loads((folder / "expected.json").read_bytes())


def cosine(model, stream):
    image = model.preprocess(Image.fromarray(stream.image(7)))[None]
    return (model.encode_image(image) @ model.encode_text(["ball"]).T).item()


def test_an_old_stream_and_its_models_open(old):
    folder, expected = old
    stream = Stream(folder / "stream")
    assert (len(stream), [u.text for u in stream.utterances]) == (
        expected["frames"],
        expected["texts"],
    )
    assert np.mean([stream.image(i) for i in range(len(stream))]) == pytest.approx(
        expected["mean"], abs=0.5
    )
    for name, value in expected["cosines"].items():
        assert cosine(load_model(folder / name), stream) == pytest.approx(value, abs=0.01), name
    assert read_metrics(folder / "finished")[-1]["step"] == expected["updates"]
    assert run_folder(make_config(**expected["options"]), stream).name == expected["name"]


def test_an_old_run_carries_on(old):
    folder, expected = old
    results = train(folder / "stream", folder / "paused", **expected["options"])
    assert results["finished"] and results["updates"] == expected["updates"]
    ours, theirs = (load_model(folder / name).words.weight for name in ("paused", "finished"))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0.02)


def test_an_old_learner_carries_on(old):
    folder, expected = old
    learner, stream = Learner.load(folder / "learner"), Stream(folder / "stream")
    assert learner.status() == expected["learner"]
    assert read_metrics(folder / "learner") == []  # it kept none
    learner.observe((stream.time(i), stream.jpeg(i)) for i in range(len(stream)))
    assert learner.status()["updates"] > expected["learner"]["updates"]


def test_the_wheel_is_whole_and_hands_over_its_notebooks(tmp_path, shell):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT,
        source,
        ignore=shutil.ignore_patterns(".*", "_proc", "_docs", "build", "runs", "streams"),
    )
    shell(
        sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source
    )  # by way of an sdist
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(installed := tmp_path / "installed")
    modules = [
        {path.relative_to(root) for path in root.glob("babycl/**/*.py*") if path.suffix != ".pyc"}
        for root in (ROOT, installed)
    ]
    assert modules[0] == modules[1] and (installed / "babycl" / "py.typed").exists()
    copied = json.loads(
        shell(sys.executable, "-m", "babycl.cli", "notebooks", "mine", cwd=installed).stdout
    )
    assert [Path(path).stem for path in copied[:3]] == ["10_train", "11_evaluate", "12_compare"]
    tutorial = {path.name for path in ROOT.glob("nbs/[0-9][0-9]_*.ipynb")} | {"method.svg"}
    assert {path.name for path in (installed / "mine").iterdir()} == tutorial
