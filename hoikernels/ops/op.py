"""Describes a compiled op to torch: its fake kernel, its derivatives and its batching."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor
from typing_extensions import Self

from hoikernels._support.arguments import check_tensor
from hoikernels.ops.library import kernel
from hoikernels.ops.transforms import (
    Arguments,
    Rule,
    Tensors,
    added,
    pull_back,
    push_forward,
    register,
    tensors_in,
    transforming,
)


class Op:
    """One call of a compiled op, such as `Propagate(weights, senders, ...).run()`.

    A subclass lists the arguments of the op's schema as fields, and gives its name as
    `class Propagate(Op, name="propagate")`. It must define `fake`, `backward` and `composed`.
    `jvp`, `hvp` and `merged` have defaults that are right but slow.
    """

    name: ClassVar[str]
    names: ClassVar[tuple[str, ...]]  # of the arguments
    # What `backward` gets as `saved`: "result", and names for the kernel's further outputs.
    saves: ClassVar[tuple[str, ...]] = ()
    extras: ClassVar[tuple[str, ...]]
    _optional: ClassVar[dict[str, bool]]  # of each tensor argument: whether it may be None
    _kernel: ClassVar[Callable[..., Any]]

    if TYPE_CHECKING:

        def __init__(self, *values: Any) -> None: ...

    def __init_subclass__(cls, name: str | None = None) -> None:
        record: Any = dataclass(eq=False, repr=False)(cls)
        kinds = {field.name: field.type for field in fields(record)}
        cls.names, cls.extras = tuple(kinds), tuple(key for key in cls.saves if key != "result")
        tensors = (Tensor, Tensor | None)
        cls._optional = {key: kind is not Tensor for key, kind in kinds.items() if kind in tensors}
        if name:
            cls.name, cls._kernel = name, staticmethod(kernel(name))
            torch.library.register_fake(f"hoikernels::{name}", lambda *values: cls(*values).fake())
            register(name, cls.names, Forward(cls))

    def fake(self) -> Any:
        """Empty tensors shaped like the kernel's outputs."""
        raise NotImplementedError

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        """The gradients of the `wanted` arguments, by any kernels. Others are ignored."""
        raise NotImplementedError

    def composed(self) -> Tensor:
        """The result from differentiable parts: other ops where they serve, else the reference."""
        raise NotImplementedError

    def unread(self) -> Collection[str]:
        """The arguments whose values no derivative reads, so that their memory can be freed."""
        return ()

    def jvp(self, tangents: Tensors) -> Tensor:
        """The result's tangent, given those of some arguments, by differentiable calls."""
        return push_forward(self._composed_at, self.arguments(), tangents)["result"]

    def hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        """How the `wanted` gradients change along the tangents, while `grad` stays, by
        differentiable calls. One that is left out does not change."""

        def gradients(at: Arguments) -> Tensors:
            return pull_back(self._composed_at, at, {"result": grad}, tangents)

        return pull_back(gradients, self.arguments(), tangents, wanted)

    def fused_jvp(self, tangents: Tensors) -> Tensor:
        """`jvp` where it is not differentiated again, so that any kernel will do."""
        return self.jvp(tangents)

    def fused_hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        """`hvp` where it is not differentiated again."""
        return self.hvp(grad, tangents, wanted)

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        """For `vmap`: this call's tensors are stacks [size, ...] of samples. Gives one call that
        does the work of all, or None to have them run in turn.

        `varying` names the arguments that differ between samples, or whose derivatives do. Those,
        and the outputs, must be mere reshapes of their stacks.
        """
        return None

    def run(self) -> Tensor:
        """The result, which is differentiable in every way that torch has."""
        for name, optional in self._optional.items():
            if not optional or getattr(self, name) is not None:
                check_tensor(name, getattr(self, name))
        outputs = self._kernel(*self.values())
        return outputs[0] if self.extras else outputs

    def gradients(self, grad: Tensor, wanted: Collection[str]) -> Tensors:
        """`backward` as a differentiable call. If it needs the op's outputs, the op runs first."""
        if not wanted:
            return {}
        arguments, forward = self.arguments(), Forward(type(self))
        if self.saves:
            arguments = forward.saved(arguments, forward(arguments))
        return Backward(type(self), wanted)(arguments | {"grad": grad})

    def tangent(self, tangents: Tensors) -> Tensor:
        """`fused_jvp` as a differentiable call."""
        return Tangent(type(self))(self.arguments() | _primed(tangents))["result"]

    def values(self) -> list[Any]:
        return [getattr(self, name) for name in self.names]

    def arguments(self) -> Arguments:
        return {name: getattr(self, name) for name in self.names}

    def replace(self, **changes: Any) -> Self:
        return self.of(self.arguments() | changes)

    @classmethod
    def of(cls, arguments: Arguments) -> Self:
        """The call with these arguments, among which there may be others."""
        return cls(*[arguments[name] for name in cls.names])

    @classmethod
    def _composed_at(cls, arguments: Arguments) -> Tensors:
        return {"result": cls.of(arguments).composed()}


class OpRule(Rule):
    """An op or a derivative of it. Beside the op's own arguments it may take "grad", saved outputs,
    and the tangent of an argument x as "x'"; each is batched like the tensor that it belongs to."""

    def __init__(self, op: type[Op], outputs: Collection[str] = ("result",)) -> None:
        self.op, self.outputs = op, list(outputs)

    def vmap(self, stacked: Arguments, batched: Collection[str], size: int) -> Tensors:
        others = [name for name in stacked if name not in self.op.names]
        call = self.op.of(stacked)
        merged = call.merged(size, {*batched, *map(_owner, others), *self.outputs})
        if merged is None:
            tensors = tensors_in(stacked)
            each = [self(stacked | {n: t[k] for n, t in tensors.items()}) for k in range(size)]
            return {name: torch.stack([found[name] for found in each]) for name in each[0]}
        if merged is call:  # the op takes the samples for a dimension of its batch
            return self(stacked)
        shapes = _shapes(merged, 0) if others else {}
        reshaped = {name: stacked[name].reshape(shapes[_owner(name)]) for name in others}
        found, shapes = self(merged.arguments() | reshaped), _shapes(call, 1)
        return {name: tensor.reshape(size, *shapes[name]) for name, tensor in found.items()}


