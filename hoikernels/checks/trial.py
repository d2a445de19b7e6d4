"""A trial compares one case with its reference, at one size, dtype and memory layout."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from hoikernels.checks.case import EMPTY, ODD, TINY, WIDE, Case, Function, Size
from hoikernels.checks.layouts import contiguous, misaligned, sliced, strided

Layout = Callable[[Tensor], Tensor]

# A width at which kernels load whole vectors, unless the memory layout forbids it.
ALIGNED = (3, 48)
_SECOND_ORDER = {torch.float64: 1e-9, torch.float32: 2e-5}  # tolerances


def upstream(output: Tensor) -> Tensor:
    """A fixed gradient that every dtype holds exactly."""
    steps = torch.arange(output.numel(), device=output.device) * 7 % 17 - 8
    return (steps / 8).to(output.dtype).view(output.shape)


def results(
    function: Function, inputs: Sequence[Tensor], layout: Layout = contiguous
) -> list[Tensor]:
    """The output, then the gradient of each input. `layout` applies to the output's gradient."""
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    output = function(*inputs)
    return [output.detach(), *torch.autograd.grad(output, inputs, layout(upstream(output)))]


def second_order(function: Function, inputs: Sequence[Tensor]) -> list[Tensor]:
    """How each of the `results` changes along a fixed direction."""
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    output = function(*inputs)
    grad = upstream(output).requires_grad_()
    slopes = torch.autograd.grad(output, inputs, grad, create_graph=True)
    along = torch.stack([(slope * upstream(slope).flip(-1)).sum() for slope in slopes]).sum()
    return [*torch.autograd.grad(along, [grad, *inputs], materialize_grads=True)]


def assert_match(
    actual: Iterable[Tensor], expected: Iterable[Tensor], tolerance: float = 1e-12
) -> None:
    """Compares two lists of `results`, measuring errors against each tensor's largest value."""
    for place, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        name = f"the gradient of input {place}" if place else "the output"
        if got.shape != wanted.shape:
            raise AssertionError(f"{name} has shape {list(got.shape)}, not {list(wanted.shape)}")
        if not wanted.numel():
            continue
        error = float((got.to(wanted.dtype) - wanted).where(got != wanted, 0).abs().max())
        allowed = tolerance * float(wanted.nan_to_num(0, 0, 0).abs().max())
        if not error <= allowed:
            raise AssertionError(f"{name} is off by {error:.2g}, where {allowed:.2g} is allowed")


@dataclass(frozen=True)
class Trial:
    """One comparison. Its inputs are the same in every run, as it seeds torch's generators."""

    case: Case
    size: Size
    dtype: torch.dtype
    layout: Layout = contiguous
    second_order: bool = False

    @property
    def name(self) -> str:
        dtype, size = str(self.dtype).removeprefix("torch."), "x".join(map(str, self.size))
        kind = "second_order" if self.second_order else self.layout.__name__
        return f"{self.case.name}/{dtype}/{size}/{kind}"

    def launch(self, device: torch.device) -> None:
        """Runs the kernels alone, for tools that watch them."""
        op, _, inputs = self._build(device)
        self._results(op, inputs)

    def verify(self, device: torch.device) -> None:
        """Raises `AssertionError` unless the kernels give what the reference gives in float64."""
        op, reference, inputs = self._build(device)
        actual = self._results(op, inputs)
        wide = torch.promote_types(self.dtype, torch.float32)
        for place, tensor in enumerate(actual):
            dtype = wide if self.case.widens and place == 0 else self.dtype
            if tensor.is_floating_point() and tensor.dtype != dtype:
                raise AssertionError(f"a result has dtype {tensor.dtype}")
        expected = self._results(reference, [tensor.double() for tensor in inputs])
        tolerance = self.case.tolerance(self.dtype)
        assert_match(
            actual, expected, _SECOND_ORDER[self.dtype] if self.second_order else tolerance
        )

    def _build(self, device: torch.device) -> tuple[Function, Function, list[Tensor]]:
        torch.manual_seed(0)
        op, reference, inputs = self.case.build(self.size, device, self.dtype)
        return op, reference, [self.layout(tensor) for tensor in inputs]

    def _results(self, function: Function, inputs: Sequence[Tensor]) -> list[Tensor]:
        if self.second_order:
            return second_order(function, inputs)
        if self.case.gradients:
            return results(function, inputs, self.layout)
        return [function(*inputs)]


def trials_of(case: Case) -> Iterator[Trial]:
    for dtype in case.dtypes:
        usual = (EMPTY, TINY, ODD, WIDE) if dtype == torch.float64 else (ODD, WIDE)
        yield from (Trial(case, size, dtype) for size in case.sizes or usual)
    if not case.sizes:
        for dtype, layout in product((torch.float32, torch.float16), (strided, sliced, misaligned)):
            if dtype in case.dtypes:
                yield Trial(case, ALIGNED, dtype, layout)
        for dtype in _SECOND_ORDER:
            if dtype in case.dtypes and case.gradients:
                yield Trial(case, (3, 6), dtype, second_order=True)
