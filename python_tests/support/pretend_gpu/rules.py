"""What CUDA would refuse, and what it would do that a CPU does not: wait, round or reorder."""

import torch

_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_COPIES = {"copy_", "_to_copy"}
_PRODUCTS = {"mm", "bmm", "mv", "dot", "addmm", "addmm_", "addmv", "baddbmm"}
_CONVOLUTIONS = {"convolution", "convolution_backward"}
_TAKE_HOST_SCALARS = {"fill_", "masked_fill", "masked_fill_", *_INDEXING}
# The library takes these from the host as the arguments of a kernel.
_UPLOADED = {
    *("lengths", "x_lengths", "y_lengths", "image_size", "image_ends", "values", "parents"),
    *("itakura", "gamma", "penalty", "diagonal_weight"),
}
# The host needs a value, or the size of the result, or checks the input.
_READ_BACK = {
    *("_local_scalar_dense", "equal", "is_nonzero", "nonzero", "masked_select", "bincount"),
    *("_unique2", "unique_dim", "unique_consecutive", "_linalg_check_errors", "_linalg_eigh"),
}
_ATOMIC_SUMS = {"index_add", "scatter_add", "scatter_reduce", "convolution_backward"}


class Call:
    """An op with its arguments by name. `is_there` tells whether a tensor is on the device."""

    def __init__(self, op, args, kwargs, is_there):
        self.op, self.name, self.is_there = op, op._opname, is_there
        self.named = dict(zip((one.name for one in op._schema.arguments), args, strict=False))
        self.named |= kwargs
        self.tensors = [
            (name, part)
            for name, value in self.named.items()
            for part in (value if isinstance(value, list | tuple) else [value])
            if isinstance(part, torch.Tensor)
        ]
        self.on_host = [(name, part) for name, part in self.tensors if not is_there(part)]

    def refusal(self):
        if self.named.get("generator") is not None:
            return "a generator of the CPU cannot draw on the device"
        if self.name in _PRODUCTS and not self.tensors[0][1].is_floating_point():
            return "CUDA has no product of integers"
        strays = [name for name, part in self.on_host if not self._may_be_on_host(name, part)]
        if strays and len(self.on_host) < len(self.tensors):
            return f"expected all tensors on one device, but found on the CPU: {', '.join(strays)}"
        return None

    def _may_be_on_host(self, name, tensor):
        if self.name in _COPIES or (self.name in _INDEXING and name == "indices"):
            return True
        if self.op.namespace == "hoikernels":
            return name in _UPLOADED
        is_written = name == "out" or (name == "self" and self.name.endswith("_"))
        takes_scalars = torch.Tag.pointwise in self.op.tags or self.name in _TAKE_HOST_SCALARS
        return tensor.dim() == 0 and takes_scalars and not is_written

    def wait(self, result_is_there):
        """Why the host would wait for the device, if it would."""
        if self.name in _COPIES:
            source = self.named.get("src", self.named["self"])
            if self.is_there(source):
                return None if result_is_there else "a copy to the host"
            if not source.is_pinned():
                return "a copy from unpinned memory"
            return None if self.named.get("non_blocking") else "a blocking copy"
        if self.name in _INDEXING:
            return self._indexing_wait()
        reads_back = (
            self.name in _READ_BACK
            or (self.name == "repeat_interleave" and self.named.get("output_size") is None)
            or (self.name == "segment_reduce" and not self.named.get("unsafe"))
        )
        return self.name if reads_back else None

    def _indexing_wait(self):
        indices = [part for name, part in self.tensors if name == "indices"]
        masks = [index for index in indices if index.dtype == torch.bool]
        if len(masks) == len(indices) == 1 and [name for name, _ in self.on_host] == ["values"]:
            return None  # torch turns this into masked_fill
        if self.on_host:
            return "a copy from unpinned memory"
        return "a mask" if masks else None

    def rounds_to_tf32(self):
        if self.name not in _PRODUCTS | _CONVOLUTIONS or self.tensors[0][1].dtype != torch.float32:
            return False
        cuda = torch.backends.cuda.matmul if self.name in _PRODUCTS else torch.backends.cudnn.conv
        return cuda.fp32_precision == "tf32"

    def varies_between_runs(self):
        if self.name in _CONVOLUTIONS and torch.backends.cudnn.benchmark:
            return True
        return (
            self.name.removesuffix("_") in _ATOMIC_SUMS
            and self.tensors[0][1].is_floating_point()
            and not torch.are_deterministic_algorithms_enabled()
        )
