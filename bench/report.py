"""The table of ratios, peak memory and share of the hardware's limit."""

import functools

import torch
from harness import OURS
from torch.utils.benchmark import Timer


def seconds_of(statement, **names):
    timer = Timer(statement, globals=names, num_threads=torch.get_num_threads())
    return timer.blocked_autorange(min_run_time=0.5).median


@functools.cache
def copy_bandwidth(device):
    """Bytes read plus bytes written a second, between buffers far larger than the caches."""
    source, target = torch.rand(2, 2**26, device=device)
    return 2 * source.nbytes / seconds_of("target.copy_(source)", source=source, target=target)


@functools.cache
def product_rate(device, dtype):
    """Multiply-adds a second in a large matrix product."""
    size = 8192 if device == "cuda" else 1536
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    return size**3 / seconds_of("matrix @ matrix", matrix=matrix)


def share_of_limit(load, seconds):
    if load.moved_bytes:
        return f"{load.moved_bytes / seconds / copy_bandwidth(load.device):.0%} of copy"
    if load.multiply_adds:
        rate = product_rate(load.device, torch.float16 if load.tensor_cores else torch.float32)
        return f"{load.multiply_adds / seconds / rate / (load.threads or 1):.0%} of matmul"
    return ""


def duration(seconds):
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.3g} {unit}"


def times(ratio):
    return f"{ratio:.2f}x" if ratio < 1.5 else f"{ratio:.1f}x"


def megabytes(count):
    return f"{count / 2**20:.1f}" if count else "-"


def row(result):
    load, ours = result.workload, result.seconds[OURS]
    peers = sorted((seconds, name) for name, seconds in result.seconds.items() if name != OURS)
    absent = [f"**{name} is not installed**" for name in result.missing]
    memory = [OURS, *(name for _, name in peers[:1])]
    return [
        f"{load.device} {load.name}",
        duration(ours) + (f", {load.cells / ours / 1e9:.3g} Gcell/s" if load.cells else ""),
        ", ".join([*(f"{times(seconds / ours)} {name}" for seconds, name in peers), *absent]),
        " / ".join(megabytes(result.peak_bytes[name]) for name in memory),
        share_of_limit(load, ours),
    ]


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return ["| " + " | ".join(cells) + " |" for cells in lines] + [""]


def sweep_table(timings):
    """Each op's median speed-up and worst case; apart, those that only have their reference."""
    lines = []
    for against_reference, peer in ((False, "PyTorch"), (True, "the op's reference")):
        chosen = [timing for timing in timings if timing.against_reference == against_reference]
        chosen.sort(key=lambda timing: timing.speed_up)
        by_op = {"All": chosen} if chosen else {}
        for timing in chosen:
            by_op.setdefault(timing.op, []).append(timing)
        rows = [
            [
                op,
                f"{sum(timing.speed_up < 1 for timing in cases)} of {len(cases)}",
                times(cases[len(cases) // 2].speed_up),
                f"{times(cases[0].speed_up)} at {duration(cases[0].ours)}: {cases[0].case}",
            ]
            for op, cases in by_op.items()
        ]
        lines += markdown(["Op", f"Cases slower than {peer}", "Median", "Worst"], rows)
    return lines


def table(results):
    results = [result for result in results if OURS in result.seconds]
    header = ["Work", OURS, "Speed-up, fastest peer first", "Peak MB: ours / fastest peer", "Limit"]
    lines = markdown(header, [row(result) for result in results])
    for device in sorted({result.workload.device for result in results}):
        lines.append(
            f"{device}: copy {copy_bandwidth(device) / 1e9:.1f} GB/s, float32 matmul "
            f"{product_rate(device, torch.float32) / 1e9:.1f} G multiply-adds/s"
        )
    return lines
