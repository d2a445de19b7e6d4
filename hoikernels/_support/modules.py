"""Tells when a layer's weights may be used without calling it."""

from typing import Any

from torch import nn
from torch.nn.modules import module as every_module

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def is_plain(layer: Any, *kinds: type) -> bool:
    """Whether calling the layer does just what one of these classes does.

    A subclass, a parametrisation or a hook may do anything; `spectral_norm` and pruning are hooks.
    torch has no public way to ask about hooks, so a test holds this to each way of adding one.
    """
    if type(layer) not in kinds or "forward" in layer.__dict__:
        return False
    return not any(
        getattr(layer, name) or getattr(every_module, f"_global{name}") for name in _HOOKS
    )


def is_plain_linear(layer: nn.Module, bias: bool) -> bool:
    return is_plain(layer, nn.Linear) and (layer.bias is not None) == bias
