"""Altered input reaches every kind of learner, and nothing else."""

from dataclasses import replace
from statistics import mean

import pytest
import torch
from test_resume import records

from babycl.altered.view import as_met
from babycl.cli import app
from babycl.config import Config, make_config
from babycl.consent.origins import sources_of
from babycl.core import UserError
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.flags import parse
from babycl.learner import Learner
from babycl.recipes.parts import make_parts
from babycl.running.follow import follow
from babycl.runs import Run, load_model, read_metrics
from babycl.streams import MONTH, Stream, write_jpegs, write_manifest, write_speech
from babycl.trainer import Callback

TINY = dict(preset="tiny", segment_seconds=60, k=2, min_count=1, snapshots=0, device="cpu")
ALTERED = dict(
    delay=-3,
    delay_jitter=4,
    drop_words="ball",
    word_share=0.3,
    drop_until=10,
    speech_share=0.8,
    speakers="MOT",
    acuity="maturing",
    colour="maturing",
)


def store(stream, folder, months=(6, 8, 10)):
    "Write what a stream shows to a folder of its own."
    recordings = []
    for old, first, stop, age in zip(stream.recordings, stream.offsets, stream.offsets[1:], months):
        frames = ((stream.time(i), stream.jpeg(i)) for i in range(first, stop))
        new = write_jpegs(folder, old.name, frames)
        said = [u for u, frame in zip(stream.utterances, stream.first) if first <= frame < stop]
        speech, _ = write_speech(folder, new, said, stream.fps)
        recordings.append(replace(new, speech=speech, age_days=age * MONTH))
    write_manifest(folder, recordings, stream.fps, 32)
    return folder


@pytest.fixture(scope="module")
def child(stream, tmp_path_factory):
    "The usual stream, with ages and two speakers."
    stream = Stream(stream)
    speakers = ["MOT", "MOT", "MOT", "FAT"] * len(stream.utterances)
    stream.utterances = [u._replace(speaker=who) for u, who in zip(stream.utterances, speakers)]
    return store(stream, tmp_path_factory.mktemp("child"))


def same_weights(one, other):
    pairs = zip(load_model(one).state_dict().values(), load_model(other).state_dict().values())
    return all(torch.equal(a, b) for a, b in pairs)


@pytest.mark.parametrize("method", ["babycl", "babycl-plus", "cvcl-offline", "tc"])
def test_a_view_teaches_as_a_copy_would(method, child, tmp_path):
    "The copy has nothing but the altered frames and speech, so no path can reach the others."
    options = TINY | dict(method=method, advance=60, warm_start=0)
    train(child, tmp_path / "view", **options, **ALTERED)
    copy = store(as_met(Stream(child), Run(tmp_path / "view").options), tmp_path / "stream")
    train(copy, tmp_path / "copy", **options)
    assert same_weights(tmp_path / "view", tmp_path / "copy")
    assert Stream(copy).jpeg(0) != Stream(child).jpeg(0)
    assert (Stream(copy).utterances == Stream(child).utterances) == (method == "tc")


def test_a_run_carries_on_as_it_began(child, tmp_path):
    options = TINY | ALTERED | dict(method="babycl-plus")
    stream = store(Stream(child), tmp_path / "stream", months=(6, 8))
    train(stream, tmp_path / "whole", **options)
    train(stream, tmp_path / "parts", **options, stop_after=5)

    with pytest.raises(UserError, match="begun with delay = -3.0"):
        train(stream, tmp_path / "parts", **options | dict(delay=0))
    store(Stream(child), stream, months=(7, 9))
    with pytest.raises(UserError, match="other ages"):
        train(stream, tmp_path / "parts", **options)

    store(Stream(child), stream)  # with a third recording
    train(stream, tmp_path / "parts", **options)
    assert records(tmp_path / "parts") == records(tmp_path / "whole")


class PauseWhenIdle(Callback):
    def while_waiting(self, trainer):
        trainer.paused = True


