import torch
from harness import OURS, Contender, Workload, every_contender, measure

import hoikernels as hk

# (series, frames, channels, options)
SHAPES = {
    "cpu": [
        (128, 128, 1, {}),
        (128, 128, 1, {"threads": 2}),
        (16, 1024, 1, {}),
        (128, 128, 1, {"radius": 12}),
        (1, 10_000, 1, {}),
        (1, 10_000, 1, {"threads": 2}),
        (64, 128, 6, {}),
        (32, 100, 60, {}),
        (32, 100, 2280, {}),
        (32, 100, 2280, {"symmetric": True}),
    ],
    "cuda": [
        (1024, 128, 1, {}),
        (1024, 50, 1, {}),
        (256, 1024, 1, {}),
        (64, 10_000, 1, {}),
        (1024, 128, 6, {}),
        (512, 300, 75, {}),
        (256, 100, 2280, {}),
        (256, 100, 2280, {"symmetric": True}),
    ],
}


def ours(x, y, radius):
    return lambda: [hk.dtw_matrix(x, y, radius=radius)]


def gemm_and_torchdtw(x, y, _):
    """One product gives the costs, norms included, in chunks that fit the cache or the device."""
    import torchdtw

    y = x if y is None else y
    time = x.shape[1]
    pairs = max(1, (2**29 if x.is_cuda else 2**22) // time**2)
    columns = min(len(y), pairs)
    lengths = torch.full((len(x),), time, device=x.device)

    sample = torch.cartesian_prod(*[torch.arange(min(len(x), 4))] * 2).T
    path_lengths = hk.dtw_path(x[sample[0]], y[sample[1]]).lengths

    def block(a, b):
        costs = (a.flatten(0, 1) @ b.flatten(0, 1).T).view(len(a), time, len(b), time)
        return torchdtw.dtw_batch(
            costs.transpose(1, 2), lengths[: len(a)], lengths[: len(b)], symmetric=False
        )

    def run():
        x_norms, y_norms = (series.square().sum(-1, keepdim=True) for series in (x, y))
        left = torch.cat([-2 * x, x_norms, torch.ones_like(x_norms)], -1).split(pairs // columns)
        right = torch.cat([y, torch.ones_like(y_norms), y_norms], -1).split(columns)
        result = x.new_empty(len(x), len(y))
        for a, rows in zip(left, result.split(pairs // columns), strict=True):
            for b, part in zip(right, rows.split(columns, 1), strict=True):
                part.copy_(block(a, b))
        return [result, sample, path_lengths]

    return run


def agree_up_to_path_length(theirs, ours):
    """torchdtw divides each cost by the number of cells on its path, known here for a sample."""
    means, (rows, columns), path_lengths = theirs
    errors = (means[rows, columns] * path_lengths - ours[0][rows, columns]).abs()
    # Rounding may give a few pairs another path of about the same cost.
    assert errors.quantile(0.7) <= 1e-4 * ours[0][rows, columns].mean()


def aeon(x, y, radius):
    from aeon.distances import dtw_pairwise_distance

    a, b = (None if s is None else s.transpose(1, 2).contiguous().numpy() for s in (x, y))
    window = None if radius is None else (radius + 0.5) / x.shape[1]
    return lambda: [dtw_pairwise_distance(a, b, window=window, n_jobs=torch.get_num_threads())]


def dtaidistance(x, y, radius):
    from dtaidistance import dtw, dtw_ndim

    both, count = torch.cat([x, y]).double().numpy(), len(x)
    options = {
        "block": ((0, count), (count, 2 * count)),
        "compact": True,
        "window": None if radius is None else radius + 1,
        "parallel": torch.get_num_threads() > 1,
    }
    if x.shape[2] == 1:  # its pruning gives inf on some valid input
        module, both, options["use_pruning"] = dtw, both[..., 0].copy(), False
    else:
        module = dtw_ndim
    return lambda: [torch.tensor(module.distance_matrix_fast(both, **options)).square()]


def workload(device, count, time, channels, radius=None, symmetric=False, threads=None):
    contenders = [Contender(OURS, ours)]
    if radius is None:
        contenders.append(
            Contender(
                "GEMM + torchdtw", gemm_and_torchdtw, "torchdtw", agree=agree_up_to_path_length
            )
        )
    if count**2 * time**2 * channels < 2e9:  # beyond, these two take a minute a call
        contenders += [Contender(f.__name__, f, f.__name__, ("cpu",)) for f in (aeon, dtaidistance)]
    per_pair = time**2 if radius is None else time * (2 * radius + 1) - radius * (radius + 1)
    cells = count**2 * per_pair / (2 if symmetric else 1)
    tensor_cores = device == "cuda" and channels > 16
    notes = {f", radius {radius}": radius, ", y=None": symmetric, f", {threads} threads": threads}
    return Workload(
        f"dtw_matrix {count}x{count}, T={time}, D={channels}"
        + "".join(k for k in notes if notes[k]),
        device,
        lambda: [
            torch.randn(count, time, channels),
            None if symmetric else torch.randn(count, time, channels),
            radius,
        ],
        contenders,
        multiply_adds=cells * channels * (3 if tensor_cores else 1),
        tensor_cores=tensor_cores,
        cells=cells,
        threads=threads,
    )


# From tiny to long, narrow to wide and one pair to millions, across each hand-over between kernels.
SWEEP = [
    *(
        (count, time, 1)
        for count, time in ((1, 8), (1, 128), (1, 20_000), (3, 500), (4, 500), (2000, 8))
    ),
    *((count, 64, channels) for count in (1, 4, 32) for channels in (2, 15, 16, 300, 5000)),
]


@every_contender(workload(device, *shape) for device in SHAPES for shape in SWEEP)
def test_sweep(benchmark, workload, contender):
    measure(benchmark, workload, contender)


@every_contender(
    workload(device, *shape, **options)
    for device, shapes in SHAPES.items()
    for *shape, options in shapes
)
def test_dtw(benchmark, workload, contender):
    measure(benchmark, workload, contender)
