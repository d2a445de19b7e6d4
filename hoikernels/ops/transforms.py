"""Lets autograd and `torch.func` see through kernels, by rules for their derivatives."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

Tensors = dict[str, Tensor]
Arguments = dict[str, Any]  # tensors, and options of any kind

_LIBRARY = torch.library.Library("hoikernels", "IMPL")


def transforming() -> bool:
    """Whether `torch.func` or forward-mode AD is active. torch has no public way to ask."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def _primals(at: Arguments, names: Collection[str]) -> Tensors:
    """As views, which shed the wrapper of any transform that has ended: torch.func trips on it."""
    return {name: at[name].view_as(at[name]) for name in names}


def pull_back(
    function: Callable[[Arguments], Tensors], at: Arguments, grads: Tensors, wanted: Collection[str]
) -> Tensors:
    """The gradients of the `wanted` arguments, given those of some of the function's results."""

    def of_wanted(varied: Tensors) -> Tensors:
        return {name: result for name, result in function(at | varied).items() if name in grads}

    found, backward = torch.func.vjp(of_wanted, _primals(at, wanted))[:2]
    return backward({name: grads[name] for name in found})[0] if found else {}


def push_forward(
    function: Callable[[Arguments], Tensors], at: Arguments, tangents: Tensors
) -> Tensors:
    """The tangents of the function's results. It transposes the backward pass, because torch does
    not allow `torch.func.jvp` inside forward-mode AD."""
    primals = _primals(at, tangents)
    found, backward = torch.func.vjp(lambda varied: function(at | varied), primals)[:2]
    zeros = {name: torch.zeros_like(result) for name, result in found.items()}
    return torch.func.vjp(backward, zeros)[1]((tangents,))[0]


def added(first: Tensors, second: Tensors) -> Tensors:
    """The sums by name, where a missing tensor stands for zero."""
    return first | {name: first[name] + t if name in first else t for name, t in second.items()}


class Rule:
    """A function from named arguments to named tensors, which every transform can go through.

    Only `plain` is required: the other methods follow from it, and are there to be made faster.
    """

    outputs: Sequence[str]  # the differentiable results; one that is left out is zero
    extras: Sequence[str] = ()  # further results, which have no derivative

    def __call__(self, arguments: Arguments) -> Tensors:
        if transforming() or torch.is_grad_enabled():
            return self.named(_Apply.apply(self, ",".join(arguments), *arguments.values()))
        return self.named(self.in_order(self.value(arguments)))

    def named(self, results: Sequence[Tensor | None]) -> Tensors:
        pairs = zip((*self.outputs, *self.extras), results, strict=True)
        return {name: result for name, result in pairs if result is not None}

    def in_order(self, results: Tensors) -> tuple[Tensor | None, ...]:
        return tuple(results.get(name) for name in (*self.outputs, *self.extras))

    def plain(self, arguments: Arguments) -> Tensors:
        """The results, by differentiable calls alone."""
        raise NotImplementedError

    def value(self, arguments: Arguments) -> Tensors:
        """The results, by any means: no transform is looking."""
        return self.plain(arguments)

    def saved(self, arguments: Arguments, results: Tensors) -> Arguments:
        """What `vjp` gets as its arguments."""
        return arguments

    def vjp(self, arguments: Arguments, grads: Tensors, wanted: Collection[str]) -> Tensors:
        """The gradients of the `wanted` arguments, by differentiable calls."""
        return pull_back(self.plain, arguments, grads, wanted)

    def jvp(self, arguments: Arguments, tangents: Tensors) -> Tensors:
        """The results' tangents. They must come straight from one call of a rule: torch turns
        forward-mode AD off here, so an outer `jvp` would silently miss any other step."""
        # The count keeps these names apart from those of a derivative taken earlier.
        keys = {name: f"{name} {len(arguments)}" for name in tangents}
        names = list(arguments)

        def derivative(both: Arguments) -> Tensors:
            along = {name: both[key] for name, key in keys.items()}
            return self.tangents({name: both[name] for name in names}, along)

        renamed = {key: tangents[name] for name, key in keys.items()}
        return _Closure(self.outputs, derivative)(arguments | renamed)

    def tangents(self, arguments: Arguments, tangents: Tensors) -> Tensors:
        """The results' tangents, by any differentiable calls."""
        return push_forward(self.plain, arguments, tangents)

    def vmap(self, stacked: Arguments, batched: Collection[str], size: int) -> Tensors:
        """Results [size, ...] from tensors [size, ...], which are expanded unless `batched`."""
        shared = stacked | {name: t[0] for name, t in tensors_in(stacked).items()}
        varied = {name: stacked[name] for name in batched}
        return torch.vmap(lambda sample: self.plain(shared | sample))(varied)


def tensors_in(arguments: Arguments) -> Tensors:
    return {name: value for name, value in arguments.items() if isinstance(value, Tensor)}


