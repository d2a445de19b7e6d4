"""The Lie ops that work position by position, which all follow one pattern, for both groups."""

import math
from collections.abc import Callable, Collection
from numbers import Real
from typing import Any, ClassVar

import torch
from torch import Tensor
from typing_extensions import Self

from hoikernels import reference
from hoikernels._support.layouts import layout_name, layout_shape, record_dims
from hoikernels.ops.library import fake_of
from hoikernels.ops.op import Op
from hoikernels.ops.tensors import gradients_like, number_tensor, wanted_bits
from hoikernels.ops.transforms import Tensors

# name: (the kind of each tensor, the options, the kind of the result), as in csrc/ops/lie/ops.cpp.
# An SO(3) op that takes rotations has their `layout` as its first option.
_SIGNATURES: dict[str, tuple[dict[str, str], dict[str, type], str]] = {
    "exp": ({"tangent": "vector"}, {"to": str}, "pose"),
    "log": ({"pose": "pose"}, {}, "tangent"),
    "inverse": ({"a": "pose"}, {}, "pose"),
    "compose": ({"a": "pose", "b": "pose"}, {}, "pose"),
    "relative": ({"a": "pose", "b": "pose"}, {}, "pose"),
    "distance": ({"a": "pose", "b": "pose"}, {"squared": bool}, "scalar"),
    "interpolate": ({"a": "pose", "b": "pose", "t": "scalar"}, {}, "pose"),
    "act": ({"pose": "pose", "points": "vector"}, {}, "point"),
    "convert": ({"pose": "pose"}, {"to": str}, "pose"),
    "nearest": ({"pose": "pose"}, {}, "pose"),
    "adjoint": ({"pose": "pose"}, {}, "square"),
    "jacobian": ({"tangent": "vector"}, {"side": str}, "square"),
    "unroll": ({"pose": "pose", "rolled": "vector"}, {}, "point"),
    "from_euler": ({"angles": "vector"}, {"to": str, "axes": str, "degrees": bool}, "pose"),
    "to_euler": ({"pose": "pose"}, {"axes": str, "degrees": bool}, "point"),
}
_ROTATIONS_ONLY = ("unroll", "from_euler", "to_euler")
_OWN_NAMES = {"so3": {"tangent": "rotvec", "pose": "rotation"}, "se3": {"tangent": "twist"}}


class RecordOp(Op):
    """An op on tensors that broadcast, each with one record, such as a pose, at each position."""

    kinds: ClassVar[dict[str, str]]  # of each tensor's records: "pose", "vector" or "scalar"

    def is_rigid(self) -> bool:
        return self.name.startswith("se3")

    def batch_dims(self, name: str) -> int:
        tensor, kind = getattr(self, name), self.kinds[name]
        pose_dims = record_dims(tensor, self.is_rigid())
        return tensor.dim() - {"pose": pose_dims, "vector": 1, "scalar": 0}[kind]

    def batch(self) -> torch.Size:
        shapes = [getattr(self, name).shape[: self.batch_dims(name)] for name in self.kinds]
        return torch.broadcast_shapes(*shapes)

    def mask(self, wanted: Collection[str]) -> int:
        return wanted_bits(self.kinds, wanted)

    def fake_gradients(self, mask: int) -> tuple[Tensor, ...]:
        tensors = [getattr(self, name) for name in self.kinds]
        return gradients_like(tensors, mask, tensors[0])

    def all_tangents(self, tangents: Tensors) -> list[Tensor]:
        def of(name: str) -> Tensor:
            primal = getattr(self, name)
            if name in tangents:
                return tangents[name].to(primal.dtype)
            return primal.new_zeros(primal.shape[self.batch_dims(name) :]).expand(primal.shape)

        return [of(name) for name in self.kinds]

    def by_name(self, gradients: Any) -> Tensors:
        return dict(zip(self.kinds, gradients if len(self.kinds) > 1 else [gradients], strict=True))

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        """The samples become the first dimension of the batch."""
        dims = {name: self.batch_dims(name) for name in self.kinds}
        if min(dims.values()) < 1:
            return None  # a sample is no record, which the op will say
        if len(set(dims.values())) == 1:
            return self
        spaced = {n: (slice(None), *[None] * (max(dims.values()) - dims[n])) for n in dims}
        return self.replace(**{name: getattr(self, name)[spaced[name]] for name in dims})


