"""Streams, runs and models of format 2 open whole, score as they did, and carry on."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from camera import pitches, tones, write
from PIL import Image

from babycl.consent.origins import Withdrawn
from babycl.experiment import train
from babycl.learner import Learner
from babycl.prepare import prepare
from babycl.running.follow import follow
from babycl.runs import load_model, read_metrics
from babycl.streams import Stream

SAMPLES = Path(__file__).parent / "formats/2"
FILMED = 1_700_000_000  # the date that the videos had
FINISHED = ["babycl-finished", "plus-finished"]
PAUSED = ["babycl-paused", "plus-paused", "speech-paused", "storyboard-paused"]
ENDLESS = ["followed", "learner"]


def described(stream):
    "What a stream holds."
    has_sound = stream.path.name == "heard"
    stretches = Stream(stream.path, by_ear=True).utterances if has_sound else []
    return {
        "ages": [recording.age_days for recording in stream.recordings],
        "times": " ".join(f"{stream.time(i):g}" for i in range(len(stream))),
        "shade": round(float(np.mean([stream.image(i) for i in range(len(stream))]))),
        "texts": [utterance.text for utterance in stream.utterances],
        "pitches": [max(pitches(stretch.waveform())) for stretch in stretches],
    }


@torch.no_grad()
def facts(folder):
    "How far a run has come, and what its model makes of a picture and a word."
    model = load_model(folder)
    image = model.preprocess(Image.fromarray(Stream("silent").image(7)))[None]
    found = {"features": torch.nn.functional.normalize(model.features(image))[0, :4].tolist()}
    if model.hears:
        _, samples = tones((0, 0.4, 400), seconds=0.4)
        found["cosine"] = (model.encode_image(image) @ model.encode_sound([samples]).T).item()
    elif model.vocab.words:
        found["cosine"] = (model.encode_image(image) @ model.encode_text(["look"]).T).item()
    found["words"] = len(model.vocab.words)
    if folder != "model":
        last = [row for row in read_metrics(folder) if "loss" in row][-1]
        found |= {"updates": last["step"], "frames": last["frames"], "loss": last["loss"]}
    return {name: np.round(value, 4).tolist() for name, value in found.items()}


def feed(learner, stream, name):
    "Show a learner one recording, with its sound, after all that it has seen."
    recording = Stream(stream, [name], by_ear=True)
    zero = max(learner.time + 1, 0)
    frames = [(zero + recording.time(i), recording.jpeg(i)) for i in range(len(recording))]
    heard = [(zero + u.start, zero + u.end, u.waveform()) for u in recording.utterances]
    learner.observe(frames, heard)


def carry_on(folder, made):
    if folder == "learner":
        learner = Learner.load(folder)
        feed(learner, made["stream"], "day3.mp4")
        learner.save(folder)
    elif folder == "followed":
        follow(made["stream"], folder, stop_after=8, **made["options"])
    else:
        assert train(made["stream"], folder, **made["options"])["finished"]


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "lab"))
    monkeypatch.setenv("BABYCL_CACHE", str(tmp_path / "cache"))  # which notes where streams are
    for path in Path("videos").iterdir():
        os.utime(path, (FILMED, FILMED))


def expected(kind, name):
    return json.loads((SAMPLES / "expected.json").read_bytes())[kind][name]


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_alike(found, then):
    "Another processor rounds otherwise, so only the counts must be equal."
    assert found.keys() == then.keys()
    for name, value in then.items():
        assert found[name] == pytest.approx(value, abs=0.001), name


@pytest.mark.parametrize("name", ["silent", "heard"])
def test_a_stream_opens_and_keeps_its_options_and_withdrawals(name, monkeypatch):
    assert described(Stream(name)) == expected("streams", name)
    monkeypatch.delattr("babycl.ingest.extract.read_frames")  # nothing may be decoded again
    assert described(prepare("videos", name)) == expected("streams", name)


@pytest.mark.parametrize("name", [*FINISHED, *PAUSED, *ENDLESS, "model"])
def test_a_model_scores_as_it_did_and_nothing_is_written(name):
    before = contents()
    assert_alike(facts(name), expected("runs", name)["facts"])
    assert contents() == before


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_gives_its_results(name):
    made = expected("runs", name)
    weights = Path(name, "model.safetensors").read_bytes()
    assert train(made["stream"], name, **made["options"])["updates"] == made["facts"]["updates"]
    assert Path(name, "model.safetensors").read_bytes() == weights


def dropout(x, p, training, inplace):
    "The masks that the samples were made with. Some builds of torch draw others from a seed."
    return x * (torch.rand(x.shape, dtype=torch.float64) < 1 - p) / (1 - p) if training else x


@pytest.mark.parametrize("name", [*PAUSED, *ENDLESS])
def test_a_run_carries_on_as_it_would_have(name, monkeypatch):
    monkeypatch.setattr("torch.nn.functional.dropout", dropout)
    made = expected("runs", name)
    carry_on(name, made)
    assert_alike(facts(name), made["carried_on"])


def test_a_withdrawal_reaches_what_was_made_from_the_stream():
    write(Path("videos"), {"manifest.csv": "file,exclude\nday1.mp4,0-10s\n"})
    prepare("videos", "silent")
    assert not Path("followed/checkpoint.pt").exists()
    for name in ("plus-finished", "followed", "model"):
        with pytest.raises(Withdrawn):
            load_model(name)
