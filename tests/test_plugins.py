"""A method of one's own runs by name wherever ours do, and a run never imports it by itself."""

import json
import sys
from pathlib import Path

import pytest
import torch

from babycl.buffers import FIFO
from babycl.config import make_config
from babycl.core import UserError
from babycl.eval.probes import quick_probe
from babycl.eval.trials import read_trials
from babycl.experiment import train
from babycl.learner import Learner
from babycl.methods import METHODS
from babycl.nets.models import Model, TextEncoder
from babycl.nets.objectives import Objective
from babycl.recipes import register
from babycl.runs import Run, load_model, read_metrics

NBS = Path(__file__).parents[1] / "nbs"
TINY = dict(preset="tiny", segment_seconds=60, k=2, device="cpu")
FLAGS = [f"--{name}={value}" for name, value in TINY.items()]

FORGETFUL = """
from babycl.buffers import FIFO
from babycl.recipes import register

@register("forgetful", base="babycl")
def forgetful(parts):
    parts.memory.visual.long = FIFO(50)
"""

ENCODERS = """
import torch
from torch import nn

from babycl.nets.models import Model, TextEncoder
from babycl.recipes import register

class GRU(TextEncoder):
    def __init__(self, dim):
        super().__init__()
        self.gru = nn.GRU(dim, dim, batch_first=True)

    def forward(self, vectors, mask):
        states, _ = self.gru(vectors)
        return states[torch.arange(len(states)), mask.sum(1) - 1]

class MaxPooled(Model):  # has the very weights of a Model, so a wrong class would load in silence
    def pool_maps(self, maps):
        return maps.amax((2, 3))

@register("encoders", base="babycl-plus", defaults=dict(embed_dim=16, mm_loss="utterance"))
def encoders(parts):
    parts.model = MaxPooled(parts.model.vocab, **parts.model.settings)
    parts.model.text_encoder = GRU(parts.config.embed_dim)
"""


@pytest.fixture(autouse=True)
def forget_methods():
    "A test's methods do not reach the next test."
    before = dict(METHODS)
    yield
    METHODS.clear()
    METHODS.update(before)