def test_following_meets_the_same_input(child, tmp_path):
    options = TINY | ALTERED | dict(method="babycl-plus", keep=50, log_every=1)
    train(child, tmp_path / "trained", **options)
    follow(child, tmp_path / "followed", size=32, **options, stop_after=9)
    follow(child, tmp_path / "followed", callbacks=[PauseWhenIdle()], **options)
    trained, followed = (
        [row["loss"] for row in read_metrics(tmp_path / run)] for run in ("trained", "followed")
    )
    assert trained == followed and len(trained) > 15


def test_a_left_out_word_is_unknown_and_the_test_is_unaltered(child, trials, tmp_path):
    altered = dict(drop_words="Ball", delay=8, acuity="maturing")
    results = train(child, tmp_path, **TINY, **altered, method="cl-cvcl", holdout=1, dev=trials)
    vocab = load_model(tmp_path).vocab
    assert not vocab.knows("ball") and vocab.knows("cup")

    scores = evaluate(tmp_path, afc=trials, holdout=child)
    assert results["dev"] == scores["afc"]["accuracy"]
    assert results["holdout"]["accuracy"] == scores["holdout"]["accuracy"]
    for part in (Run(tmp_path).training_stream(child), Run(tmp_path).held_out(child)):
        stored = Stream(child, [recording.name for recording in part.recordings])
        assert (part.utterances, part.jpeg(0)) == (stored.utterances, stored.jpeg(0))


@pytest.mark.parametrize("delay", [100, -100])
def test_a_withdrawal_can_find_speech_that_was_heard_early(delay, child, tmp_path):
    heard = []

    class Note(Callback):
        def after_step(self, trainer):
            heard.extend(trainer.encoded.batch.pairs)

    options = TINY | dict(method="babycl-plus", delay=delay, stop_after=4)
    train(child, tmp_path, callbacks=[Note()], **options)
    met = as_met(Stream(child), Run(tmp_path).options)
    latest = max(met.utterances[i].end for i in heard) - delay  # at one frame a second
    [source] = sources_of(tmp_path)
    frames = sum(pin.n_frames for pin in source.pins)
    assert latest <= frames and (frames < 240) == (delay > 0)


@pytest.mark.parametrize(
    "options, message",
    [
        (dict(drop_words="cup,baal"), "Did you mean ball?"),
        (dict(speakers="MOTH"), "Did you mean MOT?"),
        (dict(drop_until=12), "without drop_words"),
        (dict(delay=-200), "would be lost"),
    ],
)
def test_mistakes_are_refused_before_training(options, message, child, tmp_path):
    with pytest.raises(UserError, match=message):
        train(child, tmp_path / "run", **TINY, **options)
    assert not (tmp_path / "run").exists()
    with pytest.raises(UserError, match=message):
        follow(child, tmp_path / "run", **TINY, **options)
    with pytest.raises(UserError, match="Alter what you give"):
        Learner(**TINY, **options)


def test_parts_that_are_made_by_hand_meet_the_altered_input_too(child):
    config = make_config(method="cl-cvcl", drop_words="ball", **TINY)
    vocab = make_parts(config, Stream(child)).model.vocab
    assert vocab.knows("cup") and not vocab.knows("ball")


def test_the_command_line():
    words = "train stream run --delay -4 --drop_words cup ball --speakers MOT,FAT".split()
    assert Config(**parse(app, words).keywords).alterations == {
        "delay": -4,
        "drop_words": "ball+cup",
        "speakers": "FAT+MOT",
    }


@pytest.mark.slow
def test_by_effect(room, tmp_path):
    "A left-out word is not learned while the others are, and a delay costs."

    def by_word(name, **altered):
        options = dict(method="babycl-plus", preset="tiny", segment_seconds=20)
        train(room.stream, tmp_path / name, **options, **altered)
        scores = evaluate(tmp_path / name, afc=room.dev)["afc"]["per_word"]
        return {word: found["accuracy"] for word, found in scores.items()}

    usual = by_word("usual")
    best = max(usual, key=usual.get)
    without = by_word("without", drop_words=best)
    delayed = by_word("delayed", delay=8)
    assert mean(usual.values()) > 0.5 and usual.keys() - without.keys() == {best}
    assert mean(without.values()) > mean(usual[word] for word in without) - 0.1
    assert mean(delayed.values()) < mean(usual.values()) - 0.1
