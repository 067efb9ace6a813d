"""Our losses, their gradients and our heat maps agree with other people's."""

import numpy as np
import pytest
import torch
from lightly.loss import NegativeCosineSimilarity, NTXentLoss
from pytorch_grad_cam import GradCAMPlusPlus
from pytorch_metric_learning import losses, reducers
from torch import nn

from babycl.demo import example_run
from babycl.eval.gradcam import grad_cam
from babycl.formats.images import read_image
from babycl.losses import cross_group, info_nce, nt_xent, sim_siam, sup_con
from babycl.playroom import playroom
from babycl.runs import load_model

sizes = pytest.mark.parametrize("n, temperature", [(4, 0.07), (9, 0.1), (32, 0.5)])


def vectors(n, count=2):
    return torch.randn(count, n, 16, generator=torch.Generator().manual_seed(n)).requires_grad_()


def agree(ours, theirs, z):
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)
    gradients = [torch.autograd.grad(loss, z, retain_graph=True)[0] for loss in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


@sizes
def test_nt_xent(n, temperature):
    z = vectors(n)
    agree(nt_xent(*z, temperature), NTXentLoss(temperature)(*z), z)


@sizes
def test_sup_con(n, temperature):
    z, labels = (
        vectors(n, 1),
        torch.tensor([i % 3 for i in range(n - 1)] + [7]),
    )  # the last has no partner
    agree(sup_con(z[0], labels, temperature), losses.SupConLoss(temperature)(z[0], labels), z)


@sizes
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


@sizes
def test_sim_siam(n, temperature):
    p1, p2, z1, z2 = z = vectors(n, 4)
    peer = NegativeCosineSimilarity()
    agree(sim_siam(p1, p2, z1, z2), (peer(p1, z2.detach()) + peer(p2, z1.detach())) / 2, z)


@sizes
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


@pytest.mark.parametrize("word", ["duck", "ball", "cup"])
def test_grad_cam(word):
    model = load_model(example_run())
    image = read_image(playroom().dev / word / "000.jpg")
    [ours] = grad_cam(model, [image], [word])

    # The peer adds 1e-6 to a denominator. Small maps have large gradients, which drown that.
    maps = model.feature_maps(model.preprocess(image)[None]) / 1e4
    head = nn.Sequential(nn.Identity(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), model.project)
    head[1].register_forward_hook(lambda layer, given, pooled: pooled * 1e4)
    said = model.encode_text([word])[0].detach()
    with GradCAMPlusPlus(head, [head[0]]) as peer:
        [theirs] = peer(maps, [lambda embedding: torch.cosine_similarity(embedding, said, dim=0)])
    np.testing.assert_allclose((ours - ours.min()) / np.ptp(ours), theirs, atol=1e-3)
