"""What the Python layer promises on a GPU, where there is one. See also test_pretend_gpu.py."""

import host_arguments
import pytest
import torch
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import tasks
from hoikernels._support import processes
from hoikernels.data import synthetic_clips, synthetic_scenes, synthetic_videos
from hoikernels.ops.library import kernels
from hoikernels.training import loop

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

FITS = {
    "hoi": lambda device: tasks.InteractionDetector(
        tasks.InteractionSettings(epochs=2, batch_size=8), device
    ).fit(synthetic_scenes(24)),
    "video": lambda device: tasks.VideoRecognizer(tasks.VideoSettings(epochs=2), device).fit(
        synthetic_videos(16)
    ),
    "actions": lambda device: tasks.ActionRecognizer(
        tasks.ActionSettings(epochs=2, frames=8), device
    ).fit(synthetic_clips(2, 2)),
}


@pytest.mark.parametrize("task", FITS)
def test_training_twice_gives_the_same_weights(task, torch_device):
    assert_close(*(FITS[task](torch_device).model.state_dict() for _ in range(2)), rtol=0, atol=0)


@needs_gpu
@pytest.mark.parametrize("task", FITS)
def test_cuda_sees_no_wait_in_a_training_step(task, monkeypatch):
    backpropagate, losses = loop._backpropagate, []

    def strictly(*args):
        torch.cuda.set_sync_debug_mode("error")
        try:
            losses.append(backpropagate(*args))
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return losses[-1]

    monkeypatch.setattr(loop, "_backpropagate", strictly)
    FITS[task]("cuda")
    assert torch.stack(losses).isfinite().all()


@needs_gpu
@pytest.mark.parametrize("name", host_arguments.NAMES)
def test_cuda_graphs_keep_values_from_the_host(name):
    call, tensor = host_arguments.calls(torch.device("cuda"))[name]
    call(tensor)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = call(tensor)
    # These take the place of whatever the call has freed on the host.
    _ = [torch.full((size,), -1) for size in (1, 2, 4) for _ in range(100)]
    tensor.mul_(1.01)
    graph.replay()
    assert torch.equal(output, call(tensor))


def test_a_result_too_large_for_a_gpu_raises_torchs_error_too(device):
    with pytest.raises(MemoryError, match=r"needs 4000\.0 GB") as caught:
        hk.dtw_matrix(torch.zeros(1_000_000, 1, 1, device=device))
    on_gpu = device.type == "cuda" or kernels.instruction_set() == "shim"
    assert isinstance(caught.value, torch.OutOfMemoryError) == on_gpu


def test_a_failed_allocation_on_a_gpu_raises_torchs_error(torch_device):
    nodes = torch.zeros(1, 2**24, 1, device=torch_device)
    with pytest.raises(RuntimeError, match=r"ut of memory\. Could not allocate") as caught:
        hk.edge_sum(nodes, nodes)
    assert isinstance(caught.value, torch.OutOfMemoryError) == (torch_device.type == "cuda")
    assert hk.edge_sum(nodes[:, :1], nodes[:, :1]).item() == 0


@pytest.mark.parametrize("rank", [0, 2])
def test_every_process_refuses_more_processes_than_gpus(rank, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    monkeypatch.setenv("LOCAL_RANK", str(rank))
    with (
        pytest.raises(ValueError, match=r"3 processes need a GPU each.*--nproc-per-node 2"),
        processes.launched(torch.device("cuda")),
    ):
        pass
