"""Scoring with two choices, and by ear."""

import csv
import json
import os
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from scipy.signal import resample_poly

from babycl.compare.running import compare
from babycl.core import UserError, write_json
from babycl.demo import example_run
from babycl.eval.afc import wilson
from babycl.eval.retrieval import search
from babycl.eval.store import saved_scores
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.explore import explore
from babycl.formats.audio import read_audio
from babycl.formats.images import read_image
from babycl.runs import Run, load_model
from babycl.streams import Stream, write_manifest, write_speech
from babycl.synthetic.toys import TOYS
from babycl.synthetic.voiced import voiced_playroom


@pytest.fixture(scope="module")
def voices():
    return voiced_playroom().voices / "dev-known"


@pytest.fixture(scope="module")
def heard(tmp_path_factory, trials, voices):
    "A run that hears, and its stream."
    run = tmp_path_factory.mktemp("heard")
    stream = voiced_playroom().stream
    options = dict(method="babycl-speech", preset="tiny", k=1, max_age=9, holdout=1, snapshots=2)
    results = train(stream, run, segment_seconds=60, dev=trials, voices=voices, **options)
    return SimpleNamespace(run=run, stream=stream, results=results)


def hearer(trials, voices, word_in):
    "A model that sees perfectly, and takes the recording at each path for `word_in(path)`."
    vectors = dict(zip(TOYS, torch.eye(len(TOYS))))
    seen = {read_image(path).tobytes(): path.parent.name for path in trials.glob("*/*")}
    heard = {read_audio(path).tobytes(): word_in(path) for path in voices.glob("*/*")}
    return SimpleNamespace(
        preprocess=lambda image: vectors[seen[image.tobytes()]],
        encode_image=torch.clone,
        encode_sound=lambda sounds: torch.stack([vectors[heard[s.tobytes()]] for s in sounds]),
    )


