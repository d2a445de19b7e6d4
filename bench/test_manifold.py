"""Training steps of the manifold network and of its graph encoder, beside plain torch."""

import copy
from functools import partial

import torch
import torch_manifold
from harness import OURS, Contender, Workload, every_contender, measure
from torch_steps import steps, without_dropout

import hoikernels as hk
from hoikernels import reference
from hoikernels.models import ManifoldNetwork
from hoikernels.nn import PackedClips
from hoikernels.nn.manifold import augmentation
from hoikernels.tasks import ActionSettings

CLIPS, FRAMES, JOINTS, CLASSES = 64, 40, 20, 16
QUICK = ActionSettings.preset("quick")  # which trains the blocks on SE(3)


def reference_flattened(joints, fractions, bones, directions, weights, balances, rolled):
    options = {"output": "tq", "origin": "end", "ordered": False, "world": True}
    sides = reference.bone_pairs(joints, bones, directions=directions, **options)
    poses = reference.se3_interpolate(*sides, fractions[..., None])
    orders = reference.se3_compose(weights[0], poses), reference.se3_compose(poses, weights[1])
    poses = reference.se3_compose(weights[2], reference.se3_interpolate(*orders, balances[0]))
    poses = reference.se3_interpolate(poses[:, ::2], poses[:, 1::2], balances[1])
    return torch.cat([poses[..., :3], reference.so3_unroll(poses[..., 3:], rolled)], -1)


def peer_flattened(geometry, network, clips, *_):
    """Draws what the network draws. The few ops on weights and joints are left to hoikernels."""
    joints, fractions = clips.around(augmentation.warped(clips.even_times(network.settings.frames)))
    spatial, temporal = network.blocks
    flat = geometry(
        augmentation.turned(joints),
        fractions,
        network.curves.bones,
        network.curves.mean_directions,
        [spatial.first.weight, hk.se3_inverse(spatial.second.weight), temporal.map.weight],
        [block.pool.balance.sigmoid() for block in network.blocks],
        network.unrolling.rolled[0],
    )
    weights = flat.new_tensor([network.settings.translation_weight] * 3 + [1] * 3)
    return flat * weights.repeat(flat.shape[2], 1)


def torchdtw_costs(series):
    """One product gives the frames' costs. torchdtw has no gradient, so paths sum them."""
    import torchdtw

    count, frames, _ = series.shape
    first, second = torch.triu_indices(count, count, 1, device=series.device)
    cells = (2 - 2 * series.flatten(0, 1) @ series.flatten(0, 1).T).view(count, frames, count, -1)
    cells = cells[first, :, second]
    paths = [torchdtw.dtw_path(pair) for pair in cells.detach().cpu()]
    owners = torch.repeat_interleave(torch.tensor([len(path) for path in paths])).to(series.device)
    rows, columns = torch.cat(paths).to(series.device).T
    on_paths = cells[owners, rows, columns]
    upper = series.new_zeros(count, count)
    upper = upper.index_put((first[owners], second[owners]), on_paths, accumulate=True)
    return upper + upper.T


def training_step(network, joints, geometry=None):
    clips = PackedClips.of(joints, [FRAMES] * CLIPS)
    own = torch.arange(CLIPS, device=joints.device)
    network, classes = copy.deepcopy(network), own * CLASSES // CLIPS
    network.fit(clips, classes)
    if geometry:
        torch.compiler.reset()
        network.flattened = partial(peer_flattened, torch.compile(geometry, dynamic=False), network)
        network.costs = torchdtw_costs
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)

    def step():
        torch.manual_seed(0)
        optimizer.zero_grad()
        loss = sum(network.losses(clips, classes, own, [CLIPS // 2] * 2).values())
        loss.backward()
        optimizer.step()
        return [loss.detach(), network.head.weight.grad]

    return step


def step_workload(device):
    def make():
        chain = [(joint, joint + 1) for joint in range(JOINTS - 1)]
        spans = torch.randn(JOINTS, 3) + torch.randn(CLIPS * FRAMES, JOINTS, 3) / 5
        return [ManifoldNetwork(chain, JOINTS, CLASSES, QUICK), spans.cumsum(1)]

    peers = {"compiled torch": torch_manifold.flattened, "compiled reference": reference_flattened}
    contenders = [
        Contender(f"{peer} + torchdtw", partial(training_step, geometry=geometry), "torchdtw")
        for peer, geometry in peers.items()
    ]
    title = f"manifold training step, {CLIPS} clips of {JOINTS} joints"
    return Workload(title, device, make, [Contender(OURS, training_step), *contenders])


@every_contender(map(step_workload, ("cpu", "cuda")))
def test_training_step(benchmark, workload, contender, monkeypatch):
    monkeypatch.setattr(reference.common, "WORKING_DTYPE", torch.float32)
    measure(benchmark, workload, contender)


def encoder_loss(encoder, curves, joints):
    return sum(output.sigmoid().sum() for output in encoder(curves, joints))


def dense_received(encoder, pairs, joints):
    """The sparse sum as a product for each channel, which is faster than a scatter."""
    weights = pairs.new_zeros(joints, len(pairs), pairs.shape[1])
    weights = weights.index_put((encoder.edges[1], encoder.edges[0]), encoder.edge_weight)
    return torch.einsum("jpc,pcfn->nfjc", weights, pairs)


def encoder_workload(clips, joints):
    def make():
        chain = [(joint, joint + 1) for joint in range(joints - 1)]
        network = without_dropout(ManifoldNetwork(chain, joints, CLASSES))
        shape = clips, network.settings.frames
        inputs = torch.randn(*shape, network.curves.pairs, 6), torch.randn(*shape, joints, 3)
        return network.encoder, *inputs

    contenders = steps(encoder_loss, [("hoikernels.nn.GraphEncoder._received", dense_received)])
    return Workload(f"GraphEncoder step, {clips} clips of {joints} joints", "cpu", make, contenders)


@every_contender([encoder_workload(32, 20), encoder_workload(256, 25)])
def test_encoder_step(benchmark, workload, contender):
    measure(benchmark, workload, contender)