class LieMap(RecordOp):
    result: ClassVar[str]
    _derivatives: ClassVar[dict[str, Callable[..., Any]]]  # kernels: "backward", "jvp" and "hvp"

    def record(self) -> tuple[int, ...]:
        """The shape of the result at one position."""
        size, first = 6 if self.is_rigid() else 3, self.names[0]
        if self.result != "pose":
            return {"tangent": (size,), "square": (size, size), "point": (3,), "scalar": ()}[
                self.result
            ]
        if "to" in self.names:
            return layout_shape(self.arguments()["to"], self.is_rigid())
        return getattr(self, first).shape[self.batch_dims(first) :]

    def fake(self) -> Tensor:
        return self.values()[0].new_empty((*self.batch(), *self.record()))

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        return self.by_name(self._derivatives["backward"](grad, *self.values(), self.mask(wanted)))

    def fused_jvp(self, tangents: Tensors) -> Tensor:
        return self._derivatives["jvp"](*self.values(), *self.all_tangents(tangents))

    def fused_hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        along = self.all_tangents(tangents)
        return self.by_name(
            self._derivatives["hvp"](grad, *self.values(), *along, self.mask(wanted))
        )

    def jvp(self, tangents: Tensors) -> Tensor:
        """A backward pass for each value of the result's record, as kernels differentiate that."""
        batch, record, first = self.batch(), self.record(), self.values()[0]
        records = {n: tangent.shape[self.batch_dims(n) :] for n, tangent in tangents.items()}
        spread = self.replace(**{n: getattr(self, n).expand(batch + records[n]) for n in tangents})

        def along(unit: Tensor) -> Tensor:
            slopes = spread.gradients(unit.view(record).expand(batch + record), tangents)
            terms = [
                (slopes[n] * tangents[n]).reshape(*batch, math.prod(records[n])) for n in tangents
            ]
            return torch.cat(terms, -1).sum(-1)

        units = torch.eye(math.prod(record), dtype=first.dtype, device=first.device)
        return torch.vmap(along, out_dims=-1)(units).reshape(batch + record).to(first.dtype)

    def composed(self) -> Tensor:
        plain = getattr(reference, self.name)
        options = {name: getattr(self, name) for name in self.names if name not in self.kinds}
        if "to" in options and "pose" not in self.kinds.values():
            options["layout"] = options.pop("to")
        if side := options.get("side"):
            options = {"side": side.removesuffix(" inverse"), "inverse": side.endswith(" inverse")}
        return plain(*self.values()[: len(self.kinds)], **options)


def _define(
    group: str, name: str, tensors: dict[str, str], options: dict[str, type], result: str
) -> type[LieMap]:
    own = _OWN_NAMES[group] | ({"pose": "matrix"} if (group, name) == ("so3", "nearest") else {})
    kinds = {own.get(key, key): kind for key, kind in tensors.items()}
    layout = {"layout": str} if group == "so3" and "pose" in kinds.values() else {}
    fields = dict.fromkeys(kinds, Tensor) | layout | options
    members = {"__annotations__": fields, "kinds": kinds, "result": result}
    op: Any = type(f"{group}_{name}", (LieMap,), members, name=f"{group}_{name}")

    def fake_tangent(*values_then_tangents: Any) -> Tensor:
        return op(*values_then_tangents[: len(op.names)]).fake()

    def fake_gradients(grad: Tensor, *arguments: Any) -> Any:
        *values_then_tangents, mask = arguments
        gradients = op(*values_then_tangents[: len(op.names)]).fake_gradients(mask)
        return gradients if len(gradients) > 1 else gradients[0]

    fakes: dict[str, Any] = {"backward": fake_gradients, "jvp": fake_tangent, "hvp": fake_gradients}
    op._derivatives = {key: fake_of(f"{op.name}_{key}")(fake) for key, fake in fakes.items()}
    return op


_MAPS: dict[str, Any] = {
    f"{group}_{name}": _define(group, name, *signature)
    for name, signature in _SIGNATURES.items()
    for group in ("so3", "se3")
    if group == "so3" or name not in _ROTATIONS_ONLY
}


def run_map(name: str, *arguments: Any) -> Tensor:
    """The op of this name, such as "se3_exp"."""
    return _MAPS[name](*arguments).run()


def run_in_group(rigid: bool, name: str, poses: Tensor, *others: Any) -> Tensor:
    """The op, such as "log", in either group and in the layout of `poses`. Rotations come first,
    then any other tensors, then any options."""
    if rigid:
        return run_map(f"se3_{name}", poses, *others)
    count = len(_MAPS[f"so3_{name}"].kinds) - 1
    return run_map(
        f"so3_{name}", poses, *others[:count], layout_name(poses, False), *others[count:]
    )


def as_scalars(value: Any, poses: Tensor) -> Tensor:
    is_number = isinstance(value, int | float | Real)
    if not is_number or not isinstance(poses, Tensor):
        return value  # a tensor; or else the op says what is wrong
    return number_tensor(value, torch.promote_types(poses.dtype, torch.float32), poses.device)
