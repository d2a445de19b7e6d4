"""A linear layer on the CPU kernels' own matrix product.

torch's float32 product leaves AVX-512 unused on AMD processors, and there takes twice as long.
"""

from collections.abc import Collection

import torch
from torch import Tensor

from hoikernels.ops.library import kernels
from hoikernels.ops.op import Op
from hoikernels.ops.tensors import under_autocast
from hoikernels.ops.transforms import Tensors, transforming

_HAS_AVX512 = kernels.instruction_set() == "avx512"
# Fewer columns leave most lanes idle, and smaller products do not repay the call.
_FEWEST_COLUMNS, _LEAST_MULTIPLY_ADDS = 8, 2**22


class MatrixProduct(Op, name="matrix_product"):
    left: Tensor
    right: Tensor

    def fake(self) -> Tensor:
        return self.left.new_empty((self.left.shape[0], self.right.shape[1]))

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        found = {"left": MatrixProduct(grad, self.right.t()).run()} if "left" in wanted else {}
        if "right" in wanted:  # with its longer side in the lanes
            turned = self.right.shape[0] >= self.right.shape[1]
            factors = (grad.t(), self.left) if turned else (self.left.t(), grad)
            product = MatrixProduct(*factors).run()
            found["right"] = product.t() if turned else product
        return found

    def composed(self) -> Tensor:
        return self.left @ self.right


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, by the kernel where that is faster."""
    if not _suits_kernel(rows, weight):
        return torch.nn.functional.linear(rows, weight, bias)
    product = MatrixProduct(rows, weight.t()).run()
    return product if bias is None else product.add_(bias)


def _suits_kernel(rows: Tensor, weight: Tensor) -> bool:
    if not (_HAS_AVX512 and rows.is_cpu and rows.dtype == weight.dtype == torch.float32):
        return False
    if under_autocast(rows) or transforming() or torch.compiler.is_exporting():
        return False
    if rows.layout != torch.strided or rows.shape[1:] != weight.shape[1:]:
        return False
    # A compiled graph should serve any number of rows.
    large = torch.compiler.is_compiling() or rows.shape[0] * weight.numel() >= _LEAST_MULTIPLY_ADDS
    return large and len(weight) >= _FEWEST_COLUMNS
