"""Words land where somebody is talking. `voice.opus` is espeak-ng saying "Look at the little red ball"."""

import base64
import re
import shutil
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from camera import film, grey, srt, write
from scipy.signal import correlate

import babycl.ingest.offsets
import babycl.ingest.transcribe
from babycl.core import UserError
from babycl.ingest.sound import read_sound, speech_spans
from babycl.learner import Learner
from babycl.prepare import inspect, prepare, preview
from babycl.streams import by_ear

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


@pytest.fixture(scope="module")
def day1(tmp_path_factory):
    return talk(tmp_path_factory.mktemp("talk") / "day1.mp4")


@pytest.fixture
def lab(day1, tmp_path):
    return shutil.copytree(day1.parent, tmp_path / "lab")


def test_whisper_hears_only_the_speech(lab, tmp_path, monkeypatch, capsys):
    heard = []

    def pipeline(sound, generate_kwargs):
        heard.append(len(sound) / 16_000)
        return {"text": " Look at the ball."}

    pipeline.model = SimpleNamespace(generation_config=SimpleNamespace(is_multilingual=False))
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


def test_the_detector_finds_the_sound_to_keep(lab, tmp_path):
    write(lab, {"manifest.csv": "file,exclude\nday1,0:33.5-0:37"})
    stream = by_ear(prepare(lab, tmp_path / "out", fps=1, keep_sound=True, speakers="all"))
    allowed = [(t, t + LENGTH) for t in STARTS if not 30 < t < 40]
    assert np.allclose([u[:2] for u in stream.utterances], allowed, atol=0.25)

    u = stream.utterances[0]
    match = correlate(u.waveform(), VOICE.astype(np.float32))
    assert u.start + (match.argmax() - len(VOICE) + 1) / 16_000 == pytest.approx(2, abs=0.002)


def again(lab, *days):
    "The same sound and picture, in files that are not copies."
    for day in days:
        (lab / f"day{day}.mp4").write_bytes((lab / "day1.mp4").read_bytes() + bytes(day))


def test_each_transcript_is_checked_against_its_sound(lab, tmp_path, capsys, monkeypatch):
    out = tmp_path / "out"
    again(lab, 2, 3, 4)
    film(lab / "day5.mp4")
    others = [0.5, 5, 16.5, 18.8, 27, 30, 39, 41.4, 47, 54]
    texts = [cues(STARTS), cues(STARTS, late=4), cues(STARTS, late=-1.5), cues(others), cues([1])]
    write(lab, {f"day{day}.srt": text for day, text in enumerate(texts, 1)})

    right, late, early, wrong, mute = preview(lab, out, check_sound=True)["sound"]
    assert np.allclose([row["late"] for row in (right, late, early)], [0, 4, -1.5], atol=0.15)
    assert "does not match" in wrong["verdict"] and "no sound track" in mute["verdict"]

    with pytest.raises(UserError, match=r"day2.mp4 is [\d.]+ s late") as refusal:
        prepare(lab, out, skip_damaged=True)
    assert not out.exists()
    write(lab, {"manifest.csv": re.search(r"file,shift\n(.*\d\n)+", str(refusal.value))[0]})
    stream = prepare(lab, out, fps=1)
    assert len(stream.recordings) == 5
    assert np.allclose([u.start for u in stream.utterances[:27]], STARTS * 3, atol=0.15)
    assert "day1.mp4, like 2 other(s), matches the sound" in capsys.readouterr().err

    write(lab, {"manifest.csv": "file,shift\nday2,4\nday3,keep"})
    with pytest.raises(UserError, match=r"file,shift\nday2.mp4,-(4.0|3.9|4.1)\nIf"):
        prepare(lab, out)
    write(lab, {"manifest.csv": "file,shift\nday2,keep\nday3,keep"})
    monkeypatch.delattr(babycl.ingest.offsets, "sound_during")  # the others have not changed
    assert prepare(lab, out).utterances[9].start == 6
    assert inspect(out)["sound"][0]["verdict"] == "matches the sound"


def test_the_childs_own_speech_helps_to_place_a_transcript(lab, tmp_path):
    rows = [f"{t + 4},{t + 4 + LENGTH},{'CHI' if i else 'MOT'},ball" for i, t in enumerate(STARTS)]
    write(lab, {"day1.csv": "\n".join(["start,end,speaker,text", *rows])})
    with pytest.raises(UserError, match="s late"):
        preview(lab, tmp_path / "out", speakers="MOT")


@pytest.mark.parametrize("kind", ["silence", "hiss", "rustling", "beeps"])
def test_noise_never_blocks_a_transcript(kind, tmp_path):
    rng = np.random.default_rng(0)
    seconds = np.arange(59 * 8000) / 8000
    sound = {
        "silence": 0 * seconds,
        "hiss": rng.normal(0, 3000, len(seconds)),
        "rustling": rng.normal(0, 3000, len(seconds)) * np.repeat(rng.random(59) ** 4, 8000),
        "beeps": 9000 * np.sin(4000 * seconds) * (seconds % 4 < 0.4),
    }[kind]
    film(tmp_path / "lab/a.mp4", 59, lambda t: grey(9, 16, 16), sound=(8000, sound.astype("i2")))
    for starts in (STARTS, range(2, 56, 4), [7]):
        write(tmp_path, {"lab/a.srt": cues(starts)})
        [row] = preview(tmp_path / "lab", tmp_path / "out")["sound"]
        assert row["shift"] is None


@pytest.mark.parametrize(
    "name",
    [
        "stereo_cancels/park.mp4",
        "speech_on_other_track/walk.mp4",
        "sound_format_changes/joined.ts",
    ],
)
def test_speech_is_heard_however_the_camera_keeps_it(name, tmp_path):
    video = Path(__file__).parent / "awkward-2" / name
    [(_, sound)] = read_sound(video, ())
    [span] = speech_spans(sound)
    assert span == pytest.approx((0.7, 2), abs=0.3)
    [row] = preview(video.parent, tmp_path / "out")["sound"]
    assert re.search("matches the sound|too few utterances", row["verdict"])


def test_a_damaged_packet_costs_only_itself(lab):
    video = lab / "day1.mp4"
    [(_, whole)] = read_sound(video, ())
    with av.open(video) as container:
        packet = next(each for each in container.demux(audio=0) if each.pts > 5 * 16_000)
    data = bytearray(video.read_bytes())
    data[packet.pos : packet.pos + packet.size] = b"\x5a" * packet.size
    video.write_bytes(data)
    with pytest.raises(av.FFmpegError):
        sound_of(video)

    [(_, sound)] = read_sound(video, ())
    later = slice(6 * 16_000, None)
    assert np.corrcoef(sound[later], whole[later])[0, 1] > 0.95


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

    write(lab, {"day1.srt": cues(STARTS) + srt((2.6, 4, "CHI: ba"))})
    prepare(lab, tmp_path / "out", listen=True)
    assert clips()[0][:5000].std() > 500 and np.abs(clips()[0][9000:]).max() < 10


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
