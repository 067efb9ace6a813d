"""A streaming learner's weights depend on its past alone, and on no more of it than it holds."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from options import STREAMING, brief

from babycl.config import make_config
from babycl.recipes.parts import make_parts
from babycl.streams import Stream, write_frames, write_manifest, write_speech
from babycl.trainer import Callback, Trainer


def tiny_parts(stream, **options):
    return make_parts(make_config(**dict(preset="tiny", segment_seconds=15, k=3) | options), stream)


def rewrite(stream, folder, turn):
    "A copy of `stream` whose frames from `turn` on are negatives, with what was said over them in reverse order."
    later = np.flatnonzero(stream.first >= turn)
    said = list(stream.utterances)
    for i, j in zip(later, later[::-1]):
        said[i] = said[i]._replace(text=stream.utterances[j].text)
    recordings = []
    for old, first, stop in zip(stream.recordings, stream.offsets, stream.offsets[1:]):
        frames = (
            (stream.time(i), stream.image(i) if i < turn else 255 - stream.image(i))
            for i in range(first, stop)
        )
        new = write_frames(folder, old.name, frames)
        mine = [u for u, frame in zip(said, stream.first) if first <= frame < stop]
        recordings.append(replace(new, speech=write_speech(folder, new, mine, stream.fps)[0]))
    write_manifest(folder, recordings, stream.fps, 32)
    return Stream(folder)


def history(parts):
    "After each update: how many frames had arrived, and the weights."
    rows = []

    class Record(Callback):
        def after_step(self, trainer):
            weights = torch.cat([w.flatten().float() for w in trainer.model.state_dict().values()])
            rows.append((parts.source.cursor, weights))

    Trainer(parts, [Record()]).fit()
    return rows


@pytest.fixture(scope="module")
def two_futures(stream, tmp_path_factory):
    "Two streams that part at frame 400, in the middle of a recording."
    return [
        rewrite(Stream(stream), tmp_path_factory.mktemp("future"), turn) for turn in (10**6, 400)
    ]


@pytest.mark.parametrize("options", STREAMING, ids=brief)
def test_the_future_does_not_change_the_past(options, two_futures):
    one, other = (history(tiny_parts(stream, **options)) for stream in two_futures)
    same = [torch.equal(a, b) for (arrived, a), (_, b) in zip(one, other) if arrived <= 400]
    assert all(same) and len(same) > 0.4 * len(one)
    assert not torch.equal(one[-1][1], other[-1][1])


def test_the_same_check_catches_the_offline_method(two_futures):
    one, other = (history(tiny_parts(stream, method="cvcl-offline")) for stream in two_futures)
    assert not torch.equal(one[3][1], other[3][1])


@pytest.mark.parametrize("options", STREAMING, ids=brief)
def test_no_evicted_frame_is_read(options, stream):
    "Every read from the disk is checked against the buffers themselves, and not the store's own counts."
    stream = Stream(stream)
    read, reads = stream.image, []
    stream.image = lambda frame, size: reads.append(frame in held()) or read(frame, size)
    parts = tiny_parts(
        stream, **options | dict(short=20, long=40, mm_short=4, mm_long=10, cache_mb=0)
    )
    trainer, memory = Trainer(parts), parts.memory

    def held():
        if options.get("method") in ("babycl-plus", "babycl-locate"):
            return {*dict(memory.waiting), *sum(memory.visual.pages + memory.multimodal.pages, [])}
        frames = set(range(trainer.position, parts.source.cursor))  # arrived, and not yet admitted
        frames.update(memory.visual.ids if memory.visual else [])
        pairs = memory.multimodal.ids if memory.multimodal else []
        return frames.union(*(range(stream.first[i], stream.stop[i]) for i in pairs))

    trainer.fit()
    assert len(reads) > 150 and all(reads)
    holds = memory.store.holds
    assert (
        set(holds if isinstance(holds, dict) else np.flatnonzero(holds)) == held()
        and len(held()) < len(stream) / 6
    )
