"""Forward kinematics on trees, and running products along long chains."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.trial import assert_match, results, second_order


def poses(*batch, layout="4x4", dtype=torch.float64):
    return hk.se3_exp(torch.randn(*batch, 6, dtype=dtype), layout)


@st.composite
def forests(draw):
    """Parents, with the joints in any order."""
    places = draw(st.permutations(range(draw(st.integers(1, 20)))))
    parents = [0] * len(places)
    for rank, joint in enumerate(places):
        parents[joint] = [*places, -1][draw(st.integers(-1, rank - 1))]
    return parents


@given(forests())
def test_any_forest_equals_a_loop(device, parents):
    links = poses(3, len(parents), layout="3x4").to(device)
    found, expected = (
        results(lambda x, op=op: op(x, parents), [links])
        for op in (hk.se3_chain, reference.se3_chain)
    )
    assert_match(found, expected)


def test_matrices_are_multiplied_as_they_are(device):
    """With the gradients of `matmul`, and with any scale that they have."""

    def loop(links):
        products = [links[:, 0]]
        for link in links.unbind(1)[1:]:
            products.append(products[-1] @ link)
        return torch.stack(products, 1)

    for scale in (1, 1.01):
        links = scale * hk.so3_random((2, 100), dtype=torch.float64, device=device)
        assert_match(results(hk.so3_chain, [links]), results(loop, [links]))


@pytest.mark.parametrize("layout", ["4x4", "tq"])
@pytest.mark.parametrize(("chains", "length"), [(1, 65), (3, 96), (1, 2100), (17, 70), (257, 66)])
def test_long_chains_equal_doubling(chains, length, layout, device):
    def doubling(products):
        for reach in (2**k for k in range(length.bit_length())):
            joined = reference.se3_compose(products[:, :-reach], products[:, reach:])
            products = torch.cat([products[:, :reach], joined], 1)
        return products

    def by_twists(op):
        return results(lambda twists: op(hk.se3_exp(twists, layout)), [twists])

    twists = torch.randn(chains, length, 6, dtype=torch.float64, device=device)
    assert_match(by_twists(hk.se3_chain), by_twists(doubling), 1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["3x3", "q"])
def test_a_million_equal_steps_stay_on_the_group(layout, device):
    """Their rounding all points one way."""
    step = hk.so3_exp(torch.tensor([0.3, -0.2, 0.1], device=device), layout)
    products = hk.so3_chain(step.expand(10**6, *step.shape), layout=layout)
    assert (products - hk.so3_nearest(products, layout=layout)).abs().max() < 2e-6


@pytest.mark.parametrize("layout", ["4x4", "3x4", "tq"])
@pytest.mark.parametrize("parents", [None, [3, -1, 1, 1, 3, -1, 5]])
def test_tangents_equal_those_of_the_doubling_that_long_chains_use(
    layout, parents, device, monkeypatch
):
    joints = 70 if parents is None else len(parents)
    links = [poses(19, joints, layout=layout).to(device)]
    on_duals = second_order(lambda links: hk.se3_chain(links, parents), links)
    monkeypatch.setattr("hoikernels.ops.lie.chains._MOST_JOINTS_ON_DUALS", 0)
    assert_match(on_duals, second_order(lambda links: hk.se3_chain(links, parents), links), 1e-10)


def test_a_bad_pose_spoils_only_what_hangs_from_it(device):
    links = poses(2, 100).to(device)
    links[0, 40] = links[0, 40].T.clone()
    spoilt = hk.se3_chain(links).isnan().flatten(2).any(2)
    assert spoilt[0, 40:].all() and spoilt.sum() == 60
    spoilt = hk.se3_chain(links[0, 38:43], [-1, 0, 0, 1, 2]).isnan().flatten(1).any(1)
    assert spoilt.tolist() == [False, False, True, False, True]


def test_parents_may_be_any_integers_also_when_compiled(torch_device):
    links, parents = poses(2, 4).to(torch_device), [-1, 0, 0, 2]
    expected = hk.se3_chain(links, parents)
    for given_as in (tuple, np.int32, torch.tensor, lambda x: torch.tensor(x, device=torch_device)):
        assert torch.equal(hk.se3_chain(links, given_as(parents)), expected)
    compiled = torch.compile(hk.se3_chain, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(links, torch.tensor(parents)), expected)
    assert_close(hk.se3_chain(links, [-1, 0, 1, 2]), hk.se3_chain(links))
    assert hk.se3_chain(links[:, :0], []).shape == (2, 0, 4, 4)


@pytest.mark.parametrize(
    ("parents", "complaint"),
    [
        ([-1, 0], r"expected shape \[3\], got \[2\]"),
        ([-1, 0, 3], "expected -1 for a root, or 0 to 2, got 3 for joint 2"),
        ([-2, 0, 1], "got -2 for joint 0"),
        ([0, 0, 1], "a cycle that leaves 3 joints with no root"),
        ([-1, 2, 1], "a cycle that leaves 2 joints"),
        ([-1.0, 0.0, 1.0], "expected integers"),
    ],
)
def test_bad_parents_are_refused(parents, complaint):
    with pytest.raises(ValueError, match=f"parents: .*{complaint}"):
        hk.se3_chain(poses(3), parents)


def test_one_pose_is_no_chain_and_a_tree_has_a_limit():
    with pytest.raises(ValueError, match="poses: expected a chain"):
        hk.se3_chain(torch.eye(4))
    with pytest.raises(ValueError, match="at most 100000 joints"):
        hk.se3_chain(torch.eye(4).expand(100_001, 4, 4), torch.full((100_001,), -1))
