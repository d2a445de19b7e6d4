"""Tests that need the pretend GPU. test_pretend_gpu.py runs them in a process of their own."""

import host_arguments
import pytest
import torch
from sample_clips import write_archive
from sample_scenes import write_vcoco
from sample_videos import write_cad120, write_tracks
from torch.testing import assert_close

import hoikernels as hk
import pretend_gpu
from hoikernels import checks, cli
from hoikernels.checks.case import ODD
from hoikernels.checks.trial import assert_match, results, trials_of
from hoikernels.data import synthetic_videos
from pretend_gpu.trainings import first_steps

GPU, CPU = pretend_gpu.install(), torch.device("cpu")


def on_gpu(*shape):
    return torch.rand(shape, device=GPU)


@pytest.mark.parametrize(
    "mixing",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.ones(()).add_(x[0]),
        lambda x: torch.cat([x, torch.ones(3)]),
        lambda x: torch.ones(3)[x.long()],
        lambda x: x.index_select(0, torch.tensor([0])),
        lambda x: x.normal_(generator=torch.Generator()),
        lambda x: x.long()[None] @ x.long(),
        lambda x: torch.ops.hoikernels.so3_exp_backward(torch.ones(3, 3), x, "3x3", 1),
    ],
)
def test_what_cuda_refuses_is_refused(mixing):
    with pytest.raises(RuntimeError, match=r"on one device|generator of the CPU|of integers"):
        mixing(on_gpu(3))


@pytest.mark.parametrize(
    ("waiting", "cause"),
    [
        (lambda x: float(x[0]), "_local_scalar_dense"),
        (lambda x: x.tolist(), "a copy to the host"),
        (lambda x: x[x > 0], "a mask"),
        (lambda x: x[[0, 2]], "a copy from unpinned memory"),
        (lambda x: x.__setitem__(x.long(), 1.0), "a copy from unpinned memory"),
        (lambda x: x.new_tensor([1, 2]), "a copy from unpinned memory"),
        (lambda x: torch.ones(3).to(GPU, non_blocking=True), "a copy from unpinned memory"),
        (lambda x: x.copy_(torch.ones(3).pin_memory()), "a blocking copy"),
        (lambda x: x.repeat_interleave(x.long()), "repeat_interleave"),
        (lambda x: torch.segment_reduce(x, "max", lengths=x.long() + 1), "segment_reduce"),
        (lambda x: x.long().bincount(), "bincount"),
    ],
)
def test_a_planted_wait_is_counted(waiting, cause):
    x = on_gpu(3)
    with pretend_gpu.watching() as found:
        waiting(x)
    assert found.waits == [cause]


def test_what_cuda_queues_is_no_wait():
    with pretend_gpu.watching() as found:
        x = torch.ones(3).pin_memory().to(GPU, non_blocking=True) * torch.tensor(2.0)
        x[:1], x[x > 5] = 7, 3
    assert found.waits == []
    assert x.tolist() == [3, 2, 2]


def test_torchs_default_convolution_is_seen_to_round_and_to_vary():
    with pretend_gpu.watching() as found:
        torch.nn.Conv1d(2, 2, 3).to(GPU)(on_gpu(1, 2, 5)).sum().backward()
        on_gpu(3).index_add_(0, on_gpu(3).long(), on_gpu(3))
    assert found.tf32 == ["convolution", "convolution_backward"]
    assert found.unordered == ["convolution_backward", "index_add_"]


@pytest.mark.parametrize("case", checks.CASES, ids=lambda case: case.name)
def test_the_check_runs_on_a_device_and_no_op_waits(case):
    trial = next(trial for trial in trials_of(case) if trial.size[0])
    if case.sizes:  # at which the references of DTW take many thousand ops
        trial.launch(GPU)
        return
    assert checks.failures([trial.name], GPU) == {}
    op, _, inputs = case.build(ODD, GPU)
    with pretend_gpu.watching() as found:
        results(op, inputs)
    assert found.waits == found.unordered == []


@pytest.mark.parametrize("name", host_arguments.NAMES)
def test_values_from_the_host_cause_no_wait(name):
    call, tensor = host_arguments.calls(GPU)[name]
    with pretend_gpu.watching() as found:
        actual = results(call, [tensor])
    assert found.waits == []
    expected = results(host_arguments.calls(CPU)[name][0], [tensor.cpu()])
    assert_match([part.cpu() for part in actual], expected, 1e-6)


