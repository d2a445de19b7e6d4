"""The best matches of a query in a long stream."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hoikernels._support.arguments import check_within
from hoikernels.ops.dtw.arguments import DEFAULTS, as_tensor, checked_options, whole_number
from hoikernels.ops.dtw.functions import dtw
from hoikernels.ops.dtw.shortlist import LONGEST_IN_FLOAT32, Shortlist
from hoikernels.reference.search import standardized

Samples = Tensor | np.ndarray

_BYTES_PER_PAIR = 64  # if every window matches, with what ranking them takes


class Matches(NamedTuple):
    costs: Tensor  # [k] or [queries, k], best first; inf where no window is left
    starts: Tensor  # the first frame of each window; -1 where none is left


class StreamSearch:
    """A checked search, which reads its stream a piece at a time."""

    def __init__(
        self,
        query: Samples,
        stream: Samples,
        k: int,
        radius: int | None,
        normalize: bool,
        memory_limit: int,
    ) -> None:
        self.options = checked_options({"radius": radius, "memory_limit": memory_limit})
        self.stream = stream if isinstance(stream, Tensor | np.ndarray) else np.asarray(stream)
        given = as_tensor(query, "query")
        _check_shapes(list(given.shape), list(self.stream.shape))
        self.batch_shape = given.shape[: given.dim() - self.stream.ndim]
        given = given[..., None] if self.stream.ndim == 1 else given
        queries = given if self.batch_shape else given[None]
        sample = as_tensor(self.stream[:0], "stream")
        for name, values in (("query", queries), ("stream", sample)):
            if not values.is_floating_point():
                raise ValueError(f"{name}: expected a floating dtype, got {values.dtype}")
        if not queries.isfinite().all():
            raise ValueError("query: expected finite values, got NaN or infinity")

        self.time, self.normalize = queries.shape[1], bool(normalize)
        self.windows = len(self.stream) - self.time + 1
        self.k = whole_number("k", k, "matches")
        check_within("k", self.k, 1, len(self.stream) // self.time)
        check_within("memory_limit", self.options["memory_limit"], 2**16)
        self.dtype = torch.promote_types(
            torch.promote_types(given.dtype, sample.dtype), torch.float32
        )
        self.queries = (standardized(queries) if normalize else queries).to(
            queries.device if sample.is_cpu else sample.device,
            torch.float64 if self.time > LONGEST_IN_FLOAT32 else self.dtype,
        )
        share = self.options["memory_limit"] // 2
        self.shortlist = Shortlist(
            self.queries.detach(),
            self.k,
            self.options["radius"],
            share,
            extent=self.time,
            normalize=self.normalize,
        )
        window_bytes = _BYTES_PER_PAIR * len(queries) + 32 * queries.shape[2]
        self.piece_windows = max(share // window_bytes, self.time)

    def pieces(self) -> range:
        """The first window of each."""
        return range(0, self.windows, self.piece_windows)

    def frames(self, first: int, count: int) -> Tensor:
        values = as_tensor(self.stream[first : first + count], "stream").to(self.queries)
        return values.reshape(len(values), -1).contiguous()

    @torch.no_grad()
    def scan(self, first: int) -> None:
        frames = self.frames(first, self.piece_windows + self.time - 1)
        self.shortlist.add(frames.unfold(0, self.time, 1).mT, first)

    def matches(self) -> Matches:
        costs, starts = self.shortlist.best()
        learns = self.queries.requires_grad or getattr(self.stream, "requires_grad", False)
        if learns and torch.is_grad_enabled() and (found := starts >= 0).any():
            windows = torch.stack(
                [self.frames(start, self.time) for start in starts[found].tolist()]
            )
            windows = standardized(windows).to(windows.dtype) if self.normalize else windows
            queries = self.queries[found.nonzero()[:, 0]]
            costs = costs.masked_scatter(found, dtw(queries, windows, **self.options))
        shape = (*self.batch_shape, self.k)
        return Matches(costs.to(self.dtype).reshape(shape), starts.reshape(shape))


def _check_shapes(query: list[int], stream: list[int]) -> None:
    if len(stream) not in (1, 2) or 0 in stream[1:]:
        raise ValueError(f"stream: expected shape [time] or [time, channels], got {stream}")
    time_axis = len(query) - len(stream)
    # [m, 1] in [n] would be m queries of one frame, which nobody means.
    column = len(stream) == 1 and query[1:] == [1]
    if time_axis not in (0, 1) or query[time_axis + 1 :] != stream[1:] or column:
        one = ", ".join(["time", *map(str, stream[1:])])
        raise ValueError(
            f"query: expected shape [{one}] or [count, {one}] for a stream {stream}, got {query}"
        )
    if not 1 <= query[time_axis] <= stream[0]:
        raise ValueError(
            f"query: expected 1 to {stream[0]} frames, as the stream has, got {query[time_axis]}"
        )


def dtw_search(
    query: Samples,
    stream: Samples,
    k: int = 1,
    *,
    radius: int | None = None,
    normalize: bool = True,
    memory_limit: int = DEFAULTS["memory_limit"],
) -> Matches:
    """Finds the k windows of a long stream that best match a query under DTW.

    The search is exact. It takes the best window of the query's length, then the best that overlaps
    none already taken, and so on. Equal costs are ordered by position. A window that holds a NaN or
    an infinity never matches.

    Args:
        query: [m] or [m, D], or a batch of queries, [count, m] or [count, m, D].
        stream: [n] or [n, D]. It is read a piece at a time, so it may be memory-mapped, or stay on
            the host while the query is on a GPU.
        k: The number of matches, at most n // m.
        radius: Keeps the path within this many frames of the diagonal. 5 to 10% of m is usual, and
            is much faster than no band.
        normalize: Whether to scale the query and each window to mean 0 and standard deviation 1 in
            each channel. A constant channel becomes 0.
        memory_limit: The working memory, in bytes.

    Returns:
        A named tuple of `costs` and of the windows' `starts`, each [k] or [count, k], best first.
        Where no window is left, they are inf and -1. The costs are differentiable.

    Examples:
        >>> stream = torch.randn(10_000).cumsum(0)
        >>> hk.dtw_search(2 * stream[700:764] + 5, stream, radius=6).starts
        tensor([700])
    """
    search = StreamSearch(query, stream, k, radius, normalize, memory_limit)
    for first in search.pieces():
        search.scan(first)
    return search.matches()
