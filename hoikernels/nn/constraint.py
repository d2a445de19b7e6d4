"""Keeps a parameter on SO(3) or SE(3) under any optimiser."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

import hoikernels as hk
from hoikernels._support.layouts import is_rigid, layout_shape


class _OnGroup(nn.Module):
    """value = base exp(tangent). The optimiser sees only the tangent, which starts at zero."""

    base: Tensor

    def __init__(self, value: Tensor, layout: str) -> None:
        super().__init__()
        self.layout, self.rigid = layout, is_rigid(layout)
        record = layout_shape(layout, self.rigid)
        if value.shape[-len(record) :] != record:
            raise ValueError(f"expected a parameter in layout '{layout}', got {list(value.shape)}")
        self.register_buffer("base", value.detach().clone())

    def forward(self, tangent: Tensor) -> Tensor:
        if self.rigid:
            return hk.se3_compose(self.base, hk.se3_exp(tangent, self.layout))
        return hk.so3_compose(self.base, hk.so3_exp(tangent, self.layout), layout=self.layout)

    def right_inverse(self, value: Tensor) -> Tensor:
        if self.rigid:
            self.base = hk.se3_nearest(value)
            return torch.zeros_like(hk.se3_log(value))
        self.base = hk.so3_nearest(value, layout=self.layout)
        return torch.zeros_like(hk.so3_log(value, layout=self.layout))


def keep_on_group(module: nn.Module, name: str, layout: str) -> nn.Module:
    """Makes a module's parameter stay a rotation or a pose, under any optimiser.

    The parameter becomes `base * exp(tangent)`, through `torch.nn.utils.parametrize`, and the
    optimiser sees only the tangent. The base is the rotation or pose that is nearest to the present
    value, or to any value assigned later. Weight decay pulls towards the base.

    Args:
        module: The module that has the parameter. It is changed in place.
        name: The parameter's name.
        layout: How it holds its rotations ("3x3", "q", "wxyz" or "6d") or poses ("4x4", "3x4" or
            "tq").

    Returns:
        The module.

    Examples:
        >>> from hoikernels.nn import keep_on_group
        >>> camera = torch.nn.Module()
        >>> camera.pose = torch.nn.Parameter(torch.eye(4))
        >>> [tangent.shape for tangent in keep_on_group(camera, "pose", "4x4").parameters()]
        [torch.Size([6])]
    """
    return parametrize.register_parametrization(
        module, name, _OnGroup(getattr(module, name), layout)
    )
