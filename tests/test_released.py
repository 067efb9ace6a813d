"""Runs that the release of format 1 named, or left paused, are found and carried on."""

import json
import shutil
from pathlib import Path

import pytest
from babycl.album import Album
from babycl.cadence import Steady
from babycl.keeping import Keeping, OwnStore
from babycl.moments import Playback
from babycl.parameters import run_folder
from pydantic import create_model
from test_resume import Count

from babycl.buffers import FIFO
from babycl.config import Config, make_config
from babycl.experiment import train
from babycl.following import follow
from babycl.recipes.parts import make_parts
from babycl.running.monitors import stop_after
from babycl.running.resume import same_options
from babycl.runs import read_metrics
from babycl.streams import Stream
from babycl.trainer import Trainer

RELEASED = Path(__file__).parent / "released"
STREAM = Path(__file__).parent / "formats/1/stream"
OPTIONS = dict(preset="tiny", segment_seconds=60, k=2, embed_dim=8, max_words=40, device="cpu")


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "old")


def test_automatic_names_are_the_same():
    stream = Stream(STREAM)
    for options, name in json.loads((RELEASED / "run_names.json").read_bytes()):
        if options["preset"] == "paper" and options["method"].startswith("storyboard"):
            options["merge_after"] = 100  # as it was then
        assert run_folder(make_config(**options), stream).name == name, options


def test_a_corrected_run_is_found_if_it_is_paused_and_not_if_it_is_finished(tmp_path):
    config = make_config(method="storyboard-simclr", preset="paper")
    old = tmp_path / "storyboard-simclr-paper-k1-seed0-b774141b63"
    old.mkdir()
    options = config.model_dump(exclude={"pooling", "cache_views"}) | {"merge_after": 100}
    record = {"options": options, "given": ["method", "preset"]}
    (old / "config.json").write_text(json.dumps(record))
    (old / "checkpoint.pt").touch()
    assert run_folder(config, Stream(STREAM), tmp_path) == old
    assert same_options(old, record, dict(method="storyboard-simclr")).merge_after == 100
    (old / "results.json").touch()
    assert run_folder(config, Stream(STREAM), tmp_path) != old and config.merge_after == 500


@pytest.mark.parametrize("method", ["simclr", "cvcl-offline"])
def test_a_paused_run_keeps_its_batch_and_its_patience(method, stream):
    def trainer():
        config = make_config(method=method, preset="tiny", replay=False, schedule="plateau")
        return Trainer(make_parts(config, Stream(stream)), [stop_after(12)])

    new, old, resumed = trainer(), trainer(), trainer()
    old.callbacks = [stop_after(3)]
    if method == "simclr":
        old.parts.memory.visual = FIFO(3)
    old.fit()
    state = old.state_dict()
    del state["parts"]["schedule"]["patience"]
    resumed.load_state_dict(state)
    for each in (new, resumed):
        each.fit()
    assert (new.parts.schedule.patience, resumed.parts.schedule.patience) == (20, 10)
    if method == "simclr":
        assert [len(each.encoded.batch.frames) for each in (new, resumed)] == [16, 3]


def test_a_new_option_renames_a_run_only_when_it_is_used():
    stream = Stream(STREAM)
    later = create_model("Later", __base__=Config, dropout=(float, 0.0))
    assert run_folder(later(), stream) == run_folder(Config(), stream)
    assert run_folder(later(dropout=0.1), stream) != run_folder(Config(), stream)


def test_a_followed_run_carries_on(old):
    before = read_metrics(old / "followed")
    status = follow(STREAM, old / "followed", memory_mb=0.02, stop_after=6, **OPTIONS)
    assert status["updates"] == 6 and before[-1]["step"] == 4
    assert read_metrics(old / "followed")[-1]["step"] == 6


def test_a_run_that_recorded_renamed_classes_carries_on(old):
    def edit(parts):
        stream = Stream(STREAM)
        parts.objectives["cross_modal"].weight = 0.7
        parts.source = Playback(stream)
        parts.memory = Keeping(OwnStore(24, stream=stream), stream.fps, frames=20, n_pairs=8)
        parts.cadence = Steady(2, 15)
        assert isinstance(parts.memory.visual, Album)

    counts = [Count(1), Count(10)]
    options = OPTIONS | dict(method="cl-cvcl", snapshots=0, stop_after=5)
    assert train(STREAM, old / "edited", edit=edit, callbacks=counts, **options)["updates"] == 5
    assert counts[1].n == 50  # that release saved only the last of a class
