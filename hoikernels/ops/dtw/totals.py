"""The op that gives DTW's totals, and its derivatives.

A total depends on the series through their costs alone, and its gradient by those is the alignment.
So its second derivatives follow from the alignment's kernels and the costs in plain torch.
"""

from collections.abc import Collection, Iterator
from typing import Any

import torch
from torch import Tensor

from hoikernels._support.series import unpadded
from hoikernels.ops.dtw.arguments import is_symmetric
from hoikernels.ops.dtw.calls import Alignment, DtwCall, cut, fake_gradients, slices
from hoikernels.ops.library import fake_of
from hoikernels.ops.transforms import Arguments, Tensors, pull_back

_backward = fake_of("dtw_backward")(fake_gradients)


class Totals(DtwCall, name="dtw"):
    def fake(self) -> Any:
        columns = [self.columns()[0].shape[0]] if self.pairing == "all" else []
        return self.x.new_empty([self.x.shape[0], *columns])

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        if self.pairing == "all" and self.y is None and is_symmetric(self.arguments()):
            # Only one triangle was computed, and pairs with no gradient are skipped.
            grad = grad.triu() + grad.tril(-1).T
        shared = DtwCall.of(self.arguments()).values()
        by_x, by_y = _backward(grad, *shared, "x" in wanted, "y" in wanted)
        return {"x": by_x, "y": by_y}

    def jvp(self, tangents: Tensors) -> Tensor:
        if self.pairing != "all":
            gradients = self.gradients(self.x.new_ones(self.x.shape[0]), tangents)
            products = [gradients[name] * self._unpadded(name, t) for name, t in tangents.items()]
            return torch.stack([product.sum((1, 2)) for product in products]).sum(0)
        frames = self.x.shape[1] + self.columns()[0].shape[1]
        pairs = self.memory_limit // (8 * frames * self.x.shape[2] * self.x.element_size())
        rows = [
            torch.cat([block.call.jvp(block.tangents).view(block.shape) for block in row], 1)
            for row in self._blocks(tangents, pairs)
        ]
        return torch.cat(rows)

    def hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        pairs = self.pairs_within_limit()
        if self.pairing != "all":
            parts = [
                self.part(some)._hvp_at_once(grad[some], cut(tangents, some), wanted)
                for some in slices(self.x.shape[0], pairs)
            ]
            return {name: torch.cat([part[name] for part in parts]) for name in wanted}
        by_rows, by_y = [], self.x.new_zeros(())
        for row in self._blocks(tangents, pairs):
            by_x, by_columns = self.x.new_zeros(()), []
            for block in row:
                grads = grad[block.rows, block.columns].flatten()
                found = block.call._hvp_at_once(grads, block.tangents, ("x", "y"))
                by_x = by_x + found["x"].unflatten(0, block.shape).sum(1)
                by_columns.append(found["y"].unflatten(0, block.shape).sum(0))
            by_rows.append(by_x)
            by_y = by_y + torch.cat(by_columns)
        by_x = torch.cat(by_rows)
        return {"x": by_x + by_y} if self.y is None else {"x": by_x, "y": by_y}

    def _hvp_at_once(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        def gradients(at: Arguments) -> Tensors:
            by_costs = {"costs": (Alignment.of(at).run() * grad[:, None, None]).double()}
            return pull_back(lambda to: {"costs": self.of(to).costs()}, at, by_costs, tangents)

        inside = {name: self._unpadded(name, tangent) for name, tangent in tangents.items()}
        return pull_back(gradients, self.arguments(), inside, wanted)

    def _unpadded(self, name: str, tangent: Tensor) -> Tensor:
        inside = unpadded(tangent, self.x_lengths if name == "x" else self.y_lengths)
        return unpadded(inside.mT, self.y_lengths).mT if self.pairing == "costs" else inside

    def _blocks(self, tangents: Tensors, pairs: int) -> Iterator[Iterator["_Block"]]:
        """The matrix of all pairs as rows of blocks, each with at most this many pairs."""
        y, y_lengths = self.columns()
        whole = Totals.of(self.arguments() | {"y": y, "y_lengths": y_lengths, "pairing": "each"})
        both = tangents if self.y is not None else {"x": tangents["x"], "y": tangents["x"]}
        width = max(1, min(pairs, y.shape[0]))
        for rows in slices(self.x.shape[0], max(1, pairs // width)):
            yield (_Block(whole, both, rows, columns) for columns in slices(y.shape[0], width))


class _Block:
    """Some rows and columns of the matrix of all pairs, written out pair by pair."""

    def __init__(self, whole: Totals, tangents: Tensors, rows: slice, columns: slice) -> None:
        self.rows, self.columns = rows, columns
        self.shape = whole.x[rows].shape[0], whole.columns()[0][columns].shape[0]
        self.call = whole.replace(**self._repeated(whole.per_pair()))
        self.tangents = self._repeated(tangents)

    def _repeated(self, tensors: Tensors) -> Tensors:
        spread = {
            name: t[self.rows, None] if name.startswith("x") else t[None, self.columns]
            for name, t in tensors.items()
        }
        pairs = self.shape[0] * self.shape[1]
        return {
            name: t.expand(*self.shape, *t.shape[2:]).reshape(pairs, *t.shape[2:])
            for name, t in spread.items()
        }


class TotalsWithGradients(Totals, name="dtw_with_gradients"):
    """A pair's gradient scales with its total's, so the forward sweep can find it at once."""

    want_x: bool
    want_y: bool

    saves = ("by_x", "by_y")

    def fake(self) -> Any:
        found = super().fake()
        return found, *fake_gradients(found, *self.values())

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        if not all(getattr(self, f"want_{name}") for name in wanted):
            return super().backward(grad, wanted, saved)
        # A pair with no gradient passes none on, not even a NaN.
        scale = grad.view(-1, 1, 1)
        return {name: (saved[f"by_{name}"] * scale).masked_fill_(scale == 0, 0) for name in wanted}


def totals(*arguments: Any) -> Tensor:
    """The totals of a call, by the op that is fastest for the gradients that it will need."""
    call = Totals(*arguments)
    wanted = call.x.requires_grad, call.y is not None and call.y.requires_grad
    if call.pairing == "all" or not (torch.is_grad_enabled() and any(wanted)):
        return call.run()
    return TotalsWithGradients(*arguments, *wanted).run()
