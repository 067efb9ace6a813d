"""Makes the small files that the tests read."""

import re
from functools import cache
from io import BytesIO

import av
import numpy as np
import soundfile


def grey(shade, height=48, width=64):
    return np.full((height, width, 3), shade, np.uint8)


def sky(height=48, width=64):
    "Bright above and dark below."
    return np.vstack([grey(255, height // 2, width), grey(0, height // 2, width)])


def film(
    path,
    seconds=6,
    picture=None,
    codec="libx264",
    start=0,
    options=None,
    sound=None,
    sound_start=0,
    format=None,
    **muxing,
):
    "Ten frames a second. Unless `picture(t)` says otherwise, each has a brightness of 20 times its time."
    picture = picture or (lambda t: grey(round(20 * t)))
    height, width, _ = picture(0).shape
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", format, options=muxing) as out:
        out.metadata["title"] = f"{path.parent.name}/{path.name}"  # so that no two are copies
        track = out.add_stream(codec, rate=10, width=width, height=height, options=options or {})
        if sound is not None:
            channels = np.atleast_2d(sound[1])  # (channels, samples)
            layout = ["mono", "stereo"][len(channels) - 1]
            voice = out.add_stream("aac", rate=sound[0], layout=layout)
        for i in range(round(seconds * 10)):
            frame = av.VideoFrame.from_ndarray(picture(i / 10), format="rgb24")
            frame.pts = round(start * 10) + i
            out.mux(track.encode(frame))
        out.mux(track.encode())
        if sound is not None:
            samples = av.AudioFrame.from_ndarray(channels, "s16p", layout)
            samples.sample_rate, samples.pts = sound[0], round(sound_start * sound[0])
            out.mux([*voice.encode(samples), *voice.encode()])
    return path


def noise(t):
    return np.random.default_rng(round(10 * t)).integers(0, 256, (48, 64, 3), np.uint8)


def tones(*notes, seconds=6, rate=16_000):
    "A `sound` for `film`, from (start, end, pitch). Each pitch, a multiple of 100 Hz, is a voice."
    t = np.arange(round(seconds * rate)) / rate
    sound = 0 * t
    for start, end, pitch in notes:
        loudness = np.clip(np.minimum(t - start, end - t) / 0.02, 0, 1)  # with no clicks
        sound += 8000 * loudness * np.sin(2 * np.pi * pitch * t)
    return rate, sound.astype(np.int16)


def pitches(waveform):
    "Those that sound in any hundredth of a second."
    pieces = waveform[: len(waveform) // 160 * 160].reshape(-1, 160)
    amplitudes = np.abs(np.fft.rfft(pieces * np.hanning(160))) / 40  # (pieces, 81)
    is_peak = (amplitudes[:, 1:-1] > amplitudes[:, :-2]) & (amplitudes[:, 1:-1] > amplitudes[:, 2:])
    _, bins = np.nonzero(is_peak & (amplitudes[:, 1:-1] > 0.02))
    return {100 * (int(i) + 1) for i in bins}


@cache
def _pitches_of(flac):
    return pitches(soundfile.read(BytesIO(flac))[0])


def pitches_on_disk(folder):
    "Those in any FLAC that is anywhere in a folder's bytes."
    files = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    flacs = [flac for data in files for flac in re.split(b"(?=fLaC\0\0\0)", data)[1:]]
    return set().union(*map(_pitches_of, flacs))


def srt(*cues):
    "Subtitles from (start, end, text), all within the first minute."
    return "".join(
        f"{i}\n00:00:{a:06.3f} --> 00:00:{b:06.3f}\n{text}\n\n"
        for i, (a, b, text) in enumerate(cues, 1)
    )


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


def scene(seed, height=48, width=64):
    "A `picture` for `film`: the same room for every seed, and coloured things that wander through it."
    room = np.kron(np.random.default_rng(0).uniform(60, 160, (6, 8, 3)), np.ones((8, 8, 1)))
    rng = np.random.default_rng(seed)
    colours = rng.uniform(-120, 120, (5, 3))
    speeds = rng.uniform(0.4, 1.6, (5, 2))
    phases = rng.uniform(0, 7, (5, 2))
    y, x = np.mgrid[:height, :width]

    def picture(t):
        places = (0.5 + 0.45 * np.sin(speeds * t + phases)) * (height, width)
        things = [np.exp(-((y - a) ** 2 + (x - b) ** 2) / 50) for a, b in places]
        return (room + np.dstack(things) @ colours).clip(0, 255).astype(np.uint8)

    return picture
