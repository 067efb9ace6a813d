"""Scoring and looking into a run, from the shell."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from babycl.demo import example_run
from babycl.eval.probes import usual_layer
from babycl.eval.store import saved_scores
from babycl.eval.vectors import export_vectors
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.explore import explore
from babycl.running.export import save_model
from babycl.runs import Run, load_model
from babycl.synthetic.counterparts import counterparts


@pytest.fixture(scope="module")
def classes(room, tmp_path_factory):
    "Two toys, with a split."
    folder = tmp_path_factory.mktemp("classes")
    for split, images in dict(train=room.dev, test=room.test).items():
        for toy in ("ball", "cup"):
            shutil.copytree(images / toy, folder / split / toy)
    return folder


def test_eval_gives_a_key_and_a_table_for_each_evaluation(shell, tmp_path, room, trials, classes):
    made = counterparts()
    paths = dict(
        afc=trials,
        probe=classes,
        svm=classes,
        knn=room.dev,
        linear=classes,
        pointing=made.scenes,
    )
    paths |= dict(
        vtwt=made.vtwt, winoground=made.winoground, devbench=made.devbench, development=trials
    )
    flags = [word for name, path in paths.items() for word in (f"--{name}", path)]
    done = shell(
        "babycl",
        "eval",
        example_run(),
        *flags,
        "--stream",
        room.stream,
        "--epochs",
        1,
        "--out",
        "scores",
    )
    scores = json.loads(done.stdout)
    assert set(scores) == set(paths) and all(
        0 <= scores[n]["accuracy"] <= 1 for n in paths if n != "development"
    )
    assert all((tmp_path / "scores" / f"{name}.csv").stat().st_size > 100 for name in paths)


def test_scores_are_kept_apart_by_their_origin(stream, trials, tmp_path):
    def listed():
        return {(s.title, s.test_set.split()[0]): s.score for s in saved_scores(Run(run))}

    run = tmp_path / "run"
    options = dict(method="cl-cvcl", preset="tiny", segment_seconds=120, k=1, snapshots=0)
    train(stream, run, stop_after=2, **options)
    evaluate(run, afc=trials, out=True)
    assert list(listed()) == [("4AFC, before the run's end", trials.name)]
    train(stream, run, **options)
    assert not listed()

    other = shutil.copytree(trials, tmp_path / "other")
    (other / "ball").rename(other / "zebra")
    first, second = (evaluate(run, afc=each, out=True)["afc"] for each in (trials, other))
    assert listed() == {
        ("4AFC", trials.name): first["accuracy"],
        ("4AFC", "other"): second["accuracy"],
    }
    latest = json.loads((run / "eval/afc.json").read_text())
    assert "zebra" in latest["unknown_words"] and latest["finished"]
    assert len(list(run.glob("eval/afc-*/afc.csv"))) == 3


def test_eval_suggests_a_flag(shell):
    assert (
        "Did you mean winoground?"
        in shell("babycl", "eval", "run", "--winogrand", "x", status=2).stderr
    )


def test_search_agrees_with_the_exported_vectors(shell, tmp_path, room):
    shell("babycl", "embed", example_run(), room.stream, "vectors", "--every", 10)
    flags = "--word duck --every 10 --limit 3 --picture duck.png".split()
    hits = json.loads(shell("babycl", "search", example_run(), room.stream, *flags).stdout)
    words = (tmp_path / "vectors/words.csv").read_text("utf-8-sig").splitlines()[1:]
    cosines = (
        np.load(tmp_path / "vectors/frames.npy")
        @ np.load(tmp_path / "vectors/words.npy")[words.index("duck")]
    )
    assert len(hits) == 3 and hits[0]["cosine"] == pytest.approx(cosines.max(), abs=1e-4)
    assert Image.open(tmp_path / "duck.png").width > 300


@pytest.mark.parametrize(
    "options, remembers",
    [
        (dict(method="cvcl-offline", epochs=1), False),
        (dict(method="cl-cvcl", k=1, segment_seconds=180), True),
        (dict(method="simclr", buffer="minred", advance=60), True),
        (dict(method="simclr", order="iid", advance=60), False),
        (dict(method="storyboard-simclr", advance=60, segment_seconds=10), True),
        (dict(stop_after=10, segment_seconds=30), True),
    ],
)
def test_explorer_opens_any_run(options, remembers, tmp_path, stream, trials):
    train(stream, tmp_path, preset="tiny", **options)
    storyboard, memory, words, _ = explore(tmp_path, stream, trials).children
    storyboard.which.value = storyboard.which.max
    assert (len(memory.children) > 1) == remembers
    storyboard.picture.button.click()
    assert words.row.children[0].picture.number == storyboard.picture.number > 0


@pytest.mark.parametrize(
    "options, layer",
    [({}, "embedding"), (dict(mm_weight=0), "features"), (dict(mm_frac=0), "features")],
)
def test_only_a_trained_projection_is_read(options, layer, stream, classes, tmp_path):
    run = tmp_path / "run"
    train(stream, run, preset="tiny", segment_seconds=60, k=1, snapshots=2, **options)
    save_model(run, tmp_path / "shared")
    for weights in (run, min(run.glob("snapshots/*")), tmp_path / "shared"):
        assert usual_layer(load_model(weights)) == layer
    assert evaluate(run, probe=classes)["probe"]["layer"] == layer
    exported = export_vectors(run, stream, tmp_path / "vectors", every=60)
    assert exported["layer"] == layer and bool(exported["words"]) == (layer == "embedding")
