"""Scoring a model that is not ours: from transformers, from CVCL, or any object."""

import json
import socket
import sys
from argparse import Namespace
from types import ModuleType

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torchvision.models import resnext50_32x4d

from babycl.compare.running import compare
from babycl.core import UserError
from babycl.eval.hub import load_hub_model
from babycl.eval.trials import read_trials
from babycl.evaluation import evaluate
from babycl.nets.models import Model
from babycl.nets.words import Vocab
from babycl.recipes.pretrained import start_from
from babycl.runs import load_model
from babycl.synthetic.toys import TOYS

SIZES = dict(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
VISION = SIZES | dict(image_size=32, patch_size=8)


@pytest.fixture(autouse=True)
def no_network(monkeypatch, request):
    def refuse(*address):
        pytest.fail(f"something reached for the network: {address}")

    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(socket, "getaddrinfo", refuse)


def image_text_model(kind, folder):
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    rows = {word: i for i, word in enumerate(["<pad>", "<unk>", "<start>", "<end>", *TOYS])}
    words = Tokenizer(models.WordLevel(rows, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing("$A <end>", None, [("<end>", 3)])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>")

    text = dict(vocab_size=len(rows), max_position_embeddings=8)
    text |= dict(pad_token_id=0, bos_token_id=2, eos_token_id=3)
    config = getattr(transformers, f"{kind}Config")(text_config=SIZES | text, vision_config=VISION)
    square = dict(height=32, width=32)
    pictures = getattr(transformers, f"{kind}ImageProcessor")(size=square, crop_size=square)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    getattr(transformers, f"{kind}Processor")(pictures, tokenizer).save_pretrained(folder)
    return folder


@torch.no_grad()
def accuracy_by_transformers(name, trials, length):
    from transformers import AutoModel, AutoProcessor

    trials = read_trials(trials)
    paths = sorted({path for trial in trials for path in trial.images})
    words = sorted({trial.words[0] for trial in trials})
    pictures = [Image.open(path).convert("RGB") for path in paths]
    how = dict(padding="max_length", max_length=length, return_tensors="pt")
    inputs = AutoProcessor.from_pretrained(name)(text=words, images=pictures, **how)
    logits = AutoModel.from_pretrained(name)(**inputs).logits_per_text  # (words, paths)
    choices = [logits[words.index(t.words[0]), [*map(paths.index, t.images)]] for t in trials]
    return np.mean([each.argmax() == 0 for each in choices])


@pytest.mark.parametrize("kind", ["CLIP", "Siglip"])
def test_an_image_text_model_scores_as_in_transformers(kind, trials, room, tmp_path):
    folder = image_text_model(kind, tmp_path / "model")
    found = evaluate(f"hf:{folder}", afc=trials, knn=room.dev, out=tmp_path / "scores")
    assert found["afc"]["accuracy"] == pytest.approx(accuracy_by_transformers(folder, trials, 8))
    assert found["knn"]["accuracy"] > 0 and (tmp_path / "scores/afc.csv").exists()
    with pytest.raises(UserError, match="words needs a run's own records"):
        evaluate(f"hf:{folder}", words=room.stream)
    with pytest.raises(UserError, match="has no feature_maps, which pointing needs"):
        evaluate(f"hf:{folder}", pointing="boxes.json")


@pytest.mark.slow
def test_siglip_from_the_hub(trials):
    name = "google/siglip-base-patch16-224"
    found = evaluate(f"hf:{name}", afc=trials)["afc"]["accuracy"]
    assert found == pytest.approx(accuracy_by_transformers(name, trials, 64))


def test_a_vision_model_gets_the_probes_and_a_row_in_a_comparison(stream, trials, room, tmp_path):
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

    theirs = ViTForImageClassification(ViTConfig(**VISION)).eval()  # saved with no pooler
    theirs.save_pretrained(tmp_path / "vit")
    ViTImageProcessor(size=32).save_pretrained(tmp_path / "vit")
    name = f"hf:{tmp_path / 'vit'}"
    batch = torch.rand(2, 3, 32, 32)
    class_token = theirs.vit(batch).last_hidden_state[:, 0]
    torch.testing.assert_close(load_hub_model(name).features(batch), class_token)
    with pytest.raises(UserError, match="no encode_image or encode_text.*--probe"):
        evaluate(name, afc=trials)

    options = dict(methods="cvcl-onepass", preset="tiny", seeds=1, afc=trials, knn=room.dev)
    found = compare(stream, tmp_path / "out", references=[name], segment_seconds=180, **options)
    [row] = [row for row in found["summary"] if row["setting"] == f"{name} (reference)"]
    assert row["mean"] == evaluate(name, knn=room.dev)["knn"]["accuracy"]
    assert "(reference)" in found["table"] and found["finished"]


@pytest.mark.parametrize("kind", ["ViTMAE", "IJepa"])
def test_a_model_with_no_pooler_is_shown_the_whole_picture(kind, tmp_path):
    import transformers

    theirs = transformers.AutoModel.from_config(getattr(transformers, f"{kind}Config")(**VISION))
    theirs.save_pretrained(tmp_path)
    transformers.ViTImageProcessor(size=32).save_pretrained(tmp_path)
    theirs.config.mask_ratio = 0.0
    batch = torch.rand(2, 3, 32, 32)
    tokens = theirs.eval()(batch).last_hidden_state
    expected = tokens[:, 0] if kind == "ViTMAE" else tokens.mean(1)  # I-JEPA has no class token
    torch.testing.assert_close(load_hub_model(f"hf:{tmp_path}").features(batch), expected)


def test_no_name_without_the_prefix_and_no_remote_code(trials, tmp_path):
    with pytest.raises(UserError, match="is not a run folder"):
        evaluate("google/siglip-base-patch16-224", afc=trials)

    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "mine.Config", "AutoModel": "mine.Model"}
    (tmp_path / "config.json").write_text(json.dumps(dict(model_type="mine", auto_map=classes)))
    with pytest.raises(UserError, match="cannot be loaded"):
        evaluate(f"hf:{tmp_path}", afc=trials)
    assert not (tmp_path / "ran").exists()


def test_any_object_with_the_methods(trials, room):
    ours = Model(Vocab(TOYS), "tiny", 16)

    class Plain:
        preprocess, encode_image, encode_text = ours.preprocess, ours.encode_image, ours.encode_text

    of_module = evaluate(ours, afc=trials, linear=room.dev, epochs=1)
    assert ours.training and not ours.trunk[0][1].num_batches_tracked
    ours.eval()
    assert evaluate(Plain(), afc=trials, probe=room.dev)["afc"] == of_module["afc"]
    with pytest.raises(UserError, match="This Plain has no features, which svm needs"):
        evaluate(Plain(), svm=trials)


def test_cvcls_checkpoint(trials, tmp_path, monkeypatch):
    "A file in the layout of CVCL's code, with an encoder of its own class among its settings."
    module = ModuleType("multimodal.multimodal")
    module.TextEncoder = type("TextEncoder", (nn.Module,), {"__module__": module.__name__})
    encoder = module.TextEncoder()
    encoder.embedding = nn.Embedding(8, 512)
    vision = resnext50_32x4d(num_classes=512).eval()
    weights = {f"vision_encoder.model.{name}": w for name, w in vision.state_dict().items()}
    weights["text_encoder.embedding.weight"] = encoder.embedding.weight.data
    settings = {"text_encoder": encoder, "args": Namespace(lr=1e-4, optimizer=torch.optim.AdamW)}
    file = tmp_path / "cvcl.ckpt"
    with monkeypatch.context() as only_to_save:
        only_to_save.setitem(sys.modules, "multimodal", ModuleType("multimodal"))
        only_to_save.setitem(sys.modules, module.__name__, module)
        torch.save({"state_dict": weights, "hyper_parameters": settings}, file)

    with pytest.raises(UserError, match="needs its vocab.json"):
        load_model(file)
    words = ["<pad>", "<unk>", "<sos>", "<eos>", *TOYS[:4]]
    (tmp_path / "vocab.json").write_text(json.dumps({word: i for i, word in enumerate(words)}))

    started = Model(Vocab([TOYS[1], "zebra"]), "resnext50", 64).eval()
    start_from(started, str(file))
    batch = torch.rand(1, 3, 64, 64)
    for model in (load_model(file), started):
        torch.testing.assert_close(model.encode_image(batch), F.normalize(vision(batch)))
        vectors = model.encode_text([TOYS[1], "unheard"])
        torch.testing.assert_close(vectors, F.normalize(encoder.embedding.weight[[5, 1]]))
    assert evaluate(file, afc=trials)["afc"]["unknown_words"] == []
