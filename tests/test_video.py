"""Videos as cameras really write them."""

import sys
import tracemalloc
from itertools import groupby

import av
import numpy as np
import pytest
from camera import film, grey, noise, sky

import babycl.video
from babycl.core import UserError
from babycl.formats.framing import slot
from babycl.streams import write_frames
from babycl.video import _decode, measure, read_frames

KINDS = [
    ("h264.mp4", dict(movflags="faststart")),
    (
        "hevc.mov",
        dict(codec="libx265", options={"x265-params": "log-level=none"}, movflags="faststart"),
    ),
    ("vp9.webm", dict(codec="libvpx-vp9")),
    ("h264.mkv", {}),
    ("mpeg4.avi", dict(codec="mpeg4")),
]
B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:scenecut=0"}
NO_DURATION = [("live.webm", dict(codec="libvpx-vp9", live="1")), ("late.mts", dict(start=10))]


@pytest.mark.parametrize(
    "name, how", KINDS + NO_DURATION, ids=[name for name, _ in KINDS + NO_DURATION]
)
def test_frames_come_at_their_times(name, how, tmp_path):
    frames = list(read_frames(video := film(tmp_path / name, **how), fps=2))
    assert [t for t, _ in frames] == pytest.approx(np.arange(12) / 2)
    assert all(abs(image.mean() - 20 * t) < 4 for t, image in frames)
    assert measure(video) == pytest.approx((6, 64, 48), abs=0.15)


@pytest.mark.parametrize("name, how", KINDS, ids=[name for name, _ in KINDS])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.8])
def test_a_video_cut_short_is_an_error(name, how, share, tmp_path):
    data = (video := film(tmp_path / name, picture=noise, **how)).read_bytes()
    video.write_bytes(data[: int(share * len(data))])
    with pytest.raises(UserError, match=name):
        list(read_frames(video))


def test_a_hole_in_the_middle_is_an_error(tmp_path):
    data = (video := film(tmp_path / "hole.mp4", picture=noise)).read_bytes()
    video.write_bytes(data[: len(data) // 2] + bytes(9000) + data[len(data) // 2 + 9000 :])
    with pytest.raises(UserError, match="hole.mp4"):
        list(read_frames(video))


@pytest.mark.parametrize("name", ["long_sound.mp4", "long_sound.mkv"])
def test_sound_may_outlast_the_picture(name, tmp_path):
    assert (
        len(list(read_frames(film(tmp_path / name, 2, sound=(8000, np.zeros(8000 * 6, np.int16))))))
        == 10
    )


@pytest.mark.parametrize("live", ["0", "1"])
def test_a_matroska_track_has_no_length_of_its_own(live, tmp_path, monkeypatch):
    "FFmpeg gives it the file's, or in a live file one that is guessed from the sound's bit rate."
    with av.open(tmp_path / "a.mkv", "w", options={"live": live}) as out:
        picture = out.add_stream("libx264", 1, width=64, height=48, options={"qp": "0"})
        voice = out.add_stream("mp2", 16_000, layout="mono", bit_rate=8000)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 12 * 16_000), np.int16), "s16", "mono")
        silence.sample_rate, silence.pts = 16_000, 0
        out.mux([*voice.encode(silence), *voice.encode()])
        for second in range(11, 41):
            frame = av.VideoFrame.from_ndarray(noise(second), "rgb24")
            frame.pts = second
            out.mux(picture.encode(frame))
        out.mux(picture.encode())
    monkeypatch.setattr(babycl.video, "_DAY", 16)  # so that 32 seconds are the limit
    with av.open(tmp_path / "a.mkv") as container:
        assert container.streams.video[0].duration > 40_000
    assert measure(tmp_path / "a.mkv")[0] == len(list(read_frames(tmp_path / "a.mkv"))) == 30


def test_a_clock_that_starts_again_loses_no_frames(tmp_path):
    take = film(tmp_path / "take.mts", 3, start=10).read_bytes()
    (tmp_path / "joined.mts").write_bytes(take + take)
    assert [t for t, _ in read_frames(tmp_path / "joined.mts", fps=1)] == pytest.approx(range(6))


