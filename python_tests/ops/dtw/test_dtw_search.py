"""Neighbours, averages, and jobs that are shared out, killed and resumed."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from test_dtw import padded_with_nan
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import jobs
from hoikernels._support.processes import shares
from hoikernels.ops.dtw import barycenter


@pytest.mark.parametrize("exclude_self", [False, True])
@pytest.mark.parametrize("channels", [1, 20])
def test_neighbours_are_exact_and_ties_go_by_index(channels, exclude_self, torch_device):
    x, lengths = padded_with_nan(20, 9, channels, torch_device)
    x, lengths = x.repeat(4, 1, 1), lengths.repeat(4)
    found = hk.dtw_knn(x, None, 6, exclude_self=exclude_self, x_lengths=lengths, memory_limit=2**16)
    matrix = hk.dtw_matrix(x[:20].double(), x_lengths=lengths[:20]).repeat(4, 4)
    expected = (matrix.fill_diagonal_(torch.inf) if exclude_self else matrix).sort(stable=True)
    assert torch.equal(found.indices, expected.indices[:, :6])
    assert_close(found.costs, expected.values[:, :6].float())


def test_a_query_is_left_out_even_among_infinite_costs():
    x = torch.tensor([0, 5, torch.inf, 1])[:, None, None]
    assert hk.dtw_knn(x, None, 3, exclude_self=True).indices.tolist() == [
        [3, 1, 2],
        [3, 0, 2],
        [0, 1, 3],
        [0, 1, 2],
    ]
    with pytest.raises(ValueError, match="k: expected 1 to 3, got 4"):
        hk.dtw_knn(x, None, 4, exclude_self=True)


def test_neighbour_costs_have_gradients(torch_device):
    x, y = (torch.randn(n, 6, 2, device=torch_device, requires_grad=True) for n in (3, 8))
    costs = hk.dtw_knn(x, y, 2).costs, hk.dtw_matrix(x, y).topk(2, largest=False).values
    assert_close(*(torch.autograd.grad(cost.sum(), (x, y)) for cost in costs))


def test_barycentres_lower_their_cost_and_groups_do_not_mix(torch_device):
    x, lengths = padded_with_nan(12, 15, 2, torch_device)
    groups = torch.arange(12, device=torch_device) % 3
    rounds = [
        hk.dtw_barycenter(x, groups, x_lengths=lengths, frames=8, iterations=n) for n in range(4)
    ]
    costs = torch.stack([hk.dtw(centres[groups], x, y_lengths=lengths).sum() for centres in rounds])
    assert (costs.diff() < 0).all()
    alone = hk.dtw_barycenter(
        x[1::3], x_lengths=lengths[1::3], frames=8, iterations=3, memory_limit=2**16
    )
    assert_close(alone, rounds[-1][1])
    with pytest.raises(ValueError, match="groups: expected numbers from 0 with none missing"):
        hk.dtw_barycenter(x, 2 * groups, x_lengths=lengths)


@pytest.mark.parametrize("options", [{}, {"radius": 1}, {"itakura": 1.5, "penalty": 1.0}], ids=str)
@pytest.mark.parametrize("channels", [1, 3])
def test_a_barycentre_is_the_same_in_lanes_even_where_paths_tie(
    channels, options, device, monkeypatch
):
    x, lengths = padded_with_nan(37, 21, channels, device)
    x[-1, 0] = torch.inf
    groups, start = (
        (torch.arange(37) // 12).to(device),
        torch.randint(-1, 2, (4, 17, channels)).to(x),
    )
    found = []
    for suits in (False, True):
        monkeypatch.setattr(barycenter, "_suits_lanes", lambda *_, suits=suits: suits)
        given = {"x_lengths": lengths, "initial": start, "iterations": 1, **options}
        found.append(hk.dtw_barycenter(x.round(), groups, **given))
    assert_close(*found, equal_nan=True)
    assert found[1].isnan().flatten(1).any(1).tolist() == [False, False, False, True]


def test_groups_that_settle_early_get_what_every_round_would_give():
    x, lengths = padded_with_nan(40, 12, 1, "cpu")
    groups, centres = torch.arange(40) % 5, None
    for _ in range(12):
        centres = hk.dtw_barycenter(x, groups, x_lengths=lengths, initial=centres, iterations=1)
    assert_close(hk.dtw_barycenter(x, groups, x_lengths=lengths, iterations=12), centres)


def test_the_triangle_is_shared_out_evenly():
    work = [0.5 if row == column else 1 for row in range(8) for column in range(row, 8)]
    loads = [sum(work[task] for task in tasks) for tasks in shares(work, 3)]
    assert sum(loads) == sum(work)
    assert max(loads) - min(loads) <= 0.5


@pytest.mark.parametrize(
    "given", [{}, {"open_begin": True}, {"y": torch.ones(7, 4, 2)}], ids=["self", "open", "y"]
)
def test_a_job_gives_the_plain_result_in_memory_and_in_a_file(given, tmp_path):
    x, lengths = padded_with_nan(11, 6, 2, "cpu")
    expected, given = hk.dtw_matrix(x, x_lengths=lengths, **given), {**given, "block_size": 4}
    assert_close(jobs.dtw_matrix(x, x_lengths=lengths, **given), expected)
    jobs.dtw_matrix(x, x_lengths=lengths, out=tmp_path / "d.npy", **given)
    with pytest.raises(FileExistsError):
        jobs.dtw_matrix(x, x_lengths=lengths, out=tmp_path / "d.npy", **given)
    assert_close(np.load(tmp_path / "d.npy"), expected.numpy())
    assert [path.name for path in tmp_path.iterdir()] == ["d.npy"]


KILLED = """
import os, signal, torch, hoikernels as hk
from hoikernels import jobs
plain, calls = hk.dtw_matrix, []
def dying(*args, **options):
    if len(calls) == 4:
        os.kill(os.getpid(), signal.SIGKILL)
    calls.append(1)
    return plain(*args, **options)
