"""The DTW matrix and the two searches as long jobs."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm
from typing_extensions import Unpack

import hoikernels as hk
from hoikernels._support import processes
from hoikernels._support.arguments import check_within
from hoikernels._support.hashing import digest_of
from hoikernels._support.series import unpadded, usable_lengths
from hoikernels.jobs.matrix_file import MatrixFile
from hoikernels.ops.dtw.arguments import DEFAULTS, Batch, Options, Series, is_symmetric
from hoikernels.ops.dtw.neighbours import Comparison, Neighbours, Search
from hoikernels.ops.dtw.search import Matches, Samples, StreamSearch
from hoikernels.ops.library import kernel
from hoikernels.ops.tensors import widened_half

_BLOCK_WORK = {"cpu": 2e11, "cuda": 2e14}  # multiply-adds that take some seconds
_PIECE_WINDOWS = 2**22


class _Block(NamedTuple):
    rows: slice
    columns: slice
    work: float


def _block_size(job: Comparison) -> int:
    """It depends on the input alone, so any number of processes cut the same blocks."""
    (nx, n, channels), (ny, m, _) = job.x.values.shape, job.y.values.shape
    timely = (_BLOCK_WORK[job.x.values.device.type] / (n * m * (channels + 3) + 1)) ** 0.5
    size = int(min(timely, 2048, max(max(nx, ny) / 8, 16)))
    return max(1, size - size % 16 if size > 16 else size)


def _blocks(job: Comparison, size: int, symmetric: bool) -> list[_Block]:
    def parts(side: Batch) -> list[tuple[slice, float]]:
        lengths = usable_lengths(*side)[0].split(size) if len(side.values) else ()
        return [
            (slice(k * size, k * size + len(part)), float(part.sum()))
            for k, part in enumerate(lengths)
        ]

    columns = parts(job.y)
    return [
        _Block(rows, across, height * width / (2 if symmetric and rows == across else 1))
        for rows, height in parts(job.x)
        for across, width in columns
        if not symmetric or rows.start <= across.start
    ]


def _contents(job: Comparison, *settings: Any) -> Iterator[object]:
    options = {**job.options, "memory_limit": None}
    if not options["monotonic"]:
        del options["monotonic"]  # version 1 of the progress file names it only when it is set
    yield [float(v) if isinstance(v, int) else v for v in options.values()], settings
    for side in (job.x, job.y):
        yield tuple(side.values.shape), side.values.dtype
        for first in range(0, len(side.values), 256):
            part = side.part(slice(first, first + 256))
            yield from (unpadded(*part), usable_lengths(*part)[0])


def _my_tasks(work: list[float], progress: bool) -> Iterable[int]:
    mine = processes.shares(work, processes.count())[processes.rank()]
    return tqdm(mine, "DTW", unit="block", disable=not progress or processes.rank() > 0)


@torch.no_grad()
def dtw_matrix(
    x: Series,
    y: Series | None = None,
    *,
    out: Path | str | None = None,
    block_size: int | None = None,
    progress: bool = True,
    **options: Unpack[Options],
) -> Tensor | np.ndarray:
    """Computes `hoikernels.dtw_matrix` block by block, in memory or into a file.

    A job that writes a file can be resumed. After a kill, make the same call again, with any
    number of processes.

    Args:
        x: Series [nx, n, D], [nx, n] for one channel, or a list of series.
        y: The same, [ny, m, D]. None compares x with itself.
        out: A new `.npy` file to write. All processes must be able to reach it.
        block_size: The number of series along each side of a block. By default it is chosen so
            that a block takes at most some seconds.
        progress: Whether to show a progress bar.
        **options: As for `hoikernels.dtw`.

    Returns:
        Costs [nx, ny]: a tensor, or with `out`, a read-only memory-mapped array.

    Examples:
        >>> from hoikernels import jobs
        >>> jobs.dtw_matrix(torch.randn(40, 50, 3), out="costs.npy", progress=False).shape
        (40, 40)
    """
    job = Comparison(x, y, options)
    symmetric = y is None and is_symmetric(options)
    size = _block_size(job) if block_size is None else block_size
    check_within("block_size", size, 1)
    blocks, shape = _blocks(job, size, symmetric), (len(job.x.values), len(job.y.values))
    identity = digest_of(_contents(job, size, symmetric))
    processes.check_same(identity, "series and options")

    def pieces(block: _Block) -> list[tuple[slice, slice, Tensor]]:
        on_diagonal = symmetric and block.rows == block.columns
        costs = job.run(
            hk.dtw_matrix,
            job.x.part(block.rows),
            None if on_diagonal else job.y.part(block.columns),
        )
        mirrored = [(block.columns, block.rows, costs.T)] if symmetric and not on_diagonal else []
        return [(block.rows, block.columns, costs), *mirrored]

    job.x = job.x.widened()
    job.y = job.x if y is None else job.y.widened()
    if out is None:
        kernel("check_dtw_matrix_fits")(job.x.values, *shape)
        matrix = job.x.values.new_zeros(shape)
        for task in _my_tasks([block.work for block in blocks], progress):
            for rows, columns, costs in pieces(blocks[task]):
                matrix[rows, columns] = costs
        return processes.summed(matrix)

    dtype = job.x.values[:0].cpu().numpy().dtype
    file = MatrixFile(Path(out), shape, dtype, identity, len(blocks))
    left = [number for number, done in enumerate(processes.on_first(file.start)) if not done]
    for task in _my_tasks([blocks[number].work for number in left], progress):
        found = pieces(blocks[left[task]])
        file.write(left[task], [(r.start, c.start, costs.cpu().numpy()) for r, c, costs in found])
    processes.gathered(None)
    processes.on_first(file.finish)
    return np.load(out, mmap_mode="r")


@torch.no_grad()
def dtw_knn(
    x: Series,
    y: Series | None,
    k: int,
    *,
    exclude_self: bool = False,
    progress: bool = True,
    **options: Unpack[Options],
) -> Neighbours:
    """Computes `hoikernels.dtw_knn`, with the queries shared among the processes.

    Args:
        x: The queries: [nx, n, D], [nx, n] for one channel, or a list of series.
        y: The candidates, [ny, m, D]. None searches x itself.
        k: The number of neighbours.
        exclude_self: Whether to leave y[i] out of the search for x[i].
        progress: Whether to show a progress bar.
        **options: As for `hoikernels.dtw`.

    Returns:
        A named tuple of `costs` [nx, k], nearest first, and their `indices` [nx, k] in y.

    Examples:
        >>> from hoikernels import jobs
        >>> jobs.dtw_knn(torch.randn(5, 50), torch.randn(40, 50), k=3, progress=False).indices.shape
        torch.Size([5, 3])
    """
    search = Search(x, y, k, exclude_self, options)
    search.rows = min(search.rows, _block_size(search))
    identity = digest_of(_contents(search, search.k, exclude_self, search.rows))
    processes.check_same(identity, "series and options")
    blocks, lengths = list(search.blocks()), usable_lengths(*search.x)[0]
    costs = widened_half(search.y.values[:0]).new_zeros(len(lengths), search.k)
    indices = torch.zeros_like(costs, dtype=torch.long)
    for task in _my_tasks([float(lengths[rows].sum()) for rows in blocks], progress):
        costs[blocks[task]], indices[blocks[task]] = search.of_block(blocks[task])
    return Neighbours(processes.summed(costs), processes.summed(indices))


@torch.no_grad()
def dtw_search(
    query: Samples,
    stream: Samples,
    k: int = 1,
    *,
    radius: int | None = None,
    normalize: bool = True,
    memory_limit: int = DEFAULTS["memory_limit"],
    progress: bool = True,
) -> Matches:
    """Computes `hoikernels.dtw_search`, with the stream shared among the processes.

    Each process reads only its own pieces of the stream. So the check that all were given the same
    stream compares only its shape and a sample of its frames.

    Args:
        query: [m] or [m, D], or a batch of queries.
        stream: [n] or [n, D], which may be memory-mapped.
        k: The number of matches, at most n // m.
        radius: Keeps the path within this many frames of the diagonal.
        normalize: Whether to scale the query and each window to mean 0 and standard deviation 1.
        memory_limit: The working memory of each process, in bytes.
        progress: Whether to show a progress bar.

    Returns:
        A named tuple of `costs` and of the windows' `starts`, each [k] or [count, k], best first.

    Examples:
        >>> from hoikernels import jobs
        >>> stream = torch.randn(10_000).cumsum(0)
        >>> jobs.dtw_search(stream[700:764], stream, radius=6, progress=False).starts
        tensor([700])
    """
    search = StreamSearch(query, stream, k, radius, normalize, memory_limit)
    timely = min(_PIECE_WINDOWS, -(-search.windows // processes.count()))
    search.piece_windows = min(search.piece_windows, timely)
    sample = [search.frames(at, 16) for at in range(0, search.windows, search.windows // 64 + 1)]
    settings = search.windows, search.piece_windows, search.k, search.normalize
    identity = digest_of(
        [*settings, search.options["radius"], search.queries, *sample], shapes=True
    )
    processes.check_same(identity, "query, stream and options")
    pieces, shortlist = search.pieces(), search.shortlist
    for task in _my_tasks([1.0] * len(pieces), progress):
        search.scan(pieces[task])
    lists = processes.gathered((shortlist.costs.cpu(), shortlist.indices.cpu()))
    del lists[processes.rank()]
    for costs, indices in lists:
        shortlist.merge(costs.to(search.queries.device), indices.to(search.queries.device))
    return search.matches()
