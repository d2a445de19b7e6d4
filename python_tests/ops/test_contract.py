"""What every op promises, on each device and instruction set present. See also test_check.py."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from hoikernels import checks
from hoikernels.checks.case import ODD, TINY, WIDE
from hoikernels.checks.layouts import misaligned, sliced, strided
from hoikernels.checks.trial import ALIGNED, assert_match, results, upstream

CASES = [case for case in checks.CASES if not case.sizes]
pytestmark = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def expanded(tensor):
    return tensor[:1].expand(tensor.shape)


def test_autocast_and_tf32_do_not_lower_float32(case, torch_device):
    op, _, inputs = case.build(ODD, torch_device, torch.float32)
    expected = op(*inputs)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(torch_device.type, torch.bfloat16):
            assert torch.equal(op(*inputs), expected)
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("arrange", [strided, sliced, misaligned, expanded])
def test_memory_layout_of_inputs_and_gradients_does_not_matter(case, arrange, device):
    op, _, inputs = case.build(ALIGNED, device, torch.float32)
    arranged = [arrange(tensor) for tensor in inputs]
    plain = results(op, [t.clone() for t in arranged], lambda grad: arrange(grad).clone())
    assert_match(results(op, arranged, arrange), plain, case.float32_tolerance)


def test_each_gradient_can_be_asked_for_alone(case, device):
    op, _, inputs = case.build(ODD, device)
    for place, expected in enumerate(results(op, inputs)[1:]):
        wanting = [t.detach().requires_grad_(i == place) for i, t in enumerate(inputs)]
        output = op(*wanting)
        assert_match(torch.autograd.grad(output, wanting[place], upstream(output)), [expected])


def test_results_are_bit_identical_from_run_to_run(case, device):
    op, _, inputs = case.build(WIDE, device, torch.float32)
    assert_match(results(op, inputs), results(op, inputs), tolerance=0)


def test_nan_reaches_the_outputs_that_depend_on_it_and_no_others(case, device):
    op, reference, inputs = case.build(ODD, device, torch.float32)
    for place in range(len(inputs)):
        for position in (0, 3):
            tainted = [tensor.clone() for tensor in inputs]
            tainted[place].view(-1)[position % inputs[place].numel()] = torch.nan
            assert torch.equal(op(*tainted).isnan(), reference(*tainted).isnan())


def test_gradcheck_and_gradgradcheck(case, torch_device):
    op, _, inputs = case.build(TINY, torch_device)
    inputs = [tensor.requires_grad_() for tensor in inputs]
    assert torch.autograd.gradcheck(op, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(op, inputs, fast_mode=True, nondet_tol=1e-12)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "hoikernels":
            self.calls.append((op, args))
        return op(*args, **(kwargs or {}))


def test_opcheck_of_the_op_and_its_backward(case, torch_device):
    op, _, inputs = case.build(TINY, torch_device, torch.float32)
    with Recorder() as recorder:
        op(*inputs)
        results(op, inputs)
    (forward, args), *backward = recorder.calls
    args = [arg.clone().requires_grad_() if any(arg is t for t in inputs) else arg for arg in args]
    assert set(torch.library.opcheck(forward, args).values()) == {"SUCCESS"}
    for kernel, args in backward:
        detached = [arg.detach() if isinstance(arg, torch.Tensor) else arg for arg in args]
        torch.library.opcheck(kernel, detached, test_utils=["test_schema", "test_faketensor"])


def test_compile_with_dynamic_shapes(case, torch_device):
    torch.compiler.reset()
    for size in (TINY, (3, 4)):
        op, _, inputs = case.build(size, torch_device)
        compiled = torch.compile(op, fullgraph=True, dynamic=True, backend="aot_eager")
        assert_match(results(compiled, inputs), results(op, inputs))


def test_export_keeps_the_kernel(case, torch_device):
    op, _, inputs = case.build(TINY, torch_device)
    module = type("Wrapper", (torch.nn.Module,), {"forward": lambda self, *args: op(*args)})()
    program = torch.export.export(module, tuple(inputs))
    assert "torch.ops.hoikernels." in str(program.graph)
    # On the CPU, `attend` has a second kernel for dense input, which an exported program avoids.
    tolerance = 1e-14 if case.name.startswith("attend-grids") else 0
    assert_match([program.module()(*inputs)], [op(*inputs)], tolerance)


@pytest.mark.parametrize("bad", ["integers", "shape", "mixed dtypes"])
def test_bad_input_is_refused_with_what_was_expected(case, bad, torch_device):
    op, _, inputs = case.build(ODD, torch_device)
    if bad == "mixed dtypes" and len(inputs) == 1:
        bad = "integers"
    spoil = {
        "integers": torch.Tensor.long,
        "shape": lambda tensor: tensor.flatten()[1:],
        "mixed dtypes": torch.Tensor.float,
    }
    with pytest.raises(ValueError, match=r"^\w+: expected .*, got "):
        op(*inputs[:-1], spoil[bad](inputs[-1]))


@pytest.mark.parametrize("autocast", [False, True])
def test_none_or_an_array_in_place_of_a_tensor_is_named(case, autocast):
    op, _, inputs = case.build(TINY, torch.device("cpu"))
    takes_arrays = case.op in ("dtw", "dtw_matrix", "dtw_alignment", "soft_dtw_divergence")
    wrong = [] if case.op in ("aggregate", "propagate") else [[None, *inputs[1:]]]
    for place in range(0 if takes_arrays else len(inputs)):
        wrong.append([t.numpy() if k == place else t for k, t in enumerate(inputs)])
    for given in wrong:
        complaint = pytest.raises(TypeError, match=r"^\w+: expected a tensor.*, got (None|ndarray)")
        with torch.autocast("cpu", enabled=autocast), complaint:
            op(*given)


def test_the_result_may_be_changed_in_place(case):
    op, _, inputs = case.build(TINY, torch.device("cpu"))
    doubled = results(lambda *tensors: op(*tensors).mul_(2), inputs)
    assert_match(doubled, [2 * tensor for tensor in results(op, inputs)])


def test_several_threads_and_a_forked_worker(case):
    op, _, inputs = case.build(WIDE, torch.device("cpu"), torch.float32)
    expected = op(*inputs)
    with ThreadPoolExecutor(4) as pool:
        assert all(torch.equal(got, expected) for got in pool.map(lambda _: op(*inputs), range(8)))
    loader = torch.utils.data.DataLoader(
        [0], num_workers=1, multiprocessing_context="fork", collate_fn=lambda _: op(*inputs)
    )
    assert torch.equal(next(iter(loader)), expected)


@needs_gpu
def test_cuda_graph_capture_on_a_side_stream(case):
    """Capture fails on any host synchronisation, and misses any launch on another stream."""
    op, _, inputs = case.build(ODD, torch.device("cuda"), torch.float32)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        op(*inputs)
    with torch.cuda.graph(graph, stream=stream):
        output = op(*inputs)
    for tensor in inputs:
        tensor.mul_(1.01)
    graph.replay()
    assert torch.equal(output, op(*inputs))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_device_other_than_the_current_one(case):
    op, reference, inputs = case.build(ODD, torch.device("cuda", 1))
    assert_match(results(op, inputs), results(reference, inputs))
    assert torch.cuda.current_device() == 0
