"""What must hold for any input."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from babycl.buffers import SideBySide
from babycl.replay.cadence import Every
from babycl.replay.segmenters import EventSegmenter, Labels
from babycl.replay.sources import Arrival
from babycl.replay.storyboard import Storyboard
from babycl.segmentation import segment

seeds = st.integers(0, 2**31)


def greedy(feats, n, allowed):
    "Algorithm 1, from the full similarity matrix."
    unit = feats / np.linalg.norm(feats, axis=1, keepdims=True)
    similarity, cuts = unit @ unit.T, []

    def score(points):
        edges = [0, *sorted(points), len(feats)]
        return sum(similarity[a:b, a:b].sum() / (b - a) for a, b in zip(edges, edges[1:]))

    while len(cuts) < n - 1 and (
        free := [i for i in range(1, len(feats)) if allowed[i] and i not in cuts]
    ):
        cuts.append(max(free, key=lambda i: score([*cuts, i])))
    return sorted(cuts)


@given(seeds, st.integers(1, 30), st.integers(1, 8), st.floats(0, 1))
def test_segment_is_algorithm_1(seed, length, n, freedom):
    rng = np.random.default_rng(seed)
    feats, allowed = rng.normal(size=(length, 4)), rng.random(length) <= freedom
    assert list(segment(feats, n, allowed)) == greedy(feats, n, allowed)


def recording(rng, length, freedom=0.7):
    said_by = np.sort(rng.integers(length, size=rng.integers(length)))
    whole = Arrival(
        np.arange(length), rng.random(length) <= freedom, np.arange(len(said_by)), said_by, True
    )
    return whole, whole.split(np.flatnonzero(rng.random(length - 1) < 0.2) + 1)


@given(seeds, st.integers(1, 200), st.integers(1, 20), st.floats(0, 1), st.booleans())
def test_events_tile_a_recording_within_the_bound(seed, length, mean, freedom, blank):
    rng, segmenter, labels = np.random.default_rng(seed), EventSegmenter(mean), Labels()
    whole, arrivals = recording(rng, length, freedom)
    feats = np.ones((length, 3)) if blank else rng.normal(size=(length, 3))
    events = [
        event
        for arrival in arrivals
        for event in segmenter.push(arrival, feats.__getitem__, labels)
    ]
    assert np.concatenate([e.frames for e in events]).tolist() == whole.frames.tolist()
    assert np.concatenate([e.pairs for e in events]).tolist() == whole.pairs.tolist()
    assert all(whole.can_cut[e.frames[0]] for e in events[1:])
    assert len(events) == labels.count <= segmenter.most_segments(length)


@given(seeds, st.integers(1, 80), st.integers(1, 12), st.sampled_from(["frames", "pairs"]))
def test_a_cadence_pays_for_everything_once(seed, length, n, unit):
    whole, arrivals = recording(np.random.default_rng(seed), length)
    total = len(getattr(whole, unit))
    cadence = Every(3, n, unit, total)
    pieces = [piece for arrival in arrivals for piece in cadence(arrival)]
    assert np.concatenate([piece.pairs for piece, _ in pieces]).tolist() == whole.pairs.tolist()
    assert sum(updates for _, updates in pieces) == 3 * -(-total // n)


@given(
    seeds,
    st.lists(st.integers(1, 90), min_size=1, max_size=4),
    st.integers(1, 12),
    st.integers(1, 3),
    st.booleans(),
)
def test_a_storyboard_labels_every_frame_within_the_bound(seed, lengths, mean, every, blank):
    rng, labels, tiers = np.random.default_rng(seed), Labels(), SideBySide(20, 30, every=every)
    storyboard, edges = (
        Storyboard(mean, SimpleNamespace(visual=tiers), 0.8, merge_after=2),
        np.cumsum([0, *lengths]),
    )

    def embed(frames):
        assert set(frames) <= set(tiers.ids)
        return np.ones((len(frames), 3)) if blank else rng.normal(size=(len(frames), 3))

    for first, length in zip(edges, lengths):
        for arrival in recording(rng, length)[1]:
            for event in storyboard.push(
                replace(arrival, frames=first + arrival.frames), embed, labels
            ):
                tiers.add(event.frames)
            starts, stops, _ = labels.rows.T
            assert [*starts, event.frames[-1] + 1] == [0, *stops] and (starts < stops).all()
    assert set(edges[:-1]) <= set(starts) and labels.count <= 2 * sum(
        -(-length // mean) for length in lengths
    )