class _Closure(Rule):
    """Any function of differentiable calls, as a rule."""

    def __init__(self, outputs: Sequence[str], function: Callable[[Arguments], Tensors]) -> None:
        self.outputs, self.function = outputs, function

    def plain(self, arguments: Arguments) -> Tensors:
        return self.function(arguments)


def _save(ctx: Any, rule: Rule, arguments: Arguments, results: Tensors) -> None:
    saved = rule.saved(arguments, results)
    tensors = tensors_in(saved)
    ctx.rule, ctx.names, ctx.tensor_names = rule, list(arguments), list(tensors)
    ctx.options = {name: value for name, value in saved.items() if name not in tensors}
    ctx.save_for_backward(*tensors.values())
    ctx.save_for_forward(*tensors.values(), *rule.in_order(results))
    ctx.mark_non_differentiable(*[results[name] for name in rule.extras])
    ctx.set_materialize_grads(False)


def _restored(ctx: Any) -> Arguments:
    return ctx.options | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=False))


class _Derivatives(torch.autograd.Function):
    """Of a function that takes two things which are no tensors, and then a rule's arguments."""

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        needed = zip(ctx.names, ctx.needs_input_grad[2:], strict=True)
        wanted, given = [name for name, need in needed if need], ctx.rule.named(grads)
        found = ctx.rule.vjp(_restored(ctx), given, wanted) if given else {}
        return None, None, *[found.get(name) if name in wanted else None for name in ctx.names]

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        given = tensors_in(dict(zip(ctx.names, tangents[2:], strict=True)))
        found = ctx.rule.jvp(_restored(ctx), given)
        # Unlike a gradient, a tangent that is zero cannot be left out.
        for name, result in ctx.rule.named(ctx.saved_tensors[len(ctx.tensor_names) :]).items():
            if name in ctx.rule.outputs and name not in found:
                found[name] = torch.zeros_like(result)
        return ctx.rule.in_order(found)


class _Apply(_Derivatives):
    """Takes a rule, the names of its arguments joined by commas, and then their values."""

    @staticmethod
    def forward(rule: Rule, names: str, *values: Any) -> tuple[Tensor | None, ...]:
        found = rule.value(dict(zip(names.split(","), values, strict=True)))
        # autograd refuses a result that is also an argument.
        given = {id(value) for value in values}
        return rule.in_order({n: t.clone() if id(t) in given else t for n, t in found.items()})

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        rule, names, *values = inputs
        _save(ctx, rule, dict(zip(names.split(","), values, strict=True)), rule.named(output))

    @staticmethod
    def vmap(info: Any, in_dims: Any, rule: Rule, names: str, *values: Any) -> Any:
        stacked, batched = {}, []
        for name, value, dim in zip(names.split(","), values, in_dims[2:], strict=True):
            if isinstance(dim, int):
                value = value.movedim(dim, 0)
                batched.append(name)
            elif isinstance(value, Tensor):
                value = value.expand(info.batch_size, *value.shape)
            stacked[name] = value
        return rule.in_order(rule.vmap(stacked, batched, info.batch_size)), 0


def _needs_derivative(value: Any) -> bool:
    if not isinstance(value, Tensor) or not value.is_floating_point():
        return False
    if value.requires_grad and torch.is_grad_enabled():
        return True
    # Level 0 is the only one. Compiled code enters it unknown to Python, so it is asked by number.
    return forward_ad.unpack_dual(value, level=0).tangent is not None


def register(op: str, names: Sequence[str], rule: Rule) -> None:
    """Has torch's dispatcher differentiate and batch the compiled `op` by `rule`.

    So compiled and exported programs follow it too. `torch.library.register_autograd` would serve
    `backward` alone: it fails under `torch.func.grad`, and silently drops tangents.
    """
    redispatch = getattr(torch.ops.hoikernels, op).default.redispatch

    def below_autograd(keyset: Any, *values: Any) -> Any:
        return redispatch(keyset.remove(keyset.highestPriorityTypeId()), *values)

    def forward(ctx: Any, keyset: Any, _: None, *values: Any) -> tuple[Tensor, ...]:
        outputs = below_autograd(keyset, *values)
        outputs = outputs if rule.extras else (outputs,)
        _save(ctx, rule, dict(zip(names, values, strict=True)), rule.named(outputs))
        return outputs

    function: Any = type(op, (_Derivatives,), {"forward": staticmethod(forward)})

    def under_autograd(keyset: Any, *values: Any) -> Any:
        if not any(map(_needs_derivative, values)):
            return below_autograd(keyset, *values)
        outputs = function.apply(keyset, None, *values)
        return outputs if rule.extras else outputs[0]

    def under_transforms(*values: Any) -> Any:
        outputs = _Apply.apply(rule, ",".join(names), *values)
        return outputs if rule.extras else outputs[0]

    _LIBRARY.impl(op, under_autograd, "Autograd", with_keyset=True)
    _LIBRARY.impl(op, under_transforms, "FuncTorchDynamicLayerFrontMode")