def test_building_and_sending_a_graph_cause_no_wait():
    index, on_host = torch.tensor([[0, 3], [1, 2]]).to(GPU), hk.Graph.complete([2, 3]).pin_memory()
    with pretend_gpu.watching() as found:
        graphs = hk.Graph.from_edge_index(index, (4, 3), self_loops=True), on_host.to(GPU, True)
    assert found.waits == []
    assert all(part.is_pinned() for part in vars(on_host).values())
    assert [(g.table.device, g.num_edges) for g in graphs] == [(GPU, 5), (GPU, 13)]


DATA = {
    "hoi": lambda folder: write_vcoco(folder / "a.json", 12),
    "video": lambda folder: write_tracks(folder / "a.npz", synthetic_videos(24, subjects=2)),
    "video features": lambda folder: write_cad120(folder, [f"051017541{k}" for k in range(4)]),
    "actions": lambda folder: write_archive(folder / "a.npz"),
}


@pytest.fixture
def careless_caller(monkeypatch):
    torch.set_float32_matmul_precision("high")
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    yield
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"
    assert torch.backends.cudnn.benchmark
    assert not torch.are_deterministic_algorithms_enabled()
    assert torch.get_float32_matmul_precision() == "high"
    torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("hoi", "--set=batch_size=4"),
        ("hoi", "--set=batch_size=4 --set=form=paper"),
        ("hoi", "--set=batch_size=4 --set=structure=mlp --set=label_loss=hinge"),
        ("video", "--set=batch_size=4"),
        ("video features", "--set=batch_size=1 --set=link_loss=l1"),
        ("actions", "--batch-size=8 --frames=8 --folds=0"),
        ("actions", "--batch-size=8 --frames=8 --preset=paper-g3d --mirror"),
    ],
)
def test_steps_never_wait_round_or_vary(data, options, tmp_path, careless_caller):
    words = [data.split()[0], "train", DATA[data](tmp_path), *options.split()]
    found = first_steps(GPU, 2, words)
    assert found["waits"] == found["tf32"] == found["unordered"] == []
    assert len(found["losses"]) == 2
    assert_close(found["losses"], first_steps(CPU, 2, words)["losses"], rtol=1e-5, atol=0)


def test_the_video_segmenters_steps_never_wait_round_or_vary(tmp_path, monkeypatch):
    monkeypatch.setattr("hoikernels.tasks.video.recognizer.train", lambda *_: None)
    words = ["video", "train", DATA["video"](tmp_path)]
    found = first_steps(GPU, 1, words)
    assert found["waits"] == found["tf32"] == found["unordered"] == []
    assert_close(found["losses"], first_steps(CPU, 1, words)["losses"], rtol=1e-5, atol=0)


@pytest.mark.parametrize("task", ["hoi", "video"])
def test_steps_in_pieces_never_wait(task, tmp_path, monkeypatch):
    monkeypatch.setattr("hoikernels.tasks.hoi.batches._PIECE_EDGES", 64)
    monkeypatch.setattr("hoikernels.tasks.video.batches._MAX_EDGES", 64)
    words = [task, "train", DATA[task](tmp_path), "--set=batch_size=4"]
    found = first_steps(GPU, 1, words)
    assert found["waits"] == found["tf32"] == found["unordered"] == []
    assert_close(found["losses"], first_steps(CPU, 1, words)["losses"], rtol=1e-5, atol=0)


@pytest.mark.parametrize(
    ("task", "score", "options"),
    [
        ("hoi", "map", "--test=test.json"),
        ("video", "activity_f1", ""),
        ("actions", "accuracy", "--train-subjects=1 --frames=8"),
    ],
)
def test_a_whole_command_scores_as_on_the_cpu(task, score, options, run, tmp_path, monkeypatch):
    data, scores = DATA[task](tmp_path), []
    words = [task, "train", data, "--epochs=1", "--json", *options.split()]
    write_vcoco(tmp_path / "test.json", 12, seed=1)
    for device in GPU, CPU:
        monkeypatch.setattr(cli.training_run, "chosen_device", lambda _, device=device: device)
        scores.append(run(*words, "--out", device.type)[score])
    assert scores[0] == pytest.approx(scores[1], abs=0.1)


@pytest.mark.parametrize("name", ["GCNConv", "SAGEConv", "GATConv", "GATv2Conv", "TransformerConv"])
def test_pyg_layers_cause_no_wait(name, monkeypatch):
    layer = getattr(pytest.importorskip("hoikernels.pyg"), name)(4, 4).to(GPU)
    monkeypatch.setattr("hoikernels.pyg.fusing._DEVICES", [GPU.type])
    index = torch.randint(5, (2, 20)).to(GPU)
    with pretend_gpu.watching() as found:
        layer(on_gpu(5, 4), index).sum().backward()
    assert found.waits == found.unordered == []
