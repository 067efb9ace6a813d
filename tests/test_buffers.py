"""What must hold of every buffer, for any input."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from babycl.buffers import FIFO, RandomEviction, Reservoir, SideBySide, TwoTier
from babycl.replay.policies import Balanced, MinRed
from babycl.replay.segmenters import Labels

seeds, rooms, chunks = (
    st.integers(0, 2**31),
    st.integers(0, 9),
    st.lists(st.integers(0, 25), max_size=8),
)


def uneven_labels():
    labels = Labels()
    for start, stop, label in [
        (0, 3, 0),
        (3, 40, 1),
        (40, 45, 2),
        (45, 60, 0),
        (60, 150, 3),
    ]:  # and none after
        labels.assign(start, stop, label)
    return labels


def balanced(size, seed):
    return Balanced(size, uneven_labels(), seed)


policies = st.sampled_from([FIFO, RandomEviction, Reservoir, MinRed, balanced])


def offers(sizes):
    return np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]) if sizes else []


def rehearse(buffer, n=7):
    batch = buffer.sample(n)
    assert len(set(batch)) == len(batch) == min(n, len(buffer)) and set(batch) <= set(buffer.ids)
    if hasattr(buffer, "update") and len(batch):
        buffer.update(batch, torch.tensor(np.sin(np.outer(batch + 1, [1.1, 2.3, 3.7]))))
    return batch


@given(policies, rooms, chunks, seeds)
def test_one_tier_accounts_for_every_id(policy, room, sizes, seed):
    buffer, gone, offered = policy(room, seed), [], []
    for ids in offers(sizes):
        gone, offered = [*gone, *buffer.add(ids)], [*offered, *ids]
        assert sorted([*gone, *buffer.ids]) == offered and len(buffer) == min(len(offered), room)
        assert policy is not FIFO or gone == offered[: len(gone)]
        rehearse(buffer)


@given(policies, policies, rooms, rooms, chunks, seeds)
def test_two_tiers_account_for_every_id(short, long, n_short, n_long, sizes, seed):
    buffer, gone, offered = TwoTier(short(n_short, seed), long(n_long, seed), seed), [], []
    for ids in offers(sizes):
        gone, offered = [*gone, *buffer.add(ids)], [*offered, *ids]
        assert sorted([*gone, *buffer.ids]) == offered and len(buffer) == min(
            len(offered), n_short + n_long
        )
        batch = rehearse(buffer)
        assert buffer.tiers(batch).tolist() == [i in buffer.long.ids for i in batch]


@given(policies, rooms, rooms, st.integers(1, 4), chunks, seeds)
def test_side_by_side_lets_go_once_and_only_when_neither_holds(
    long, n_short, n_long, every, sizes, seed
):
    buffer, gone, offered = SideBySide(n_short, long(n_long, seed), seed, 0.3, every=every), [], []
    for ids in offers(sizes):
        gone, offered = [*gone, *buffer.add(ids)], [*offered, *ids]
        assert sorted([*gone, *buffer.ids]) == offered and len(buffer) == len(buffer.ids)
        assert sorted(buffer.short.ids, reverse=True) == offered[::every][::-1][:n_short]
        batch = rehearse(buffer)
        assert all(
            i in (buffer.short, buffer.long)[tier].ids
            for i, tier in zip(batch, buffer.tiers(batch))
        )


@given(st.sampled_from([TwoTier, SideBySide]), policies, rooms, chunks, seeds)
def test_a_restored_buffer_carries_on_the_same(kind, policy, room, sizes, seed):
    buffer = kind(3, policy(room, seed), seed)
    for ids in offers(sizes):
        copy = kind(3, policy(room, 0))
        copy.load_state_dict(buffer.state_dict())
        assert copy.add(ids).tolist() == buffer.add(ids).tolist()
        assert rehearse(copy).tolist() == rehearse(buffer).tolist()


@given(st.integers(1, 30), chunks, seeds)
def test_balanced_takes_from_the_largest_class(room, sizes, seed):
    buffer, labels = balanced(room, seed), uneven_labels()
    for ids in offers(sizes):
        expected = np.bincount(labels.of(np.r_[buffer.ids, ids]) + 1, minlength=5)
        while expected.sum() > room:
            expected[expected.argmax()] -= 1
        buffer.add(ids)
        assert sorted(np.bincount(labels.of(buffer.ids) + 1, minlength=5)) == sorted(expected)


@given(st.integers(8, 30), st.integers(1, 3), seeds)
def test_minred_evicts_as_the_full_matrix_would(room, n, seed):
    rng, buffer, stored = np.random.default_rng(seed), MinRed(room), {}

    def unit(x):
        return x / np.linalg.norm(x)

    for ids in offers([room] + [n] * 25):
        held, enough = sorted(buffer.ids), len(stored) >= 2 * len(ids)
        gone = buffer.add(ids)
        assert enough or sorted(gone) == held[: len(gone)]
        for frame in gone:
            if enough:
                redundancy = {
                    i: max(stored[i] @ stored[j] for j in stored if j != i) for i in stored
                }
                assert redundancy[frame] >= max(redundancy.values()) - 1e-5
            stored.pop(frame, None)
        batch, features = buffer.sample(4), rng.normal(size=(4, 3))
        buffer.update(batch, torch.tensor(features))
        stored |= {i: unit(stored.get(i, 0) + unit(row)) for i, row in zip(batch, features)}


@pytest.mark.parametrize("sizes", [[30], [1] * 30, [2, 17, 11]], ids=len)
@pytest.mark.parametrize(
    "make", [lambda s: TwoTier(0, 6, s), lambda s: SideBySide(2, 6, s, every=3)]
)
def test_a_reservoir_is_uniform_however_ids_arrive(make, sizes):
    survived = np.zeros(30)
    for seed in range(400):
        buffer = make(seed)
        for ids in offers(sizes):
            buffer.add(ids)
        survived[buffer.long.ids] += 1
    assert chisquare(survived).pvalue > 0.01
