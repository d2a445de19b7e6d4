"""Joins a compiled op to its fake kernel, its gradients and its reference."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _are_functorch_transforms_active, _is_any_autocast_enabled
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from hoikernels.ops.library import kernel, kernels

Lengths = Tensor | Sequence[int] | None
Gradients = Sequence[Tensor | None]
# (which arguments want a gradient, the result's gradient, *arguments) -> the leading arguments'
Backward = Callable[..., Gradients]


def transforming() -> bool:
    """Whether `torch.func` or forward-mode AD is active.

    Custom ops give silently wrong derivatives under them, so the reference runs instead.
    """
    return _are_functorch_transforms_active() or forward_ad._current_level >= 0


def reference_gradients(
    reference: Callable[..., Tensor], wanted: Sequence[bool], grad: Tensor, *args: Any
) -> Gradients:
    """Gradients that can be differentiated again."""
    places = [place for place, want in enumerate(wanted) if want]

    def of_wanted(*tensors: Tensor) -> Tensor:
        given = dict(zip(places, tensors, strict=True))
        return reference(*(given.get(place, arg) for place, arg in enumerate(args)))

    pull_back = torch.func.vjp(of_wanted, *(args[place] for place in places))[1]
    found = dict(zip(places, pull_back(grad), strict=True))
    return [found.get(place) for place in range(len(args))]


def with_fake(name: str, fake_kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Returns an op that has no gradient of its own, such as a backward pass."""
    torch.library.register_fake(f"hoikernels::{name}", fake_kernel)
    return kernel(name)


def check_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        found = "None" if value is None else type(value).__name__
        raise TypeError(f"{name}: expected a tensor, got {found}")


def as_lengths(lengths: Lengths) -> Tensor | None:
    return lengths if lengths is None or isinstance(lengths, Tensor) else torch.as_tensor(lengths)


def widened_half(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


def contiguous_like(tensor: Tensor, wanted: bool = True) -> Tensor:
    """For fake kernels: a gradient that is not wanted has no elements."""
    return tensor.new_empty(tensor.shape if wanted else (0,))


def bind(
    name: str,
    reference: Callable[..., Tensor],
    fake_kernel: Callable[..., Any],
    backward: Backward,
    keep: Callable[..., tuple[Any, ...]] | None = None,
    needs_output: bool = False,
    saves_extras: bool = False,
    eager_forward: Callable[..., Sequence[Tensor]] | None = None,
) -> Callable[..., Tensor]:
    """Returns the op as public functions call it.

    Every callable takes the op's own arguments, of which the tensors come first. `keep` may swap
    those that the backward pass does not read for stand-ins of the same shape. With `needs_output`,
    `backward` gets the result last.
    With `saves_extras`, the op gives the result, and then tensors that `backward` should get last.
    `eager_forward(wanted, *args)` may replace the op, in that form, in eager calls that record
    gradients.
    """
    op, run = getattr(kernels, name).default, with_fake(name, fake_kernel)
    kinds = [(argument.name, str(argument.type)) for argument in op._schema.arguments]
    tensors = sum("Tensor" in kind for _, kind in kinds)
    first_saved = 0 if needs_output else 1

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Tensor:
        found = (output,) if isinstance(output, Tensor) else output
        ctx.options = inputs[tensors:]
        ctx.save_for_backward(*(keep(*inputs) if keep else inputs)[:tensors], *found[first_saved:])
        return found[0]

    def differentiate(ctx: Any, grad: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad
        args = saved[:tensors] + ctx.options
        if is_grad_enabled() or transforming():
            found = reference_gradients(reference, wanted, grad, *args)
        else:
            found = backward(wanted, grad, *args, *saved[tensors:])
        return tuple([found[place] if want else None for place, want in enumerate(wanted)])

    def forward(ctx: Any, *args: Any) -> Tensor:
        output = eager_forward(ctx.needs_input_grad, *args) if eager_forward else run(*args)
        return save(ctx, args, output)

    torch.library.register_autograd(op, differentiate, setup_context=save)
    methods = {"forward": staticmethod(forward), "backward": staticmethod(differentiate)}
    function: Any = type(name, (torch.autograd.Function,), methods)
    # Function.apply only adds support for the transforms that never get here.
    record = super(torch.autograd.Function, function).apply

    def call(*args: Any) -> Tensor:
        for (parameter, kind), value in zip(kinds[:tensors], args, strict=False):
            if value is not None or kind == "Tensor":
                check_tensor(parameter, value)
        if transforming():
            return reference(*args)
        if is_grad_enabled() and not is_compiling():
            for tensor in args[:tensors]:
                if getattr(tensor, "requires_grad", False):
                    return record(*args)
        return run(*args)[0] if saves_extras else run(*args)

    return call


def promoted(*tensors: Any) -> tuple[Any, ...]:
    """Under autocast, where dtypes mix by design, casts floating tensors to the widest dtype."""
    if not _is_any_autocast_enabled():
        return tensors
    floating = [isinstance(t, Tensor) and t.is_floating_point() for t in tensors]
    dtypes = [t.dtype for t, casts in zip(tensors, floating, strict=True) if casts]
    return tuple(
        [
            t.to(reduce(torch.promote_types, dtypes)) if casts else t
            for t, casts in zip(tensors, floating, strict=True)
        ]
    )