def test_interlacing_leaves_no_comb(tmp_path):
    woven = grey(40)
    woven[1::2] = 220
    video = film(
        tmp_path / "woven.mts",
        1,
        lambda t: woven,
        options={"x264-params": "interlaced=1", "crf": "5"},
    )
    _, image = next(read_frames(video))
    assert image.shape == (48, 64, 3) and abs(image.mean() - 40) < 5 and image.std() < 5


def test_the_largest_track_is_the_picture(tmp_path):
    with av.open(tmp_path / "two.mp4", "w") as out:
        tracks = {
            shade: out.add_stream("libx264", 10, width=side, height=side)
            for shade, side in [(30, 16), (200, 64)]
        }
        for shade, track in tracks.items():
            for _ in range(20):
                out.mux(
                    track.encode(
                        av.VideoFrame.from_ndarray(grey(shade, track.height, track.width), "rgb24")
                    )
                )
            out.mux(track.encode())
    frames = list(read_frames(tmp_path / "two.mp4"))
    assert len(frames) == 10 and all(abs(image.mean() - 200) < 4 for _, image in frames)


def test_the_saycam_setting(tmp_path):
    video = film(tmp_path / "inverted.mp4", 0.2, lambda t: sky(480, 640)[::-1].copy())
    _, image = next(read_frames(video, crop="saycam"))
    assert (
        image.shape == (224, 224, 3) and image[:92].min() > 230 and image[100:].max() < 25
    )  # the horizon moves up


def test_memory_does_not_grow_with_the_video(tmp_path):
    peaks = []
    for seconds in (55, 165):
        video = film(tmp_path / f"{seconds}.mp4", seconds, noise, options={"preset": "ultrafast"})
        tracemalloc.start()
        write_frames(tmp_path, "noise", read_frames(video, fps=10))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize("threads", [1, 0])
@pytest.mark.parametrize("fps", [0.1, 1, 3, 4.5, 10])
def test_sparing_the_decoder_changes_no_frame(fps, threads, tmp_path):
    moving = film(
        tmp_path / "b.mp4",
        picture=lambda t: np.roll(sky(), round(10 * t), 0),
        start=3,
        options=B_FRAMES,
    )
    with av.open(moving) as container:
        every = [
            (frame.time - 3, frame.to_ndarray(format="rgb24"))
            for frame in container.decode(video=0)
        ]
    wanted = [next(group) for _, group in groupby(every, lambda frame: slot(frame[0], fps))]
    got = list(read_frames(moving, fps, threads=threads))
    assert [t for t, _ in got] == pytest.approx([t for t, _ in wanted])
    assert all(np.array_equal(ours, theirs) for (_, ours), (_, theirs) in zip(got, wanted))
    assert (len(list(_decode(moving, fps, threads))) < len(every)) == (fps < 10)


@pytest.mark.parametrize("full_range", ["off", "on"])
@pytest.mark.parametrize("matrix", ["bt709", "smpte170m"])
def test_shrinking_keeps_the_colours_to_the_edge(full_range, matrix, tmp_path):
    orange, options = (
        np.full((96, 128, 3), (220, 120, 40), np.uint8),
        f"fullrange={full_range}:colormatrix={matrix}",
    )
    video = film(tmp_path / "a.mp4", 0.2, lambda t: orange, options={"x264-params": options})
    with av.open(video) as container:
        colour = next(container.decode(video=0)).to_ndarray(format="rgb24")[48, 64].astype(int)
    for size in range(17, 50):
        assert np.abs(next(read_frames(video, size=size))[1] - colour).max() <= 3, size


def test_a_video_can_be_put_down_while_ffmpeg_logs(videos, shell):
    "Older releases of torchvision turn that logging on."
    program = "import sys, av.logging, babycl.video as v; av.logging.set_level(av.logging.ERROR)\n"
    program += "print(sum(next(v.read_frames(sys.argv[1], threads=3))[0] for _ in range(200)))"
    assert (
        shell(sys.executable, "-c", program, min(videos.glob("*.mp4")), timeout=120).stdout
        == "0.0\n"
    )
