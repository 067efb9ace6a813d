"""Makes the small files that the tests read."""

import av
import numpy as np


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
            voice = out.add_stream("aac", rate=sound[0], layout="mono")
        for i in range(round(seconds * 10)):
            frame = av.VideoFrame.from_ndarray(picture(i / 10), format="rgb24")
            frame.pts = round(start * 10) + i
            out.mux(track.encode(frame))
        out.mux(track.encode())
        if sound is not None:
            samples = av.AudioFrame.from_ndarray(sound[1][None], "s16", "mono")
            samples.sample_rate, samples.pts = sound[0], 0
            out.mux([*voice.encode(samples), *voice.encode()])
    return path


def noise(t):
    return np.random.default_rng(round(10 * t)).integers(0, 256, (48, 64, 3), np.uint8)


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
