"""What is said is encoded once, and a recipe can change what it is encoded as."""

from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from babycl.experiment import train
from babycl.methods import METHODS
from babycl.nets.models import Model
from babycl.nets.words import Vocab
from babycl.recipes import register
from babycl.running.follow import follow
from babycl.runs import load_model
from babycl.speech import Speech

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


class Ear:
    "Gives an array for each utterance, as a spectrogram would be, and no text."

    def listen(self, utterance):
        return Speech("", np.frombuffer(utterance.text.encode(), np.uint8))

    def hear(self, speech):
        pass


class Hearing(Model):
    listener = Ear()

    def __init__(self, vocab, **settings):
        super().__init__(vocab, **settings)
        self.sounds = nn.Embedding(256, settings["embed_dim"])

    def encode_speech(self, speech):
        vectors = [self.sounds(torch.tensor(said.tokens).long()).mean(0) for said in speech]
        return F.normalize(torch.stack(vectors), dim=1)


@pytest.mark.parametrize(
    "base, learn", [("babycl", train), ("babycl-plus", train), ("babycl-plus", follow)]
)
def test_a_recipe_alone_learns_from_arrays_and_resumes(base, learn, stream, tmp_path, request):
    @register("hearing", base=base)
    def hearing(parts):
        parts.model = Hearing(parts.model.vocab, **parts.model.settings)

    request.addfinalizer(lambda: METHODS.pop("hearing"))
    learn(stream, tmp_path / "whole", method="hearing", stop_after=12, **TINY)
    learn(stream, tmp_path / "paused", method="hearing", stop_after=5, **TINY)
    early = load_model(tmp_path / "paused")
    learn(stream, tmp_path / "paused", method="hearing", stop_after=12, **TINY)

    whole, paused = (load_model(tmp_path / name) for name in ("whole", "paused"))
    torch.testing.assert_close(whole.state_dict(), paused.state_dict(), rtol=0, atol=0)
    assert not torch.equal(whole.sounds.weight, early.sounds.weight)
    assert torch.equal(whole.words.weight, early.words.weight)
