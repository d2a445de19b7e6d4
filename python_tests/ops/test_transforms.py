"""`torch.func`, forward-mode AD and second derivatives of every op, against its reference."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.autograd.functional import jacobian
from torch.func import grad, jacfwd, jacrev, jvp, vmap

from hoikernels import checks
from hoikernels.checks.case import TINY
from hoikernels.checks.trial import assert_match, upstream

CASES = [case for case in checks.CASES if not case.sizes]
pytestmark = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


class Probe:
    """An op along a few fixed directions, so that its Jacobians and Hessians stay small."""

    def __init__(self, case, device):
        self.op, self.reference, self.inputs = case.build(TINY, device)
        self.directions = [torch.randn(2, *tensor.shape).to(tensor) for tensor in self.inputs]
        self.origin = self.inputs[0].new_zeros(2)

    def along(self, op):
        def moved(steps):
            shifts = [torch.tensordot(steps, direction, 1) for direction in self.directions]
            result = op(*map(torch.add, self.inputs, shifts))
            weights = upstream(result)
            return torch.stack([(result * weights).sum(), (result * weights).sin().sum()])

        return moved

    def compare(self, transform, expected_by=None):
        found = transform(self.along(self.op))(self.origin)
        expected = (expected_by or transform)(self.along(self.reference))(self.origin)
        assert_match([found], [expected], 1e-9)


def second(function):
    return jacrev(jacrev(function))


def test_vmap_of_some_arguments_or_all(case, torch_device):
    op, _, inputs = case.build(TINY, torch_device)
    for chosen in {tuple(range(len(inputs))), *[(place,) for place in range(len(inputs))]}:
        samples = [
            [t * scale if k in chosen else t for k, t in enumerate(inputs)] for scale in (1, 1.01)
        ]
        stacks = [
            torch.stack(pair, -1) if k in chosen else pair[0]
            for k, pair in enumerate(zip(*samples, strict=True))
        ]
        dims = tuple(-1 if k in chosen else None for k in range(len(inputs)))
        assert_match(vmap(op, dims)(*stacks), [op(*sample) for sample in samples])


def test_per_sample_gradients_of_shared_arguments(case, torch_device):
    op, _, (first, *others) = case.build(TINY, torch_device)
    gradients = grad(lambda *args: op(*args).sin().sum(), tuple(range(1 + len(others))))
    samples = torch.stack([first, 1.01 * first])
    found = vmap(gradients, (0, *[None] * len(others)))(samples, *others)
    for place, sample in enumerate(samples):
        assert_match([each[place] for each in found], gradients(sample, *others), 1e-10)


def test_first_derivatives(case, torch_device):
    probe = Probe(case, torch_device)
    probe.compare(jacrev)
    probe.compare(jacfwd, jacrev)
    for strategy in ("reverse-mode", "forward-mode"):
        options = {"vectorize": True, "strategy": strategy}
        probe.compare(lambda f: lambda at: jacobian(f, at, **options), jacrev)  # noqa: B023


def test_second_derivatives_in_every_order(case, torch_device):
    probe = Probe(case, torch_device)
    expected = second(probe.along(probe.reference))(probe.origin)
    for outer in (jacrev, jacfwd):
        for inner in (jacrev, jacfwd):
            assert_match([outer(inner(probe.along(probe.op)))(probe.origin)], [expected], 1e-9)


def test_forward_mode_through_a_backward_pass(case, torch_device):
    def curvature(function):
        def at(origin):
            with forward_ad.dual_level():
                dual = forward_ad.make_dual(origin.clone().requires_grad_(), origin + 1)
                (slope,) = torch.autograd.grad(function(dual).sum(), dual)
                return forward_ad.unpack_dual(slope).tangent

        return at

    def by_transforms(function):
        return lambda at: jvp(grad(lambda steps: function(steps).sum()), (at,), (at + 1,))[1]

    Probe(case, torch_device).compare(curvature, by_transforms)


def test_a_third_derivative(case, torch_device):
    """Along one direction, which keeps it quick."""

    def third(function):
        def slope(f):
            return lambda at: grad(f)(at)[0]

        return slope(slope(slope(lambda at: function(at)[1])))

    Probe(case, torch_device).compare(third)


# What docs/guide/transforms.md lists as having no kernel, up to the second order.
IN_THE_REFERENCE = {"bone_pairs", "dtw_alignment", "dtw_alignment_from_costs", "lstm_scan"}


def test_two_orders_of_derivatives_never_run_the_reference(case, torch_device, monkeypatch):
    if case.name.partition("-")[0] in IN_THE_REFERENCE:
        pytest.skip("in part it does")
    probe = Probe(case, torch_device)
    monkeypatch.setattr("hoikernels.reference.common.WORKING_DTYPE", "the reference ran")
    orders = [(jacfwd, jacrev), (jacrev, jacfwd), (jacfwd, jacfwd)]
    for outer, inner in orders[: 2 if case.op == "box_pair_features" else 3]:
        assert outer(inner(probe.along(probe.op)))(probe.origin).isfinite().all()