def rows_of(path):
    with open(path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_recording_is_what_is_played(trials, voices):
    knows_all = hearer(trials, voices, lambda path: path.parent.name)
    assert evaluate(knows_all, trials, voices=voices)["afc"]["accuracy"] == 1

    # It knows one caregiver of three, and takes all that the others say for "ball".
    knows_one = hearer(
        trials, voices, lambda path: path.parent.name if "father" in path.name else "ball"
    )
    per_word = evaluate(knows_one, trials, voices=voices)["afc"]["per_word"]
    assert per_word["ball"]["accuracy"] == 1
    assert per_word["duck"]["accuracy"] == pytest.approx(1 / 3, abs=0.005)


def test_an_interval_counts_each_recording_once(trials, voices, tmp_path):
    for word in trials.iterdir():
        (tmp_path / word.name).mkdir()
        for copy in "abc":
            shutil.copy(voices / word.name / "mother-0.wav", tmp_path / word.name / f"{copy}.wav")
    knows_all = hearer(trials, tmp_path, lambda path: path.parent.name)
    scores = evaluate(knows_all, trials, voices=tmp_path)["afc"]
    assert scores["interval"] == pytest.approx(wilson(1, 4))
    assert scores["per_word"]["ball"]["interval"] == pytest.approx(wilson(1, 1))


def test_scores_are_kept_apart_by_choices_and_voices(heard, trials, voices):
    four, two, new = (
        evaluate(heard.run, trials, out=True, **settings)["afc"]
        for settings in [
            dict(voices=voices),
            dict(voices=voices, choices=2),
            dict(voices=voices.with_name("dev-new")),
        ]
    )
    assert (four["chance"], two["chance"]) == (0.25, 0.5)
    assert heard.results["dev"] == pytest.approx(four["accuracy"])
    saved = [each for each in saved_scores(Run(heard.run)) if "AFC" in each.title]
    assert {(each.title, each.test_set.split("=")[-1]): each.score for each in saved} == {
        ("4AFC", "dev-known"): four["accuracy"],
        ("2AFC", "dev-known"): two["accuracy"],
        ("4AFC", "dev-new"): new["accuracy"],
    }


def test_the_other_evaluations_ask_by_ear(heard, trials, voices, tmp_path):
    boxes = {
        "images": [{"id": 0, "file_name": str(trials / "ball/000.jpg")}],
        "categories": [{"id": 0, "name": "ball"}],
        "annotations": [{"image_id": 0, "category_id": 0, "bbox": [30, 30, 60, 60]}],
    }
    write_json(tmp_path / "boxes.json", boxes)
    paths = dict(development=trials, pointing=tmp_path / "boxes.json", holdout=heard.stream)
    settings = dict(voices=voices, choices=2, stream=heard.stream)
    scores = evaluate(heard.run, trials, out=tmp_path, **paths, **settings)
    assert scores["development"]["accuracy"] == pytest.approx(scores["afc"]["accuracy"])
    assert scores["development"]["chance"] == scores["holdout"]["chance"] == 0.5
    assert scores["pointing"]["coverage"] == scores["holdout"]["coverage"] == 1
    assert heard.results["holdout"]["chance"] == 0.25

    said = [u.text.lower() for u in Run(heard.run).training_stream(heard.stream).utterances]
    ball = rows_of(tmp_path / "development_words.csv")[0]
    assert int(ball["times_heard"]) == sum("ball" in text for text in said) > 0


def test_hearings_are_not_counted_with_no_transcript(heard, trials, voices, tmp_path):
    trained_on = Run(heard.run).training_stream(heard.stream)
    bare = tmp_path / "stream"
    shutil.copytree(heard.stream / "data", bare / "data", copy_function=os.symlink)
    recordings = [replace(r, speech=write_speech(bare, r, [], 5)[0]) for r in trained_on.recordings]
    write_manifest(bare, recordings, fps=5, size=256)

    evaluate(heard.run, development=trials, voices=voices, stream=bare, out=tmp_path / "out")
    assert {row["times_heard"] for row in rows_of(tmp_path / "out/development.csv")} == {""}


def test_a_model_is_refused_what_it_cannot_take_in(heard, trials, voices):
    for run, given, cure in [
        (heard.run, dict(afc=trials), "Give --voices"),
        (heard.run, dict(vtwt="unread"), "vtwt needs text"),
        (heard.run, dict(shape_bias=heard.stream), "the lab's words are written"),
        (heard.run, dict(probe=trials, voices=voices), "--voices is only for afc"),
        (example_run(), dict(afc=trials, voices=voices), "Leave out --voices"),
        (example_run(), dict(vtwt="unread", choices=2), "--choices is only for afc"),
    ]:
        with pytest.raises(UserError, match=cure):
            evaluate(run, **given)
    stream = Stream(heard.stream)
    with pytest.raises(UserError, match="with --sound"):
        search(load_model(heard.run), stream, "ball")
    with pytest.raises(UserError, match="with --word"):
        search(load_model(example_run()), stream, voices / "ball/mother-0.wav")


def test_compare_sets_a_hearer_beside_a_reader(heard, trials, voices, tmp_path):
    options = dict(preset="tiny", k=1, hours=0.03, segment_seconds=60, snapshots=0, seeds=1)
    options |= dict(methods=["babycl-plus", "babycl-speech"], afc=trials, choices=2)
    with pytest.raises(UserError, match="Give --voices"):
        compare(heard.stream, tmp_path, **options)
    assert not list(tmp_path.glob("runs/*"))

    found = compare(heard.stream, tmp_path, voices=voices, **options)
    assert found["finished"] and "4AFC" not in found["table"]
    reader, hearer = rows_of(tmp_path / "custom/scores.csv")
    assert reader["measure"] == hearer["measure"] == "2AFC"
    alone = evaluate(tmp_path / "runs" / hearer["run"], trials, voices=voices, choices=2)
    assert float(hearer["score"]) == pytest.approx(alone["afc"]["accuracy"])


def test_search_by_a_sound_file(shell, heard, voices, tmp_path):
    sound = read_audio(voices / "ball/mother-0.wav")
    soundfile.write(tmp_path / "ball.flac", np.outer(resample_poly(sound, 3, 1), [1, 1]), 48_000)
    flags = "--sound ball.flac --every 120 --limit 2 --picture ball.png".split()
    hits = json.loads(shell("babycl", "search", heard.run, heard.stream, *flags).stdout)
    plain = search(load_model(heard.run), Stream(heard.stream), sound, every=120)
    assert hits[0]["cosine"] == pytest.approx(plain[0]["cosine"], abs=0.02)


def test_the_explorer_plays_the_word(heard, trials, voices):
    *_, words, quiz = explore(heard.run, heard.stream, trials, choices=2, voices=voices).children
    _, player, row, *_ = quiz.children
    assert bytes(player.value).startswith(b"fLaC") and len(row.children) == 2

    for typed in ("ball", "~nobody_here/ball.wav", "\0", str(voices)):
        words.box.value = typed
        assert "cannot read the sound" in words.note.value
    words.box.value = str(voices / "ball/mother-0.wav")
    assert words.hits[0].heat.image.value
    assert "give trials and voices" in explore(heard.run, heard.stream, trials).children[3].value