@pytest.fixture
def mine(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(FORGETFUL)
    return path


def long_term_frames(run):
    return len(Run(run).checkpoint()["parts"]["memory"]["parts"]["visual"]["long"]["ids"])


def test_it_trains_resumes_and_is_scored(shell, tmp_path, stream, trials, mine):
    command = ["babycl", "train", stream, "run", "--method", "forgetful", *FLAGS]
    shell(*command, "--plugin", "mine.py", "--stop_after", 5)
    assert "give --plugin mine.py" in shell(*command, status=1).stderr
    shell(*command, "--plugin", "mine.py")
    assert long_term_frames(tmp_path / "run") == 50

    def edit(parts):
        parts.memory.visual.long = FIFO(50)

    train(stream, tmp_path / "edited", edit=edit, **TINY)
    by_name = load_model(tmp_path / "run").state_dict()
    torch.testing.assert_close(by_name, load_model(tmp_path / "edited").state_dict())

    mine.unlink()  # an ordinary model is scored without it
    how = ["--afc", trials, "--development", trials, "--stream", stream]
    assert set(json.loads(shell("babycl", "eval", "run", *how).stdout)) == {"afc", "development"}


def test_it_has_the_presets_of_its_base(mine):
    for preset in ("paper", "small", "tiny"):
        ours = make_config(method="babycl", preset=preset).learning()
        theirs = make_config(method="forgetful", preset=preset, plugin=mine).learning()
        assert theirs == ours | {"method": "forgetful"}


@pytest.mark.parametrize("where", [[], ["--cluster", "local"]], ids=["here", "cluster"])
def test_it_enters_a_comparison(where, shell, tmp_path, stream, trials, mine):
    methods = "forgetful" if where else "babycl,forgetful"
    how = ["--plugin", "mine.py", "--methods", methods, "--seeds", 1, "--afc", trials]
    found = json.loads(shell("babycl", "compare", stream, *how, *FLAGS, *where).stdout)
    assert [row["setting"] for row in found["summary"]] == methods.split(",")
    [run] = tmp_path.glob("comparison/runs/forgetful-*")
    assert long_term_frames(run) == 50


def test_it_runs_under_papermill(shell, tmp_path, stream, trials, mine):
    parameters = TINY | dict(stream=stream, test=trials, plugin="mine.py", method="forgetful")
    flags = [word for name, value in parameters.items() for word in ("-p", name, value)]
    shell("papermill", NBS / "10_train.ipynb", "out.ipynb", *flags)
    [run] = tmp_path.glob("runs/forgetful-*")
    assert long_term_frames(run) == 50


def test_its_own_model_comes_back(shell, tmp_path, stream, trials):
    plugin = tmp_path / "encoders.py"
    plugin.write_text(ENCODERS)
    learner = Learner(fps=1, method="encoders", plugin=plugin, min_count=1, **TINY)
    pixels = torch.randint(256, (100, 32, 32, 3), dtype=torch.uint8).numpy()
    learner.observe(enumerate(pixels), [(t, t + 2, "the red ball") for t in range(0, 90, 5)])
    learner.save(tmp_path / "run")
    assert learner.trainer.step

    images = torch.rand(2, 3, learner.model.image_size, learner.model.image_size)
    texts = ["red ball", "ball red"]
    torch.save(images, tmp_path / "images.pt")
    shell("babycl", "export", "run", "shared", "--plugin", plugin)
    program = f"""
import torch
from babycl.runs import load_model
models = [load_model(folder, plugin="encoders.py") for folder in ("run", "shared")]
images = torch.load("images.pt")
torch.save([(m.encode_image(images), m.encode_text({texts})) for m in models], "vectors.pt")
"""
    shell(sys.executable, "-c", program)
    expected = learner.model.encode_image(images), learner.model.encode_text(texts)
    torch.testing.assert_close(torch.load(tmp_path / "vectors.pt"), [expected, expected])
    assert not torch.allclose(*expected[1])  # word order counts

    refused = shell("babycl", "eval", "run", "--afc", trials, status=1).stderr
    assert "needs the class MaxPooled" in refused and "--plugin encoders.py" in refused
    shell("babycl", "eval", "run", "--afc", trials, "--plugin", plugin)
    how = ["--method", "babycl-plus", "--init", "run", "--stop_after", 1]
    started = shell("babycl", "train", stream, "next", *how, *FLAGS)
    assert "trained with a MaxPooled, and this run has a Model" in started.stderr


def test_a_model_that_could_not_come_back_is_refused_before_training(stream, tmp_path):
    @register("patched", base="cl-cvcl")
    def patched(parts):
        parts.model.pool_maps = lambda maps: maps.amax((2, 3))

    with pytest.raises(UserError, match="load_model could not repeat"):
        train(stream, tmp_path / "run", method="patched", **TINY)
    assert not (tmp_path / "run").exists()


def test_an_objective_gets_the_maps_that_were_pooled(stream, tmp_path):
    class Gap(Objective):
        reads_maps = True

        def forward(self, model, encoded):
            assert encoded.frame_maps.requires_grad
            frames = encoded.frame_maps.mean((3, 4)) - encoded.frames
            pairs = encoded.pair_maps.mean((2, 3)) - encoded.pairs
            return frames.abs().sum() + pairs.abs().sum()

    @register("gap", base="babycl")
    def gap(parts):
        parts.objectives["gap"] = Gap()

    train(stream, tmp_path, method="gap", **TINY)
    assert read_metrics(tmp_path)[-1]["gap"] == pytest.approx(0, abs=1e-3)


def test_an_unknown_method_names_the_nearest_and_the_flag(shell, stream, mine):
    for typed, meant in {"babycl_plus": "babycl-plus", "forgetfull": "forgetful"}.items():
        flags = ["--method", typed, "--plugin", mine]
        message = shell("babycl", "train", stream, "run", *flags, status=1).stderr
        assert f"Did you mean {meant}?" in message and "--plugin FILE" in message
        assert "Traceback" not in message


def test_a_plugin_that_fails_shows_its_own_traceback(shell, stream, mine):
    mine.write_text("size = 50\nshare = size / 0\n")
    message = shell("babycl", "train", stream, "run", "--plugin", mine, status=1).stderr
    assert 'mine.py", line 2' in message and "ZeroDivisionError" in message


def test_a_changed_plugin_does_not_carry_on_a_run(stream, tmp_path, mine):
    options = TINY | dict(method="forgetful", plugin=mine)
    imported = mine.with_name("my_sizes.py")
    imported.write_text("SIZE = 50")
    mine.write_text("import my_sizes" + FORGETFUL)
    train(stream, tmp_path / "run", stop_after=2, **options)
    for file in (mine, imported):
        code = file.read_text()
        file.write_text(code.replace("50", "60"))
        with pytest.raises(UserError, match=f"{file.name} has changed since"):
            train(stream, tmp_path / "run", **options)
        file.write_text(code)
    assert train(stream, tmp_path / "run", **options)["finished"]


def test_a_run_folder_never_causes_an_import(shell, tmp_path, stream, trials, mine):
    run = tmp_path / "run"
    train(stream, run, method="forgetful", plugin=mine, stop_after=2, **TINY)
    record = json.loads((run / "config.json").read_bytes())
    assert str(tmp_path) not in json.dumps(record)
    record["options"]["plugin"] = [str(mine)]
    (run / "config.json").write_text(json.dumps(record))
    for path in (mine, run / "mine.py"):
        path.write_text(f"open({str(tmp_path / 'imported')!r}, 'w')\n{FORGETFUL}")

    shell("babycl", "train", stream, run, status=1)
    shell("babycl", "eval", run, "--afc", trials)
    assert not (tmp_path / "imported").exists()


def test_our_methods_cannot_be_replaced():
    with pytest.raises(UserError, match="one of babycl's methods"):
        register("babycl", base="cl-cvcl")(lambda parts: None)


@pytest.mark.parametrize(
    "base, options", [("babycl-plus", {}), ("babycl", dict(buffer="reservoir"))]
)
def test_a_tier_that_would_be_ignored_is_refused(base, options, stream, tmp_path):
    register("forgetful", base)(lambda parts: setattr(parts.memory.visual, "long", FIFO(50)))
    with pytest.raises(UserError, match="has no short or long tier"):
        train(stream, tmp_path, method="forgetful", **TINY | options)


def test_a_buffer_of_ids_is_refused_by_a_memory_of_pages():
    register("plain", "babycl-plus")(lambda parts: setattr(parts.memory, "multimodal", FIFO(50)))
    with pytest.raises(UserError, match="subclass of PagedBuffer"):
        Learner(method="plain", **TINY)


def test_a_loss_with_no_weight_trains_no_projection(stream, room, tmp_path):
    register("mute", "babycl")(lambda parts: setattr(parts.objectives["cross_modal"], "weight", 0))
    options = TINY | dict(method="mute", dev=room.dev, segmenter="fixed", stop_after=2)
    results = train(stream, tmp_path, **options)
    model = load_model(tmp_path, "best")
    assert not model.projection_trained
    assert results["best"]["dev"] == quick_probe(read_trials(room.dev), room.dev)(model)


class Annealed(Objective):
    t = 0

    def forward(self, model, encoded):
        self.t += 1
        return encoded.frames.square().mean() * self.t / 10


class AsABufferDoes(Annealed):
    def state_dict(self, *args, **kwargs):
        return {"t": self.t}

    def load_state_dict(self, state):
        self.t = state["t"]


class AsPyTorchDoes(Annealed):
    def get_extra_state(self):
        return {"t": self.t}

    def set_extra_state(self, state):
        self.t = state["t"]


@pytest.mark.parametrize("kind", [AsABufferDoes, AsPyTorchDoes])
def test_an_objective_keeps_its_state(kind, stream, tmp_path):
    losses = []

    @register("annealed", base="babycl")
    def annealed(parts):
        losses.append(kind())
        parts.objectives["annealed"] = losses[-1]

    for updates in (3, 5):
        train(stream, tmp_path, method="annealed", stop_after=updates, **TINY)
    assert [loss.t for loss in losses] == [3, 5]


@pytest.mark.parametrize("base", ["babycl", "babycl-plus"])
def test_a_memory_with_its_own_sampling_is_never_drawn_from_early(base, stream, tmp_path):
    draws = []

    @register("counting", base)
    def counting(parts):
        class Counting(type(parts.memory)):
            def sample(self, rng, fresh=False):
                draws.append(fresh)
                return super().sample(rng, fresh)

        parts.memory.__class__ = Counting

    for workers in (0, 1):
        train(stream, tmp_path / str(workers), method="counting", workers=workers, **TINY)
        if not workers:
            alone = len(draws)
    assert len(draws) == 2 * alone > 0


def test_changes_to_the_model_that_training_would_miss_are_refused(stream, tmp_path):
    class Flipped(Model):
        def encode_image(self, batch):
            return super().encode_image(batch.flip(3))

    def edit(parts):
        parts.model = Flipped(parts.model.vocab, **parts.model.settings)

    with pytest.raises(UserError, match="never calls encode_image"):
        train(stream, tmp_path / "first", edit=edit, **TINY)
    train(stream, tmp_path / "first", stop_after=1, **TINY)
    with pytest.raises(UserError, match="replaces the trunk"):
        train(stream, tmp_path / "second", edit=edit, init=tmp_path / "first", **TINY)


@pytest.mark.parametrize("base, needs", [("babycl-plus", "frames"), ("simclr", "pairs")])
def test_a_loss_that_would_never_be_called_is_refused(base, needs, stream, tmp_path):
    loss = Annealed()
    loss.needs = needs
    register("idle", base)(lambda parts: parts.objectives.update(mine=loss))
    with pytest.raises(UserError, match=f"mine would never be called: it needs two {needs}"):
        train(stream, tmp_path / "run", method="idle", **TINY)
    assert not (tmp_path / "run").exists()


def test_a_model_made_from_another_loads_as_a_plain_one_that_is_alike(stream, tmp_path):
    class Wrapped(Model):
        def __init__(self, model):
            super().__init__(model.vocab, **model.settings)

    def edit(parts):
        parts.model = Wrapped(parts.model)

    train(stream, tmp_path, edit=edit, stop_after=1, **TINY)
    assert type(load_model(tmp_path)) is Model


def test_a_fault_in_a_recipe_or_an_encoder_is_shown_as_it_is(stream, tmp_path):
    class Misshapen(TextEncoder):
        def forward(self, vectors, mask):
            return vectors.sum(1) @ torch.ones(3, 3)

    register("misshapen", "babycl")(lambda parts: setattr(parts.model, "text_encoder", Misshapen()))
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        train(stream, tmp_path, method="misshapen", **TINY)

    register("missing", "babycl")(lambda parts: (tmp_path / "weights.npy").read_bytes())
    with pytest.raises(RuntimeError, match="recipe of missing failed") as caught:
        train(stream, tmp_path, method="missing", **TINY)
    assert isinstance(caught.value.__cause__, FileNotFoundError)


def test_two_plugins_never_share_a_module_by_accident(shell, tmp_path, stream):
    for folder in (tmp_path / "a", tmp_path / "b"):
        folder.mkdir()
        (folder / "sizes.py").write_text(f"name = {folder.name!r}")
        (folder / "mine.py").write_text("import sizes")
    flags = ["--plugin", "a/mine.py", "--plugin", "b/mine.py"]
    assert "Rename one" in shell("babycl", "train", stream, "run", *flags, status=1).stderr
