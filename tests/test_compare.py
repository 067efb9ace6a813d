"""Comparisons: every named sweep, cut down to seconds, and the command."""

import csv
import json
import shutil
from itertools import product
from pathlib import Path

import pytest
from PIL import Image

from babycl.compare.running import compare
from babycl.compare.settings import MEASURES
from babycl.compare.sweeps import SWEEPS
from babycl.evaluation import evaluate
from babycl.synthetic.counterparts import counterparts


def rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("sweeps")


@pytest.fixture(scope="module")
def benchmarks(room, trials, tmp_path_factory):
    classes, made = tmp_path_factory.mktemp("classes"), counterparts()
    for word, (split, images) in product(
        ("ball", "cup"), dict(train=slice(5), val=slice(5, 7)).items()
    ):
        (classes / split / word).mkdir(parents=True)
        for image in sorted((room.dev / word).iterdir())[images]:
            shutil.copy(image, classes / split / word)
    paths = dict.fromkeys(["labeled_s", "mini_imagenet", "imagenet", "inaturalist"], classes)
    return paths | dict(afc=trials, vtwt=made.vtwt, winoground=made.winoground)


def affordable(name):
    "The linear classifiers take seconds a run, so one small sweep has them for all. Detection is in a slow test."
    costly = {"detection"} if name == "storyboard-10" else {"detection", "linear"}
    return [
        measure for measure in SWEEPS[name].measures if MEASURES[measure].evaluation not in costly
    ]


def shortened(name, stream, out, benchmarks, **more):
    sweep, needed = SWEEPS[name], {MEASURES[measure].benchmark for measure in affordable(name)}
    options = dict(preset="tiny", hours=0.1, seeds=1, exam_epochs=1, threads=1)
    if name.startswith(("babycl", "plus", "locate")):
        options |= dict(segment_seconds=60, snapshots=0)
        options |= dict(hours=0) if name == "plus-memory" else {}  # or 2 % is too few frames
    else:
        options |= dict(advance=30, short=60, long=45, segment_seconds=6, merge_after=2)
        options |= {} if sweep.along else dict(snapshots=0)
        options |= (
            dict(short=20) if name.startswith("storyboard-5") else {}
        )  # or one frame in 16 never fills it
    given = {key: path for key, path in benchmarks.items() if key in needed}
    return compare(stream, out, sweep=name, **given, **options, **more)


def is_long_variant(name):
    "Of another sweep, which is run every time."
    return name.endswith(("-krishnacam", "figure-8", "figure-9", "-memory", "locate-ablation"))


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * is_long_variant(name)) for name in SWEEPS],
)
def test_sweep(name, stream, out, benchmarks):
    sweep, found = SWEEPS[name], shortened(name, stream, out, benchmarks)
    assert found["finished"], found["failed"]
    measures = affordable(name)
    summary = rows(out / name / "summary.csv")
    assert [(r["setting"], r["measure"]) for r in summary] == [
        (s, m) for s in sweep.settings for m in measures
    ]
    has_figures = not sweep.along and not name.startswith(("plus", "locate"))
    assert all(
        0 <= float(r["mean"]) <= 1 and int(r["updates"]) and bool(r["paper"]) == has_figures
        for r in summary
    )
    assert len({row["run"] for row in rows(out / name / "scores.csv")}) == len(sweep.settings)
    assert Image.open(out / name / "plot.png").width > 500
    if sweep.along:
        ends = [
            row["setting"] for row in rows(out / name / "curves.csv") if float(row["progress"]) == 1
        ]
        assert ends == list(sweep.settings)


@pytest.mark.slow
def test_sweep_with_detection(stream, out, benchmarks):
    boxes = counterparts().scenes
    found = shortened("storyboard-8-krishnacam", stream, out, benchmarks, oak=(boxes, boxes))
    assert [row["paper"] for row in found["summary"] if row["measure"] == "OAK mAP"] == [
        0.1953,
        0.2129,
        0.212,
        0.214,
    ]


def test_command_adds_seeds_without_training_again(shell, tmp_path, stream, trials):
    command = (
        "babycl",
        "compare",
        stream,
        "--methods",
        "cl-cvcl",
        "cvcl-onepass",
        "--vary",
        "k=1,2",
        "--afc",
        trials,
    )
    command += "--preset", "tiny", "--segment-seconds", 60
    shell(*command, "--seeds", 1)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("comparison/runs/**/*.json")}
    done = shell(*command, "--seeds", 2)
    assert before and before == {path: path.stat().st_mtime_ns for path in before}
    summary = json.loads(done.stdout)["summary"]
    assert {row["setting"]: row["seeds"] for row in summary} == {
        "cl-cvcl k=1": 2,
        "cl-cvcl k=2": 2,
        "cvcl-onepass": 2,
    }
    assert "Points above cl-cvcl k=1" in done.stderr
    for row in rows(tmp_path / "comparison/custom/scores.csv"):
        alone = evaluate(tmp_path / "comparison/runs" / row["run"], afc=trials)["afc"]["accuracy"]
        assert float(row["score"]) == pytest.approx(alone)


def test_a_run_that_diverges_is_reported_and_the_rest_go_on(shell, tmp_path, stream, trials):
    flags = "--methods cl-cvcl --vary lr=1e30,0.001 --preset tiny --seeds 1 --segment-seconds 60 --afc".split()
    done = shell("babycl", "compare", stream, *flags, trials, status=1)
    found = json.loads(done.stdout)
    assert [row["setting"] for row in found["failed"] + found["summary"]] == [
        "cl-cvcl lr=1e30",
        "cl-cvcl lr=0.001",
    ]
    assert "Only 1 of 2 runs are in; 1 failed." in Path(found["folder"], "table.md").read_text(
        "utf-8"
    )


def test_a_bad_benchmark_is_refused_before_any_training(shell, tmp_path, stream):
    assert "nowhere" in shell("babycl", "compare", stream, "--afc", "nowhere", status=1).stderr
    assert not (tmp_path / "comparison").exists()


def test_best_weights_are_chosen_on_the_dev_data_that_was_given(stream, trials, tmp_path):
    def best(out, dev):
        how = dict(methods="cl-cvcl", seeds=1, preset="tiny", segment_seconds=60, afc=trials)
        found = compare(stream, tmp_path / out, weights="best", dev=dev, **how)
        [row] = rows(Path(found["folder"], "scores.csv"))
        return tmp_path / out / "runs" / row["run"] / "best.safetensors"

    swapped = tmp_path / "swapped"  # the same pictures, each under another word
    words = sorted(path.name for path in trials.iterdir())
    for word, other in zip(words, words[1:] + words[:1]):
        shutil.copytree(trials / word, swapped / other)

    first = best("out", trials)
    second = best("out", swapped)
    assert second.read_bytes() == best("fresh", swapped).read_bytes() != first.read_bytes()
    assert best("out", trials) == first and len(list(tmp_path.glob("out/runs/*"))) == 2
