"""Our losses and their gradients agree with other people's."""

import pytest
import torch
from lightly.loss import NegativeCosineSimilarity, NTXentLoss
from pytorch_metric_learning import losses, reducers

from babycl.losses import cross_group, info_nce, nt_xent, sim_siam, sup_con

pytestmark = pytest.mark.parametrize("n, temperature", [(4, 0.07), (9, 0.1), (32, 0.5)])


def vectors(n, count=2):
    return torch.randn(count, n, 16, generator=torch.Generator().manual_seed(n)).requires_grad_()


def agree(ours, theirs, z):
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)
    gradients = [torch.autograd.grad(loss, z, retain_graph=True)[0] for loss in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


def test_nt_xent(n, temperature):
    z = vectors(n)
    agree(nt_xent(*z, temperature), NTXentLoss(temperature)(*z), z)


def test_sup_con(n, temperature):
    z, labels = (
        vectors(n, 1),
        torch.tensor([i % 3 for i in range(n - 1)] + [7]),
    )  # the last has no partner
    agree(sup_con(z[0], labels, temperature), losses.SupConLoss(temperature)(z[0], labels), z)


def test_info_nce(n, temperature):
    z, peer = vectors(n), losses.NTXentLoss(temperature)
    theirs = (
        sum(
            peer(a, torch.arange(n), ref_emb=b, ref_labels=torch.arange(n))
            for a, b in [z, z.flip(0)]
        )
        / 2
    )
    agree(info_nce(*z, temperature), theirs, z)


def test_sim_siam(n, temperature):
    p1, p2, z1, z2 = z = vectors(n, 4)
    peer = NegativeCosineSimilarity()
    agree(sim_siam(p1, p2, z1, z2), (peer(p1, z2.detach()) + peer(p2, z1.detach())) / 2, z)


def test_cross_group(n, temperature):
    z, replayed = vectors(n), torch.arange(n) > n // 4
    peer, group, sides = (
        losses.NTXentLoss(temperature, reducer=reducers.MeanReducer()),
        replayed.repeat(2),
        [],
    )
    for side in (group, ~group):
        anchors = side.nonzero()[:, 0]
        negatives = torch.cartesian_prod(anchors, (~side).nonzero()[:, 0]).T
        sides.append(
            peer(z.flatten(0, 1), indices_tuple=(anchors, (anchors + n) % (2 * n), *negatives))
        )
    agree(cross_group(*z, replayed, temperature), sum(sides) / 2, z)
