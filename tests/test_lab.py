"""The lab's tasks teach copies of any run that has words, and a Learner goes on from a run."""

import json
import shutil

import numpy as np
import pytest
import torch

from babycl.core import UserError
from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.lab.copies import Copies
from babycl.lab.participants import Naming
from babycl.learner import Learner
from babycl.running.export import save_model
from babycl.runs import Run, load_model
from babycl.streams import Stream
from babycl.synthetic.novel import novel_toys

TINY = dict(preset="tiny", segment_seconds=120, k=2, snapshots=2, device="cpu")
METHODS = {
    "babycl": dict(schedule="cosine"),
    "babycl-plus": dict(mm_frac=0.5, keep=0.5, delay=1),
    "cl-cvcl": dict(buffer="minred", optimizer="sgd", lr=0.01, word_lr=20),
    "cvcl-onepass": dict(replay=False, vocab="online", max_words=20),
    "cvcl-offline": {},
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def runs(stream, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for method, options in METHODS.items():
        train(stream, folder / method, method=method, **TINY | options)
    Learner.load(folder / "babycl-plus", device="cpu").save(folder / "learner")
    return folder


@pytest.mark.parametrize("name", [*METHODS, "learner"])
def test_a_copy_is_taught_by_its_methods_updates(name, runs):
    before = contents(runs / name)
    pictures = [min(toy.iterdir()) for toy in sorted(novel_toys().iterdir())[:2]]
    copies = Copies(runs / name, device="cpu")
    learner, twin = copies(0), copies(0)
    trainer = learner.trainer
    saved = Run(runs / name).checkpoint()
    torch.testing.assert_close(trainer.model.state_dict(), saved["parts"]["model"], rtol=0, atol=0)
    assert len(trainer.optimizer.state) == len(saved["parts"]["optimizer"]["state"])

    for _ in range(2):
        learner.hear([Naming("dax", (pictures[0],))])
        twin.hear([Naming("", (pictures[0],))])
    batch = trainer.encoded.batch
    assert batch.texts[0] == "dax" and len(set(batch.pairs)) == learner.config.n_pairs
    assert list(trainer.losses) == [*trainer.objectives, "loss"]
    fresh = copies(1)
    fresh.match(["dax"], pictures)
    twin.match(["dax"], pictures)
    start, taught, untaught = (
        each.trainer.model.encode_text(["dax"]) for each in (fresh, learner, twin)
    )
    assert torch.allclose(untaught, start) and not torch.allclose(taught, start, atol=1e-3)

    learner.live(3)
    assert trainer.step == saved["step"] + 2 * learner.config.k + 3 == twin.trainer.step + 3
    assert contents(runs / name) == before


def test_the_command_finds_the_stream_and_changes_nothing(runs, trials, shell, tmp_path):
    run = shutil.copytree(runs / "cvcl-offline", tmp_path / "run")
    before = contents(run)
    flags = "--afc", trials, "--teach", novel_toys(2), "--choices", 2, "--later", 2
    scores = json.loads(shell("babycl", "eval", run, *flags).stdout)["teach"]
    for measure in ("exclusivity", "mapping", "retention"):
        low, high = scores[measure]["interval"]
        assert low <= scores[measure]["accuracy"] <= high
        assert scores[measure]["chance"] == scores[measure]["control"]["chance"] == 0.5
    assert list(scores["mapping"]["by_namings"]) == ["1", "2", "4", "8"] and not scores["warnings"]
    assert before.items() <= contents(run).items() and (run / "eval/teach.csv").exists()
    origin = json.loads((run / "eval/teach.json").read_text())["origin"]
    assert origin["options"] == {"choices": 2, "later": 2}


def test_a_snapshot_remembers_nothing_from_its_future(runs, stream):
    snapshot = Run(runs / "babycl").snapshots()[0]
    learner = Copies(runs / "babycl", weights=snapshot, device="cpu")(0)
    stops = Stream(stream).stop[learner.memory.multimodal.ids]
    assert 0 < stops.max() <= learner.trainer.position < len(Stream(stream))
    torch.testing.assert_close(
        learner.trainer.model.state_dict(), load_model(snapshot).state_dict()
    )


def test_the_shape_bias_is_tested_along_the_stream(runs, stream):
    scores = evaluate(runs / "cvcl-onepass", shape_bias=stream)["shape_bias"]
    early, late = scores["along_stream"]
    assert early["hours"] < late["hours"] == pytest.approx(0.2)
    for point in (early, late):
        shares = [point[name] for name in ("shape", "colour", "texture")]
        assert sum(share["accuracy"] for share in shares) == pytest.approx(1)
        assert [share["control"]["accuracy"] for share in shares] == pytest.approx([1 / 3] * 3)
    assert scores["change"]["mean"] == pytest.approx(
        late["shape"]["accuracy"] - early["shape"]["accuracy"]
    )


def test_a_design_file_is_run(runs, tmp_path):
    design = tmp_path / "design.json"
    design.write_text('{"words": [[1, 2], [2, 3]], "objects": [[2, 1], [3, 2]], "accuracy": 0.8}')
    scores = evaluate(runs / "cvcl-onepass", cross_situational=design)["cross_situational"]
    assert (scores["trials"], scores["people"]["accuracy"]) == (36, 0.8)
    assert scores["chance"] == pytest.approx(1 / 3)


def test_what_cannot_be_taught_is_refused(runs, stream, trials, tmp_path):
    def teach(run, **more):
        return evaluate(run, **dict(afc=trials, teach=novel_toys(2), later=1) | more)

    lost = shutil.copytree(runs / "cvcl-onepass", tmp_path / "a/b/lost")
    (lost / ".origin.json").unlink()
    save_model(lost, tmp_path / "model")
    for run, more, message in [
        (lost, {}, "Give it with --stream"),
        (lost, dict(afc=None), "Give those with --afc"),
        (tmp_path / "model", {}, "needs a run's own records"),
        (runs / "babycl", dict(alias="ball=a1,duck=a2,teddy=a3"), "two familiar things"),
    ]:
        with pytest.raises(UserError, match=message):
            teach(run, **more)
    assert Copies(lost, stream, device="cpu")(0).knows("ball")


@pytest.mark.parametrize("method", METHODS)
def test_a_learner_goes_on_from_a_finished_run(method, runs, stream):
    run = Run(runs / method)
    before, saved = contents(run.path), run.checkpoint()["parts"]
    learner = Learner.load(run.path, device="cpu")
    model, words = load_model(run.path), learner.model.vocab.words
    assert words == model.vocab.words and learner.status()["updates"] == run.results()["updates"]
    assert learner.model.encode_text(words).equal(model.encode_text(words))

    assert learner.config.keep == (360 if method == "babycl-plus" else 0)

    first = learner.trainer.optimizer.state_dict()["state"][0]
    torch.testing.assert_close(first, saved["optimizer"]["state"][0], rtol=0, atol=0)
    had = saved["memory"].get("parts", saved["memory"])["store"]["pairs"][:, 0]
    held = learner.trainer.parts.memory.multimodal.ids
    offline = method == "cvcl-offline"
    assert set(held) == set(range(len(Stream(stream).utterances)) if offline else had)

    picture = np.zeros((24, 24, 3), np.uint8)
    said = [(t, t + 1, "a dax") for t in range(0, 120, 30)]
    learner.observe([(t, picture) for t in range(125)], said)
    assert learner.status()["updates"] > run.results()["updates"] and learner.name(picture, "dax")
    with pytest.raises(UserError, match="holds another run"):
        learner.save(run.path)
    assert contents(run.path) == before
