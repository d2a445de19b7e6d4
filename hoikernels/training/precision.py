"""Tasks compute in float32, and train reproducibly, whatever the calling program has set."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

backends: Any = torch.backends  # most of whose settings have no declared type

# Each may round float32 operands to TF32 or bfloat16, and cuDNN does unless told otherwise.
_PRODUCTS = (
    backends.cuda.matmul,
    backends.cudnn.conv,
    backends.mkldnn.matmul,
    backends.mkldnn.conv,
)


@contextmanager
def _setting(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def in_float32() -> Iterator[None]:
    """Turns off autocast and TF32, and makes float32 the default dtype."""
    with ExitStack() as stack:
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        # Autocast around a whole training would go on using its copies of the first weights.
        for device_type in "cpu", "cuda":
            stack.enter_context(torch.autocast(device_type, enabled=False))
        for product in _PRODUCTS:
            if product.fp32_precision not in ("none", "ieee"):
                stack.enter_context(_setting(product, "fp32_precision", "ieee"))
        yield


@contextmanager
def reproducible(device: torch.device) -> Iterator[None]:
    """On a GPU, keeps torch from sums in any order, and cuDNN from choosing kernels by timing."""
    with ExitStack() as stack:
        if device.type != "cpu":
            stack.enter_context(_setting(backends.cudnn, "benchmark", False))
            if not torch.are_deterministic_algorithms_enabled():
                stack.callback(torch.set_deterministic_debug_mode, "default")
                torch.set_deterministic_debug_mode("warn")
                # That mode would also write every new tensor once more.
                filling = torch.utils.deterministic, "fill_uninitialized_memory"
                stack.enter_context(_setting(*filling, False))
        yield