def _owner(name: str) -> str:
    return "result" if name == "grad" else name.removesuffix("'")


def _shapes(call: Op, first_dim: int) -> dict[str, torch.Size]:
    """Of the arguments and outputs, once the arguments' dimensions before `first_dim` are gone."""
    hollow = {
        name: tensor.new_empty(tensor.shape[first_dim:], device="meta")
        for name, tensor in tensors_in(call.arguments()).items()
    }
    outputs = Forward(type(call)).of_kernel(call.replace(**hollow).fake())
    return {name: tensor.shape for name, tensor in (hollow | outputs).items()}


def _shape_only(tensor: Tensor) -> Tensor:
    return tensor.new_zeros(()).expand(tensor.shape)


def _primed(tangents: Tensors) -> Tensors:
    return {f"{name}'": tangent for name, tangent in tangents.items()}


def _unprimed(arguments: Arguments) -> Tensors:
    return {name[:-1]: value for name, value in arguments.items() if name.endswith("'")}


class Forward(OpRule):
    """The op itself."""

    def __init__(self, op: type[Op]) -> None:
        super().__init__(op)
        self.extras = op.extras

    def of_kernel(self, outputs: Any) -> Tensors:
        return self.named(outputs if self.extras else [outputs])

    def value(self, arguments: Arguments) -> Tensors:
        return self.of_kernel(self.op._kernel(*arguments.values()))

    def saved(self, arguments: Arguments, results: Tensors) -> Arguments:
        unread = [name for name in self.op.of(arguments).unread() if arguments[name] is not None]
        stand_ins = {name: _shape_only(arguments[name]) for name in unread}
        return arguments | stand_ins | {name: results[name] for name in self.op.saves}

    def vjp(self, arguments: Arguments, grads: Tensors, wanted: Collection[str]) -> Tensors:
        return Backward(self.op, wanted)(arguments | {"grad": grads["result"]})

    def jvp(self, arguments: Arguments, tangents: Tensors) -> Tensors:
        return {"result": self.op.of(arguments).tangent(tangents)}


class Backward(OpRule):
    """The gradients of some of the op's arguments. They are linear in "grad", with the op's tangent
    as their transpose, and their derivative by the arguments is symmetric."""

    def value(self, arguments: Arguments) -> Tensors:
        saved = {name: arguments[name] for name in self.op.saves}
        found = self.op.of(arguments).backward(arguments["grad"], self.outputs, saved)
        if transforming():  # here that is forward-mode AD, which takes no views as results
            return {name: found[name].clone() for name in self.outputs if name in found}
        return found

    def vjp(self, arguments: Arguments, grads: Tensors, wanted: Collection[str]) -> Tensors:
        call = self.op.of(arguments)
        found = _curvature(call, arguments["grad"], grads, wanted)
        return found | {"grad": call.tangent(grads)} if "grad" in wanted else found

    def tangents(self, arguments: Arguments, tangents: Tensors) -> Tensors:
        found = _curvature(self.op.of(arguments), arguments["grad"], tangents, self.outputs)
        if "grad" in tangents:
            found = added(found, self(arguments | {"grad": tangents["grad"]}))
        return found


class Tangent(OpRule):
    """The tangent of the op's result."""

    def value(self, arguments: Arguments) -> Tensors:
        return {"result": self.op.of(arguments).fused_jvp(_unprimed(arguments))}

    def plain(self, arguments: Arguments) -> Tensors:
        return {"result": self.op.of(arguments).jvp(_unprimed(arguments))}

    def vjp(self, arguments: Arguments, grads: Tensors, wanted: Collection[str]) -> Tensors:
        call, tangents, grad = self.op.of(arguments), _unprimed(arguments), grads["result"]
        linear = call.gradients(grad, [name for name in tangents if f"{name}'" in wanted])
        return _curvature(call, grad, tangents, wanted) | _primed(linear)

    def tangents(self, arguments: Arguments, tangents: Tensors) -> Tensors:
        """Only `torch.func.jvp` nests, so it is running, and may be used. That needs one more
        derivative of `plain`, where the transposed backward pass would need two."""
        primals = {name: arguments[name].contiguous() for name in tangents}
        return torch.func.jvp(lambda at: self.plain(arguments | at), (primals,), (tangents,))[1]


class Curvature(OpRule):
    """The op's Hessian-vector product."""

    def value(self, arguments: Arguments) -> Tensors:
        call, tangents = self.op.of(arguments), _unprimed(arguments)
        return call.fused_hvp(arguments["grad"], tangents, self.outputs)

    def plain(self, arguments: Arguments) -> Tensors:
        found = self.op.of(arguments).hvp(arguments["grad"], _unprimed(arguments), self.outputs)
        return {name: found[name] for name in self.outputs if name in found}


def _curvature(call: Op, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
    """Of the call's own arguments alone: saved outputs are taken as functions of those."""
    along = {name: tangent for name, tangent in tangents.items() if name in call.names}
    rule = Curvature(type(call), [name for name in wanted if name in call.names])
    return (
        rule(call.arguments() | {"grad": grad} | _primed(along)) if along and rule.outputs else {}
    )
