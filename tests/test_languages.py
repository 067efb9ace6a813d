"""A stream knows its language, and everything that is made from it splits words accordingly."""

import json
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from camera import film, srt, write

from babycl.core import UserError, read_json, write_json
from babycl.eval.candidates import export_frames
from babycl.experiment import train
from babycl.ingest.transcribe import load_whisper, whisper
from babycl.learner import Learner
from babycl.prepare import inspect, prepare
from babycl.running.export import save_model
from babycl.running.follow import follow
from babycl.runs import load_model

TINY = dict(preset="tiny", segment_seconds=4, k=2, device="cpu")
JAPANESE = "赤いボールはどこ"


def subtitles(text):
    return srt(*((t, t + 1, text) for t in range(8)))


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    film(tmp_path / "lab/a.mp4", 10)
    return tmp_path / "lab"


def whisper_json(**stated):
    return json.dumps({"segments": [{"start": 1, "end": 2, "text": JAPANESE}], **stated})


CASES = {
    "a.cha": (f"@Begin\n@Languages:\tjpn\n*MOT:\t{JAPANESE} . \x151000_2000\x15\n@End\n", "ja"),
    "whisper.json": (whisper_json(language="japanese"), "ja"),
    "whispercpp.json": (whisper_json(result={"language": "ja"}), "ja"),
    "a.vtt": ("WEBVTT\nLanguage: zh-Hans\n\n" + subtitles("小猫在睡觉"), "zh"),
    "a.csv": ("start,text,language\n1,ลูกบอลอยู่ไหน,tha", "th"),
    "italian.srt": (subtitles("C'è dell'acqua"), "it"),
    "turkish.srt": (subtitles("İnek ışık"), "tr"),
}
A_WORD = {"ja": "ボール", "zh": "睡觉", "th": "อยู่", "it": "acqua", "tr": "inek"}


@pytest.mark.parametrize("name", CASES)
def test_the_transcript_gives_the_language(name, lab):
    text, language = CASES[name]
    write(lab, {f"a.{name.split('.')[1]}": text})
    assert prepare(lab, "out", size=16).language == language
    assert A_WORD[language] in inspect("out")["commonest"]


def test_a_script_without_spaces_needs_its_language_once(lab):
    write(lab, {"a.srt": subtitles(JAPANESE)})
    with pytest.raises(UserError, match="no spaces between words.*--language ja"):
        prepare(lab, "out", size=16)
    prepare(lab, "out", size=16, language="jpn")
    assert prepare(lab, "out").language == "ja"
    assert export_frames("out", ["ボール"]) == {"ボール": 8}
    follow("out", "run", stop_after=4, **TINY)
    assert load_model("run").vocab.language == "ja"


def test_a_learner_with_no_language_refuses_what_needs_one():
    with pytest.raises(UserError, match="language=ja"):
        Learner(**TINY).observe([], [(t, t + 1, JAPANESE) for t in range(20)])


@pytest.mark.parametrize("method", ["cl-cvcl", "babycl-plus"])
def test_a_run_takes_the_language_of_its_stream(method, lab):
    write(lab, {"a.srt": subtitles("C'est l'eau d'Emma")})
    prepare(lab, "out", size=16)
    train("out", "run", method=method, keep=0, **TINY)
    assert save_model("run", "model")["without"] == ["emma"]
    vocab = load_model("model").vocab
    assert vocab.knows("eau") and vocab.knows("l'eau") and not vocab.knows("emma")


def test_a_run_that_began_with_no_language_splits_words_as_it_did(lab):
    write(lab, {"a.srt": subtitles("C'est l'eau d'Emma")})
    prepare(lab, "out", size=16)
    train("out", "run", language="", stop_after=1, **TINY)
    record = read_json(lab.parent / "run/config.json")
    record["given"].remove("language")  # as when that was the default
    write_json(lab.parent / "run/config.json", record)

    assert train("out", "run", **TINY)["finished"]
    assert "l'eau" in load_model("run").vocab.words
    assert save_model("run", "model")["without"] == ["d'emma"]


@pytest.mark.slow
def test_an_english_only_whisper_saved_in_half_precision():
    pipeline = load_whisper("openai/whisper-tiny.en")
    pipeline.model.half()
    pipeline.save_pretrained("half")
    loaded = load_whisper("half")
    assert loaded.device.type != "cpu" or loaded.model.dtype == torch.float32

    with av.open(Path(__file__).parent / "voice.opus") as file:
        resample = av.AudioResampler("flt", "mono", 16_000).resample
        frames = [each for frame in file.decode(audio=0) for each in resample(frame)]
    sound = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    assert any(u.text.strip() for u in whisper("half", "en")(sound))
    with pytest.raises(UserError, match="does not know the language fr"):
        whisper("half", "fr")
