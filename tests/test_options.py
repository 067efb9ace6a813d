"""Each option changes what it should, and nonsense is refused before anything is written."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from options import SIGHT

from babycl.config import make_config
from babycl.core import UserError, read_json
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.methods import METHODS
from babycl.nets.objectives import CrossModal, WordContrast
from babycl.nets.optim import AdamW, Muon
from babycl.recipes.parts import make_parts
from babycl.streams import Stream
from babycl.trainer import Callback, Trainer

BABYCL = dict(preset="tiny", segment_seconds=30, k=2)
STORY = SIGHT | dict(preset="tiny", method="storyboard-simclr")


@pytest.fixture(scope="module")
def lived(stream):
    "Trains, and tells what happened."

    @cache
    def live(options):
        parts, batches, arrived = make_parts(make_config(**dict(options)), Stream(stream)), [], []

        class Record(Callback):
            def after_step(self, trainer):
                batches.append(trainer.encoded.batch)
                arrived.append(trainer.position)

        (trainer := Trainer(parts, [Record()])).fit()
        rows, weights = parts.memory.labels.rows, parts.model.trunk[0][0].weight
        seen = dict(
            parts=parts,
            visual=parts.memory.visual,
            batches=batches,
            arrived=arrived,
            weights=weights,
        )
        return SimpleNamespace(
            **seen, rows=rows, losses=set(trainer.losses) - {"loss"}, counts=trainer.counts
        )

    return lambda base, **changes: live(tuple(sorted((base | changes).items())))


def kinds(module):
    return {kind.__name__ for layer in module.modules() for kind in type(layer).__mro__}


def by_the_clock(run):
    return not run.counts["embedded"] and (np.diff(run.rows[:, :2]) == 15).all()


def largest_class(run):
    return np.bincount(run.parts.memory.labels.of(run.visual.long.ids)).max()


def short_rows(run):
    return np.mean([(batch.tiers == 0).sum() for batch in run.batches])


CHANGES = [  # what holds of a run with the change, and not of the usual one
    (BABYCL, dict(k=3), lambda r: len(r.batches) == 3 * len(r.rows)),
    (
        BABYCL,
        dict(mm_frac=0.75),
        lambda r: (len(r.batches[-1].frames), len(r.batches[-1].pairs)) == (5, 15),
    ),
    (BABYCL, dict(buffer="fifo-fifo"), lambda r: sorted(r.visual.ids) == [*range(720 - 432, 720)]),
    (
        BABYCL,
        dict(buffer="fifo-random"),
        lambda r: "Random" in type(r.parts.memory.multimodal.long).__name__,
    ),
    (
        BABYCL,
        dict(buffer="reservoir"),
        lambda r: len(r.visual) == 432 and not set(range(648, 720)) <= {*r.visual.ids},
    ),
    (
        BABYCL,
        dict(short=0.02, long=0.1),
        lambda r: (len(r.visual.short), len(r.visual.long)) == (14, 72),
    ),
    (BABYCL, dict(segment_seconds=60), lambda r: 12 <= len(r.rows) <= 15),
    (
        BABYCL,
        dict(segmenter="fixed"),
        lambda r: not r.counts["embedded"] and np.diff(r.rows[:, :2]).std() < 3,
    ),
    (BABYCL, dict(instance_weight=0), lambda r: r.losses == {"temporal", "cross_modal"}),
    (BABYCL, dict(temporal_weight=0), lambda r: r.losses == {"instance", "cross_modal"}),
    (BABYCL, dict(mm_weight=0), lambda r: r.losses == {"instance", "temporal"}),
    (STORY, dict(merge=False), lambda r: len(set(r.rows[:, 2])) == len(r.rows)),
    (
        STORY,
        dict(merge_after=30),
        lambda r: len(set(r.rows[:30, 2])) == 30 and len(set(r.rows[:, 2])) < len(r.rows),
    ),
    (STORY, dict(merge_quantile=0.3), lambda r: len(set(r.rows[:, 2])) < 12),
    (STORY, dict(subsample=3), lambda r: sorted(r.visual.short.ids) == [*range(630, 720, 3)]),
    (STORY, dict(segment_seconds=30), lambda r: 18 <= len(r.rows) <= 32),
    (STORY, dict(segmenter="fixed"), by_the_clock),
    (
        STORY,
        dict(short=40, long=50),
        lambda r: (len(r.visual.short), len(r.visual.long)) == (40, 50),
    ),
    (STORY, dict(short_frac=0.5), lambda r: short_rows(r) == 8),
    (STORY, dict(warm_start=240), lambda r: r.arrived[0] == 252),
    (STORY, dict(advance=20), lambda r: set(np.diff(r.arrived)) == {20}),
    (STORY, dict(k=2), lambda r: r.arrived[::2] == r.arrived[1::2]),
    (
        STORY,
        dict(norm="group"),
        lambda r: kinds(r.parts.model) & {"GroupNorm", "BatchNorm2d"} == {"GroupNorm"},
    ),
    (STORY, dict(activation="mish"), lambda r: kinds(r.parts.model) & {"Mish", "ReLU"} == {"Mish"}),
    (STORY, dict(temporal_on="short"), lambda r: r.parts.objectives["temporal"].tiers == [0]),
    (STORY, dict(temporal_on="separate"), lambda r: r.parts.objectives["temporal"].tiers == [0, 1]),
    (
        STORY,
        dict(temporal_on="both"),
        lambda r: "OnTiers" not in kinds(r.parts.objectives["temporal"]),
    ),
    (
        STORY,
        dict(temporal="ce"),
        lambda r: "TemporalClasses" in kinds(r.parts.objectives["temporal"]),
    ),
    (STORY, dict(instance_weight=0), lambda r: r.losses == {"temporal"}),
    (STORY | dict(merge=False), dict(buffer="balanced"), lambda r: largest_class(r) <= 4),
    (
        STORY,
        dict(method="storyboard-simsiam"),
        lambda r: "SimSiam" in kinds(r.parts.objectives["instance"]),
    ),
    (STORY, dict(method="tc"), lambda r: by_the_clock(r) and r.losses == {"temporal"}),
    (STORY, dict(method="osiris"), lambda r: "Osiris" in kinds(r.parts.objectives["instance"])),
    (
        STORY | dict(method="osiris"),
        dict(osiris="original"),
        lambda r: r.parts.objectives["instance"].current_head,
    ),
    (
        STORY | dict(method="simclr"),
        dict(replay=False),
        lambda r: sorted(r.batches[-1].frames) == [*range(704, 720)],
    ),
    (
        STORY | dict(method="simclr"),
        dict(buffer="two-tier"),
        lambda r: min(r.visual.short.ids) == 660,
    ),
    (
        STORY | dict(method="simclr"),
        dict(buffer="minred"),
        lambda r: type(r.visual).__name__ == "MinRed",
    ),
    (STORY | dict(method="simclr"), dict(order="iid"), lambda r: r.batches[0].frames.max() > 360),
]


@pytest.mark.parametrize(
    "base, change, holds", CHANGES, ids=[f"{b.get('method', '')}{c}" for b, c, _ in CHANGES]
)
def test_an_option_changes_what_it_should(base, change, holds, lived):
    usual, changed = lived(base), lived(base, **change)
    assert holds(changed) and not holds(usual)
    assert not torch.equal(changed.weights, usual.weights)


@pytest.mark.parametrize(
    "method", [name for name, each in METHODS.items() if "mm_loss" in each.reads]
)
@pytest.mark.parametrize(
    "loss, kind, optimizer", [("word", WordContrast, Muon), ("utterance", CrossModal, AdamW)]
)
def test_every_method_with_words_takes_the_same_tricks(method, loss, kind, optimizer, stream):
    tricks = dict(mm_temperature=0.4, weight_decay=0.2, average=7, pair_crop=0.35, surround=0.3)
    tricks |= dict(mm_loss=loss, optimizer=optimizer.__name__.lower())
    parts = make_parts(make_config(method=method, preset="tiny", **tricks), Stream(stream))
    objective = parts.objectives["cross_modal"]
    assert type(objective) is kind and objective.temperature == 0.4
    assert type(parts.optimizer) is optimizer and parts.optimizer.weight_decay == 0.2
    assert (parts.average, parts.views.surround, parts.views.pairs.area) == (7, 0.3, (0.35, 1))


def test_shuffled_runs_get_as_many_updates(lived):
    assert (
        len(lived(STORY, method="simclr", order="iid").batches) == len(lived(STORY).batches) == 54
    )


def test_a_shuffled_storyboard_takes_its_segments_from_a_trained_run(stream, trials, tmp_path):
    train(stream, tmp_path / "first", **STORY | dict(method="simclr", order="iid"))
    options = STORY | dict(order="iid", segments_from=tmp_path / "first")
    train(stream, tmp_path / "second", **options, stop_after=3)
    (tmp_path / "first").rename(tmp_path / "gone")
    results = train(stream, tmp_path / "second", **options)
    lengths = [
        row["stop"] - row["first"] for row in read_json(tmp_path / "second" / "segments.json")
    ]
    assert (len(lengths), sum(lengths), results["frames_held"]) == (48, 720, 720) and len(
        set(lengths)
    ) > 3
    with pytest.raises(UserError, match="trained without words"):
        evaluate(tmp_path / "second", afc=trials)


@pytest.mark.parametrize(
    "options, message",
    [
        (STORY | dict(long=361), "over half"),
        (STORY | dict(warm_start=0.6), "over half"),
        (STORY | dict(short=7), "too little to cut"),
        (STORY | dict(short=400), "never fill"),
        (STORY | dict(buffer="minred"), "two tiers"),
        (STORY | dict(replay=False), "Leave replay on"),
        (STORY | dict(order="iid"), "segments_from"),
        (STORY | dict(order="iid", segments_from="nowhere"), "nowhere is not a run folder"),
        (STORY | dict(segments_from="run"), "finds its own"),
        (STORY | dict(short_frac=1), "needs two frames"),
        (STORY | dict(instance_weight=0, temporal_weight=0), "No loss is left"),
        (STORY | dict(freeze=True), "nothing to learn"),
        (STORY | dict(method="osiris", order="iid"), "present against the past"),
        (STORY | dict(method="simclr", replay=False, buffer="minred"), "no effect"),
        (STORY | dict(method="simclr", short=1, long=0, buffer="minred"), "room"),
        (BABYCL | dict(order="iid"), "cvcl-offline"),
        (BABYCL | dict(freeze=True), "Give init"),
        (BABYCL | dict(arch="resnet-18"), "Did you mean resnet18"),
        (BABYCL | dict(init="weights/mine.pth"), "there is no"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nonsense_is_refused_before_training(options, message, stream, tmp_path):
    with pytest.raises(UserError, match=message):
        train(stream, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
