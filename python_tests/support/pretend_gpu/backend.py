"""Registers the device with torch, and routes every op through its rules."""

import traceback
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import torch
from torch.utils import _foreach_utils, backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_map_only

from pretend_gpu import gru
from pretend_gpu.rules import Call

DEVICE_TYPE = "pretend"
_aten = torch.ops.aten
_STAND_INS = {
    _aten._thnn_fused_gru_cell.default: gru.forward,
    _aten._thnn_fused_gru_cell_backward.default: gru.backward,
}


@dataclass
class Findings:
    """Each entry names a cause, and the line of the package that led to it."""

    waits: list = field(default_factory=list)
    tf32: list = field(default_factory=list)
    unordered: list = field(default_factory=list)

    def clear(self):
        self.__init__()


_watchers = []


@contextmanager
def watching():
    _watchers.append(Findings())
    try:
        yield _watchers[-1]
    finally:
        _watchers.pop()


def _note(kind, cause):
    for findings in _watchers:
        ours = [f for f in traceback.extract_stack() if "hoikernels" in Path(f.filename).parts]
        place = f" at {Path(ours[-1].filename).name}:{ours[-1].lineno}" if ours else ""
        getattr(findings, kind).append(cause + place)


class DeviceTensor(torch.Tensor):
    """Says that it is on the device, and keeps its values in `backing`, on the CPU."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, backing):
        layout = {"strides": backing.stride(), "storage_offset": backing.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, backing.shape, dtype=backing.dtype, device=f"{DEVICE_TYPE}:0", **layout
        )
        tensor.backing = backing
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})

    def __setitem__(self, index, value):
        """As for CUDA, a number becomes a tensor on the host."""
        is_number = isinstance(value, int | float)
        super().__setitem__(index, torch.tensor(value, dtype=self.dtype) if is_number else value)

    def __repr__(self):
        return f"DeviceTensor({self.backing!r})"

    def tolist(self):
        return self.cpu().tolist()


def _is_there(value):
    return isinstance(value, DeviceTensor)


def _pinned(tensor):
    copy = tensor.clone()
    copy.untyped_storage().pretends_to_be_pinned = True
    return copy


def _is_pinned(tensor):
    return not _is_there(tensor) and hasattr(tensor.untyped_storage(), "pretends_to_be_pinned")


def _run(op, args, kwargs):
    call, target = Call(op, args, kwargs, _is_there), kwargs.get("device")
    has_input_there = len(call.on_host) < len(call.tensors)
    ends_there = has_input_there if target is None else target.type == DEVICE_TYPE
    if not (has_input_there or ends_there):
        return op(*args, **kwargs)
    if call.name == "copy_":
        ends_there = _is_there(args[0])
    _apply_rules(call, ends_there)

    on_cpu = {**kwargs, "device": torch.device("cpu")} if target else kwargs
    inner_args, on_cpu = tree_map_only(DeviceTensor, lambda t: t.backing, (args, on_cpu))
    result = _STAND_INS.get(op, op)(*inner_args, **on_cpu)
    if not ends_there:
        return result
    result = tree_map_only(torch.Tensor, DeviceTensor, result)
    if op._schema.is_mutable and result is not None:
        return return_and_correct_aliasing(op, args, kwargs, result)
    return result


def _apply_rules(call, ends_there):
    if refusal := call.refusal():
        raise RuntimeError(f"{call.op}: {refusal}")
    if cause := call.wait(ends_there):
        _note("waits", cause)
    if call.rounds_to_tf32():
        _note("tf32", call.name)
    if call.varies_between_runs():
        _note("unordered", call.name)


class _Router(TorchDispatchMode):
    """Sees the ops that make a tensor on the device from none that is there."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})


@cache
def install():
    """Returns the device."""
    backend_registration._setup_privateuseone_for_python_backend(DEVICE_TYPE)
    getattr(torch, DEVICE_TYPE).get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
    torch.Tensor.pin_memory, torch.Tensor.is_pinned = _pinned, _is_pinned
    _foreach_utils._foreach_supported_types.append(DeviceTensor)
    torch._C._set_only_lift_cpu_tensors(True)  # so that the copy in torch.tensor(...) shows
    # Assigning to a parameter's `.data` would leave its old `backing`.
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    torch.autograd.set_multithreading_enabled(False)
    _Router().__enter__()
    return torch.device(DEVICE_TYPE, 0)
