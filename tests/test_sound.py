"""Words land where somebody is talking. `voice.opus` is espeak-ng saying "Look at the little red ball"."""

import base64
import re
from io import BytesIO
from pathlib import Path

import av
import numpy as np
import pytest
from camera import film, grey, srt, write

import babycl.ingest.transcribe
from babycl.ingest.sound import read_sound
from babycl.learner import Learner
from babycl.prepare import inspect, prepare, preview

STARTS = [2, 9.5, 13, 21, 24.2, 33, 36.5, 44, 50]


def sound_of(file):
    resampler = av.AudioResampler("s16", "mono", 16_000)
    with av.open(file) as container:
        pieces = [
            piece for frame in container.decode(audio=0) for piece in resampler.resample(frame)
        ]
    return np.concatenate([piece.to_ndarray()[0] for piece in pieces])


VOICE = sound_of(Path(__file__).with_name("voice.opus"))
VOICE = VOICE[: np.flatnonzero(np.abs(VOICE) > 500)[-1]]
LENGTH = len(VOICE) / 16_000


def talk(path, starts=STARTS):
    "A minute of hiss and knocks, with the sentence at each of `starts`."
    sound = np.random.default_rng(0).normal(0, 150, 59 * 16_000)
    for start in starts:
        sound[round(start * 16_000) :][: len(VOICE)] += VOICE / 2
    for knock in (6, 30, 56):
        sound[knock * 16_000 :][:1600] += (
            15_000 * np.sin(np.arange(1600) / 15) * np.exp(-np.arange(1600) / 300)
        )
    return film(
        path, 59, lambda t: grey(round(4 * t), 16, 16), sound=(16_000, sound.astype(np.int16))
    )


def cues(starts, late=0):
    return srt(*((t + late, t + late + LENGTH, f"ball {i}") for i, t in enumerate(starts)))


@pytest.fixture
def lab(tmp_path):
    return talk(tmp_path / "lab/day1.mp4").parent


def test_whisper_hears_only_the_speech(lab, tmp_path, monkeypatch, capsys):
    heard = []

    def pipeline(sound, generate_kwargs):
        heard.append(len(sound) / 16_000)
        return {"text": " Look at the ball."}

    monkeypatch.setattr(babycl.ingest.transcribe, "load_whisper", lambda model: pipeline)
    talk(lab / "day2.mp4", starts=[])
    film(lab / "day3.mp4")
    write(lab, {"manifest.csv": "file,exclude\nday1,0:32-0:40\nday2\nday3"})
    stream = prepare(lab, tmp_path / "out", transcribe=True)

    allowed = [t for t in STARTS if not 30 < t < 40]
    assert np.allclose(
        [u[:2] for u in stream.utterances], [(t, t + LENGTH) for t in allowed], atol=0.25
    )
    assert len(heard) == len(allowed) and max(heard) < LENGTH + 0.8
    said = capsys.readouterr().err
    assert "day3.mp4 has no sound track" in said and "day2.mp4 has no speech" in said
    assert "empty file" not in said


def test_each_transcript_is_checked_against_its_sound(lab, tmp_path, capsys):
    for day in range(2, 5):
        (lab / f"day{day}.mp4").write_bytes((lab / "day1.mp4").read_bytes())
    film(lab / "day5.mp4")
    others = [0.5, 5, 16.5, 18.8, 27, 30, 39, 41.4, 47, 54]
    texts = [cues(STARTS), cues(STARTS, late=7), cues(STARTS, late=-1.5), cues(others), cues([1])]
    write(lab, {f"day{day}.srt": text for day, text in enumerate(texts, 1)})

    right, late, early, wrong, mute = preview(lab, tmp_path / "out", check_sound=True)["sound"]
    assert np.allclose([row["late"] for row in (right, late, early)], [0, 7, -1.5], atol=0.15)
    assert "does not match" in wrong["verdict"] and "no sound track" in mute["verdict"]
    shift = re.search(r"day2.mp4 is [\d.]+ s late.*a shift of (\S+)", capsys.readouterr().err)[1]

    write(lab, {"manifest.csv": f"file,shift\nday2,{shift}"})
    stream = prepare(lab, tmp_path / "out", check_sound=True)
    assert np.allclose([u.start for u in stream.utterances], STARTS, atol=0.15)
    assert inspect(stream.path)["sound"][0]["verdict"] == "matches the sound"


def test_clips_have_their_sound_and_go_with_a_withdrawal(lab, tmp_path):
    def clips():
        page = (tmp_path / "out/contact_sheet.html").read_text()
        found = re.findall(
            r'video/mp4;base64,([^"]+)">\s*</video><figcaption[^>]*>.*?ball (\d)', page
        )
        return {int(number): sound_of(BytesIO(base64.b64decode(data))) for data, number in found}

    write(lab, {"day1.srt": cues(STARTS)})
    prepare(lab, tmp_path / "out", listen=True)
    assert len(clips()) == 9
    for sound in clips().values():
        assert abs(len(sound) - len(VOICE)) < 3000 and sound.std() > 0.3 * VOICE.std()

    write(lab, {"manifest.csv": "file,exclude\nday1,0:10-0:22"})
    prepare(lab, tmp_path / "out", listen=True)
    assert list(clips()) == [0, 4, 5, 6, 7, 8]
    prepare(lab, tmp_path / "out")
    assert not clips()


def test_having_no_words_is_said(lab, tmp_path, capsys):
    preview(lab, tmp_path / "out")
    assert f"babycl prepare {lab} {tmp_path / 'out'} --transcribe" in capsys.readouterr().err
    learner = Learner(preset="tiny")
    for _ in range(2):
        learner.observe([(t, grey(9)) for t in range(5)])
    assert capsys.readouterr().err.count("has heard no utterance") == 1


def test_late_words_are_not_paired_with_the_next_recording():
    def frames(seconds):
        return [(i / 5, grey(i)) for i in range(5 * seconds)]

    learner = Learner(preset="tiny")
    learner.observe([*frames(8), *frames(9), (6, 7, "from the first"), (8, 8.8, "on time")])
    assert learner.trainer.parts.memory.multimodal.ids.tolist() == [1]
    assert learner.status()["missed"] == 1


@pytest.mark.parametrize("starts", [(0, 0, 0), (100, 50, 50.5)])
def test_sound_keeps_to_the_pictures_clock_when_it_restarts(starts, tmp_path):
    "Three transport streams are joined. Each has a tone in its second second, louder than the last."
    joined = tmp_path / "joined.ts"
    for i, start in enumerate(starts):
        part = tmp_path / f"{i}.ts"
        samples = np.zeros(4 * 16000)
        samples[16000:32000] = 6000 * (i + 1) * np.sin(np.arange(16000) / 5)
        film(part, 4, sound=(16000, samples.astype(np.int16)), output_ts_offset=str(start))
        with joined.open("ab") as file:
            file.write(part.read_bytes())

    def loudness(exclude):
        [(_, sound)] = read_sound(joined, exclude)
        middles = [sound[round((t + 0.3) * 16000) : round((t + 0.7) * 16000)] for t in range(12)]
        return [round(np.abs(each).max(initial=0) * 32768 / 6000) for each in middles]

    assert loudness(()) == [0, 1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0]
    assert loudness(((4, 8),)) == [0, 1, 0, 0, 0, 0, 0, 0, 0, 3, 0, 0]
