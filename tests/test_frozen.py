"""A frozen trunk is stored once, and its features can be kept."""

import shutil

import pytest
import torch
from test_resume import records

from babycl.config import make_config
from babycl.core import UserError
from babycl.experiment import train
from babycl.learner import Learner
from babycl.nets.trunks import make_trunk
from babycl.recipes.parts import make_parts
from babycl.running.export import save_model
from babycl.runs import load_model, read_metrics
from babycl.streams import Stream
from babycl.trainer import Callback, Trainer


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    file = tmp_path_factory.mktemp("weights") / "trunk.pth"
    torch.save(make_trunk("small").state_dict(), file)
    return dict(preset="tiny", arch="small", init=file, freeze=True, segment_seconds=60, k=3)


def test_the_trunk_is_stored_once_and_the_run_can_be_moved(frozen, stream, trials, tmp_path):
    results = train(stream, tmp_path / "run", dev=trials, average=5, **frozen)
    assert results["skipped"]["instance"] >= results["updates"]
    assert not any("instance" in row for row in read_metrics(tmp_path / "run"))

    run = (tmp_path / "run").rename(tmp_path / "moved")
    [trunk] = run.glob("trunk-*")
    without = [*run.glob("snapshots/*"), run / "best.safetensors", run / "checkpoint.pt"]
    assert len(without) > 10 and all(f.stat().st_size < trunk.stat().st_size / 4 for f in without)
    began = torch.load(frozen["init"])
    for file in without[:-1]:
        torch.testing.assert_close(load_model(file).trunk.state_dict(), began, rtol=0, atol=0)

    save_model(run / "best.safetensors", tmp_path / "shared")
    with pytest.raises(UserError, match="needs its run's frozen trunk"):
        load_model(shutil.copy(without[0], tmp_path))
    trunk.unlink()
    assert load_model(run).vocab.words == load_model(tmp_path / "shared").vocab.words


def test_a_trunk_that_is_thawed_midway_keeps_its_history(frozen, stream, tmp_path):
    class Thaw(Callback):
        def after_step(self, trainer):
            trainer.model.trunk.requires_grad_(trainer.step > 20)

    train(stream, tmp_path, callbacks=[Thaw()], **frozen)
    first, *_, last = (load_model(file).trunk for file in sorted(tmp_path.glob("snapshots/*")))
    assert torch.equal(first[0][0].weight, torch.load(frozen["init"])["0.0.weight"])
    assert not torch.equal(first[0][0].weight, last[0][0].weight)


@pytest.mark.parametrize("method", ["cvcl-offline", "babycl", "babycl-plus"])
def test_a_cached_run_resumes_exactly_with_any_room(method, frozen, stream, tmp_path):
    options = frozen | dict(method=method, cache_views=2)
    train(stream, tmp_path / "whole", **options)
    train(stream, tmp_path / "pieces", stop_after=7, workers=2, **options)
    train(stream, tmp_path / "pieces", stop_after=20, cache_mb=0.01, **options)
    train(stream, tmp_path / "pieces", **options)
    assert records(tmp_path / "pieces") == records(tmp_path / "whole")


@pytest.mark.parametrize(
    "options",
    [dict(method="cl-cvcl", mm_short=4, mm_long=4), dict(method="babycl-plus", cache_mb=0.02)],
)
def test_only_frames_that_are_held_are_cached(options, frozen, stream):
    config = make_config(cache_views=2, **frozen | options)
    sizes = []

    class Check(Callback):
        def after_step(self, trainer):
            kept = trainer.loader.cache.kept
            assert trainer.parts.memory.store.holds[[*kept]].all()
            assert not trainer.parts.memory.store._cache
            sizes.append(sum(features.nbytes for features in kept.values()))

    Trainer(make_parts(config, Stream(stream)), [Check()]).fit()
    assert 0 < max(sizes) <= config.cache_mb * 2**20


def test_offline_each_frame_passes_through_the_trunk_once(frozen, stream):
    config = make_config(method="cvcl-offline", cache_views=3, epochs=20, **frozen)
    trainer = Trainer(make_parts(config, Stream(stream)))
    passed = []
    trainer.model.trunk.register_forward_hook(lambda _, given, __: passed.append(len(given[0])))
    trainer.fit()
    assert (
        sum(passed) == 3 * len(trainer.loader.cache.kept)
        and len(passed) < trainer.counts["images"] / 4
    )


def test_a_frozen_learner_can_be_saved_anywhere(frozen, stream, tmp_path):
    data = Stream(stream, ["month06.mp4"])
    items = [(data.time(i), data.jpeg(i)) for i in range(len(data))] + data.utterances
    learner = Learner(fps=1, size=32, cache_views=1, **frozen)
    learner.observe(sorted(items, key=lambda item: getattr(item, "end", None) or item[0]))
    learner.save(tmp_path)
    again = Learner.load(tmp_path)
    assert again.trainer.step > 0
    torch.testing.assert_close(again.trainer.model.state_dict(), learner.trainer.model.state_dict())


def test_the_cache_is_refused_where_it_would_be_stale(frozen, stream, tmp_path):
    with pytest.raises(UserError, match="Add freeze"):
        make_config(cache_views=1)

    def thaw(parts):
        parts.model.trunk[-1].requires_grad_()

    with pytest.raises(UserError, match="goes on changing them"):
        train(stream, tmp_path, cache_views=1, edit=thaw, **frozen)


def test_skipping_the_visual_losses_changes_nothing_that_is_scored(frozen, stream, monkeypatch):
    def fit():
        trainer = Trainer(make_parts(make_config(optimizer="sgd", **frozen), Stream(stream)))
        trainer.fit()
        return trainer

    skipping = fit()
    monkeypatch.setattr("babycl.nets.loading.Loader.frames_are_idle", lambda self: False)
    computing = fit()
    assert "instance" in computing.losses and "instance" not in skipping.losses
    torch.testing.assert_close(skipping.model.state_dict(), computing.model.state_dict())