hk.dtw_matrix = dying
jobs.dtw_matrix(torch.arange(120.0).sin().view(20, 6, 1), out="d.npy", block_size=5)
"""


def test_a_killed_job_resumes_with_nothing_done_twice_and_only_on_its_own_input(
    tmp_path, monkeypatch
):
    assert subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path).returncode == -9
    x, out = torch.arange(120.0).sin().view(20, 6, 1), tmp_path / "d.npy"
    assert not out.exists()
    for series, options in ((x + 1, {}), (x, {"radius": 1})):
        with pytest.raises(ValueError, match="other inputs or options"):
            jobs.dtw_matrix(series, out=out, block_size=5, **options)
    plain, calls = hk.dtw_matrix, []
    monkeypatch.setattr(hk, "dtw_matrix", lambda *a, **o: calls.append(1) or plain(*a, **o))
    assert np.array_equal(jobs.dtw_matrix(x, out=out, block_size=5), plain(x))
    assert len(calls) == 10 - 4


SHARED = """
import torch, torch.distributed as dist
from hoikernels import jobs
dist.init_process_group("gloo")
x = torch.arange(8000.0).sin().view(50, 8, 20)
jobs.dtw_matrix(x, out="d.npy")
matches = jobs.dtw_search(x[:2, 0], x.flatten(), 5, radius=2)
torch.save([jobs.dtw_matrix(x), *jobs.dtw_knn(x, None, 3), *matches], f"{dist.get_rank()}.pt")
try:
    jobs.dtw_matrix(x + dist.get_rank())
except ValueError as error:
    print(error)
dist.destroy_process_group()
"""


def test_two_processes_give_what_one_does(tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(SHARED)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--local-addr=127.0.0.1",
    ]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    done = subprocess.run(
        [*launcher, *rendezvous, "job.py"],
        cwd=tmp_path,
        text=True,
        capture_output=True,
        timeout=300,
    )
    assert done.stdout.count("in every process") == 2, done.stderr
    x = torch.arange(8000.0).sin().view(50, 8, 20)
    matches = hk.dtw_search(x[:2, 0], x.flatten(), 5, radius=2)
    expected = [jobs.dtw_matrix(x), *jobs.dtw_knn(x, None, 3), *matches]
    for rank in (0, 1):
        assert_close(torch.load(tmp_path / f"{rank}.pt"), expected, rtol=0, atol=0)
    assert np.array_equal(np.load(tmp_path / "d.npy"), expected[0])


@pytest.mark.parametrize(
    "given", [{"monotonic": True}, {"open_begin": True}, {"open_end": True}], ids=str
)
def test_neighbours_are_not_pruned_by_bounds_that_these_options_break(given):
    """With a radius alone, `dtw_knn` prunes at this size."""
    y = torch.randn(300, 19, 1).cumsum(1) + 3 * torch.randn(300, 1, 1)
    x = y[:5].roll(3, 1)
    costs, indices = hk.dtw_matrix(x, y, radius=3, **given).sort(stable=True)
    assert_close(hk.dtw_knn(x, y, 4, radius=3, **given), (costs[:, :4], indices[:, :4]))
    assert not torch.equal(hk.dtw_knn(x, y, 4, radius=3).indices, indices[:, :4])


def test_a_monotonic_job_computes_both_triangles():
    x = [torch.randn(frames, 2) for frames in (3, 5, 8, 4)]
    expected = hk.dtw_matrix(x, x, monotonic=True)
    assert_close(jobs.dtw_matrix(x, monotonic=True, block_size=2), expected)


def test_options_that_are_not_set_leave_a_stored_job_as_it_was(tmp_path):
    """The progress file is that of a job with no block done, in format version 1."""
    job = "6e21121460decc9fadd876adc6107870769c3b8c470f18a1515bb784dbf7d8bf"
    (tmp_path / "d.npy.progress").write_text(f'{{"version": 1, "job": "{job}"}}\n\0\0\0')
    with (tmp_path / "d.npy.partial").open("wb") as partial:
        np.save(partial, np.zeros((4, 4), np.float32))
    x, given = torch.arange(24.0).view(4, 6, 1), {"out": tmp_path / "d.npy", "block_size": 2}
    with pytest.raises(ValueError, match="other inputs or options"):
        jobs.dtw_matrix(x, radius=1, monotonic=True, **given)
    assert np.array_equal(jobs.dtw_matrix(x, radius=1, **given), hk.dtw_matrix(x, radius=1))
