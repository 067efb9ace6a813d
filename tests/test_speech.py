"""What is said is encoded once, and a recipe can have it heard as sound."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from babycl.config import make_config
from babycl.core import UserError
from babycl.experiment import train
from babycl.learner import Learner
from babycl.methods import METHODS
from babycl.nets.words import Vocab
from babycl.recipes import register
from babycl.recipes.parts import make_parts
from babycl.recipes.speech import with_hearing
from babycl.running.export import save_model
from babycl.running.follow import follow
from babycl.running.monitors import Pause, stop_after
from babycl.runs import load_model
from babycl.streams import Stream, by_ear, write_manifest, write_speech
from babycl.synthetic.voiced import voiced_playroom
from babycl.trainer import Trainer

TINY = dict(preset="tiny", segment_seconds=60, k=2, device="cpu")


@pytest.mark.parametrize("method", ["babycl", "babycl-plus", "cvcl-offline"])
def test_an_utterance_is_encoded_once(method, stream, tmp_path, monkeypatch):
    heard = Counter()
    listen = Vocab.listen

    def counting(self, utterance):
        heard[id(utterance)] += 1
        return listen(self, utterance)

    monkeypatch.setattr(Vocab, "listen", counting)
    results = train(stream, tmp_path, method=method, **TINY | dict(k=6))
    assert results["images"] > len(heard) > 100 and set(heard.values()) == {1}


HEARING = TINY | dict(method="babycl-speech", k=8, snapshots=0)


@pytest.fixture(scope="module")
def voiced():
    return voiced_playroom().stream


@pytest.fixture(scope="module")
def heard(voiced, tmp_path_factory):
    "A run of eight updates."
    run = tmp_path_factory.mktemp("heard")
    train(voiced, run, stop_after=8, **HEARING)
    return run


def assert_same(one, other):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "base, learn", [("babycl-plus", train), ("babycl-plus", follow), ("cvcl-offline", train)]
)
def test_a_recipe_alone_hears_and_resumes(base, learn, voiced, tmp_path, request):
    register("hearing", base=base, hears=True)(with_hearing)
    request.addfinalizer(lambda: METHODS.pop("hearing"))
    options = HEARING | dict(method="hearing")

    learn(voiced, tmp_path / "whole", stop_after=8, **options)
    learn(voiced, tmp_path / "paused", stop_after=3, **options)
    early = load_model(tmp_path / "paused")
    learn(voiced, tmp_path / "paused", stop_after=8, **options)

    whole = load_model(tmp_path / "whole")
    assert_same(whole, load_model(tmp_path / "paused"))
    assert not torch.equal(whole.words.weight, early.words.weight)
    assert whole.units.counts.count_nonzero() > early.units.counts.count_nonzero() > 0


def test_a_learner_that_hears_resumes_with_the_sound_that_it_read_ahead(voiced, tmp_path):
    stream = by_ear(Stream(voiced))
    frames = [(stream.time(i), stream.jpeg(i)) for i in range(stream.stop[9] + 1)]
    sounds = [(u.start, u.end, u.waveform()) for u in stream.utterances[:10]]
    whole = Learner(**HEARING)
    whole.observe(frames, sounds)

    paused = Learner(callbacks=[stop_after(2)], **HEARING)
    frames, sounds = iter(frames), iter(sounds)
    paused.observe(frames, sounds)
    paused.save(tmp_path)
    resumed = Learner.load(tmp_path)
    resumed.observe(frames, sounds)
    assert resumed.status() == whole.status() and whole.status()["updates"] > 2
    assert_same(whole.model, resumed.model)


def test_a_transcripts_words_change_no_weight(voiced, heard, tmp_path):
    folder = shutil.copytree(voiced, tmp_path / "stream", ignore=shutil.ignore_patterns("made"))
    stream = Stream(folder)
    wordless = [
        replace(r, speech=write_speech(folder, r, [], stream.fps)[0]) for r in stream.recordings
    ]
    write_manifest(folder, wordless, stream.fps, size=256)
    assert stream.utterances and not Stream(folder).utterances

    train(folder, tmp_path / "run", stop_after=8, **HEARING)
    assert_same(load_model(heard), load_model(tmp_path / "run"))


@pytest.mark.parametrize("learn", [train, follow])
def test_a_stream_with_no_sound_is_refused_with_the_cure(learn, stream, tmp_path):
    with pytest.raises(UserError, match="--keep_sound"):
        learn(stream, tmp_path / "run", **HEARING)


def test_it_can_be_exported_and_begun_from(voiced, heard, tmp_path):
    with pytest.raises(UserError, match="--without none"):
        save_model(heard, tmp_path)
    save_model(heard, tmp_path, without=["none"])
    sound = [by_ear(Stream(voiced)).utterances[0].waveform()]
    expected = load_model(heard).encode_sound(sound)
    assert torch.equal(load_model(tmp_path).encode_sound(sound), expected)

    config = make_config(**HEARING, init=str(tmp_path), seed=1)
    begun = make_parts(config, by_ear(Stream(voiced))).model.eval()
    assert torch.equal(begun.encode_sound(sound), expected)


def test_memory_is_charged_for_sound_and_lets_it_go():
    rng = np.random.default_rng(0)
    frames = [(i, np.zeros((24, 32, 3), np.uint8)) for i in range(20)]
    sounds = [(i, i + 0.5, rng.uniform(-1, 1, 8000)) for i in range(19)]  # 16 kB each
    learner = Learner(**HEARING, fps=1, memory_mb=0.1)
    learner.observe(frames, sounds)
    kept = learner.trainer.parts.memory.store.state_dict()["utterances"]
    assert 2 <= len(kept) == learner.status()["utterances_held"]
    assert sum(fields[-1].nbytes for fields in kept.values()) < 0.1 * 2**20


def test_hearing_never_asks_the_device_for_a_value(voiced):
    parts = make_parts(make_config(**HEARING), by_ear(Stream(voiced)))
    trainer = Trainer(parts, [Pause(lambda trainer: trainer.step == 1)], device="meta")
    trainer.fit()
    assert trainer.losses["loss"].is_meta
