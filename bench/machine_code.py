"""Counts what the CUDA kernels' machine code holds, with no GPU.

    python bench/machine_code.py [NAME] [--arch sm_90] [--file LIBRARY_OR_OBJECT]

docs/results/machine-code.md explains the columns.
"""

import argparse
import functools
import os
import re
import subprocess
import sysconfig
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

LIBRARY = Path(__file__).parents[1] / "hoikernels" / "libhoikernels_ops.so"
# Where NVIDIA's wheels put cuobjdump, and the nvdisasm that it calls.
TOOLS = Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin")

WARP = 32
# The most warps and blocks that a multiprocessor holds.
RESIDENCY = {"sm_75": (32, 16), "sm_86": (48, 16), "sm_89": (48, 24), "sm_120": (48, 24)}
DATA_CENTRE_RESIDENCY = (64, 32)
# A multiprocessor has four register files, which hand out 256 registers at a time.
REGISTER_FILES, FILE_REGISTERS, REGISTER_GRAIN = 4, 16384, 256

# The first pattern that matches an opcode names its kind.
KINDS = {
    "spill": r"(LDL|STL)\b",
    "copy": r"LDGSTS\b",
    "load": r"LDG?\b",
    "store": r"STG?\b",
    "shared load": r"LDSM?\b",
    "shared store": r"STSM?\b",
    "tensor": r"[HIDBQ]G?MMA\b",
    "float64": r"D(ADD|MUL|FMA|SETP|MNMX)\b|(F2F|F2I|I2F|FRND)\..*F64|MUFU\..*64",
    "float32": r"F(ADD|MUL|FMA|SETP|SEL|MNMX)",
    "special": r"MUFU\b",
    "move": r"(U?MOV|IMAD\.MOV|CS2R)\b",
    "shuffle": r"SHFL\b",
    "barrier": r"BAR\b",
    "branch": r"(BRA|BRX|CALL|RET|EXIT|BSSY|BSYNC|BREAK)\b",
    "other": r"",
}
SIZED_KINDS = ("copy", "load", "store", "shared load", "shared store")


@dataclass(frozen=True)
class Kernel:
    """What one kernel takes of a multiprocessor."""

    symbol: str
    architecture: str
    registers: int  # a thread
    stack_bytes: int  # a thread: spilled registers, and arrays indexed at run time
    block_threads: int | None  # from __launch_bounds__

    @property
    def resident_warps(self) -> int:
        """As registers allow. Dynamic shared memory is chosen at launch, and may allow fewer."""
        most_warps, most_blocks = RESIDENCY.get(self.architecture, DATA_CENTRE_RESIDENCY)
        grains = -(-self.registers * WARP // REGISTER_GRAIN)
        warps = min(most_warps, REGISTER_FILES * (FILE_REGISTERS // REGISTER_GRAIN // grains))
        if self.block_threads is None:
            return warps
        block_warps = -(-self.block_threads // WARP)
        return min(most_blocks, warps // block_warps) * block_warps


@dataclass(frozen=True)
class Instruction:
    address: int
    opcode: str
    operands: str
    signals: int  # as a bit, the scoreboard that tells when its result has come
    awaits: int  # the scoreboards that it waits for

    @property
    def kind(self) -> str:
        """A key of KINDS, followed by the bytes that a thread moves if it is a memory access."""
        return _kind_of(self.opcode)


@dataclass(frozen=True)
class Code:
    """A kernel's instructions, or those of one of its loops."""

    instructions: Sequence[Instruction]

    def __len__(self) -> int:
        return len(self.instructions)

    @property
    def kinds(self) -> Counter[str]:
        """How many instructions there are of each kind, such as "tensor" or "load 16"."""
        return Counter(instruction.kind for instruction in self.instructions)

    @property
    def memory_waits(self) -> int:
        """How many times in turn one pass issues global loads and then waits for them."""
        waits = pending = 0
        for instruction in self.instructions:
            if instruction.awaits & pending:
                waits, pending = waits + 1, 0
            if instruction.kind.startswith("load"):
                pending |= instruction.signals
        return waits + bool(pending)

    @property
    def loops(self) -> list["Code"]:
        """From each backward branch's target to the last branch there, in order of address."""
        place = {instruction.address: k for k, instruction in enumerate(self.instructions)}
        ends, detours, in_detour = {}, set(), False
        for end, instruction in enumerate(self.instructions):
            in_detour |= end in detours
            target = re.search(r"0x(\w+)$", instruction.operands)
            if not (instruction.opcode.startswith("BRA") and target):
                continue
            begin = place.get(int(target[1], 16), end)
            # A diverged warp shuffles out of line, and the branch back from there closes no loop.
            if instruction.opcode == "BRA.DIV":
                detours.add(begin)
            elif begin < end and not in_detour:
                ends[begin] = end + 1
            in_detour = False
        spans = sorted(span for span in ends.items() if span != (0, len(self)))
        return [Code(self.instructions[begin:end]) for begin, end in spans]

    @property
    def inner_loops(self) -> list["Code"]:
        """The loops that hold no other."""
        return [loop for loop in self.loops if not loop.loops]


@functools.cache
def _kind_of(opcode: str) -> str:
    kind = next(kind for kind, pattern in KINDS.items() if re.match(pattern, opcode))
    if kind not in SIZED_KINDS:
        return kind
    if opcode.startswith(("LDSM", "STSM")):
        return f"{kind} {4 * int(opcode[-1]) if opcode[-2:] in ('.2', '.4') else 4}"
    bits = re.search(r"\.[US]?(8|16|64|128)\b", opcode)
    return f"{kind} {int(bits[1]) // 8 if bits else 4}"


def _run(*command: str | Path, given: str | None = None) -> str:
    environment = {**os.environ, "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, input=given, env=environment, text=True, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


@functools.cache
def kernels(architecture: str = "sm_90", file: Path = LIBRARY) -> dict[str, Kernel]:
    """The kernels in a library, object file or cubin, by their names as c++filt gives them."""
    listing = _run("cuobjdump", "-arch", architecture, "-res-usage", "-elf", file)
    # Unlike a function that kernels call, a kernel has its parameters in constant bank 0.
    usage = re.findall(r"Function (\S+):\s+REG:(\d+) STACK:(\d+).*CONSTANT\[0\]", listing)
    if not usage:
        raise ValueError(f"{file} has no machine code for {architecture}")
    bounds = {}
    for symbol, facts in re.findall(r"^\.nv\.info\.(\S+)\n((?:\t.*\n)+)", listing, re.MULTILINE):
        if found := re.search(r"EIATTR_MAX_THREADS\n.*\n\tValue:\t(\w+)", facts):
            bounds[symbol] = int(found[1], 16)
    names = _run("c++filt", given="\n".join(symbol for symbol, *_ in usage)).splitlines()
    return {
        name: Kernel(symbol, architecture, int(registers), int(stack), bounds.get(symbol))
        for name, (symbol, registers, stack) in zip(names, usage, strict=True)
    }


def disassemble(
    pattern: str, architecture: str = "sm_90", file: Path = LIBRARY
) -> dict[str, tuple[Kernel, Code]]:
    """Each kernel whose name has a match for the regular expression, with its code."""
    chosen = {n: k for n, k in kernels(architecture, file).items() if re.search(pattern, n)}
    if not chosen:
        raise ValueError(f"no kernel in {file} matches {pattern!r}")
    symbols = ",".join(kernel.symbol for kernel in chosen.values())
    only = ("-fun", symbols) if pattern else ()
    listing = _run("cuobjdump", "-arch", architecture, "-sass", *only, file)
    parts = re.split(r"Function : (\S+)", listing)
    bodies = dict(zip(parts[1::2], parts[2::2], strict=True))
    return {name: (kernel, _parse(bodies[kernel.symbol])) for name, kernel in chosen.items()}


def _parse(body: str) -> Code:
    # The second word of an instruction's encoding names its scoreboards; 7 stands for none.
    line = r"/\*(\w+)\*/\s+(?:@\S+ )?([\w.]+) ?([^;]*?) ?;.*\n\s+/\* (0x\w+) \*/"
    instructions = []
    for address, opcode, operands, word in re.findall(line, body):
        signals, awaits = 1 << (int(word, 16) >> 46 & 7) & 63, int(word, 16) >> 52 & 63
        if opcode != "NOP":
            instructions.append(Instruction(int(address, 16), opcode, operands, signals, awaits))
    return Code(instructions)


def _summary(code: Code) -> str:
    counts = ", ".join(f"{kind}: {count}" for kind, count in sorted(code.kinds.items()))
    return f"{len(code)} instructions, {code.memory_waits} memory waits ({counts})"


def report(found: dict[str, tuple[Kernel, Code]], shortest_loop: int = 32) -> str:
    """Some lines for each kernel, with its loops indented by their depth."""
    lines = []
    for name, (kernel, code) in sorted(found.items()):
        lines += [
            re.sub(r"^void |hk::|cuda::|\(anonymous namespace\)::|c10::", "", name).split("(")[0],
            f"  {kernel.registers} registers, {kernel.stack_bytes} bytes of stack, "
            f"{kernel.resident_warps} resident warps",
            f"  in all: {_summary(code)}",
        ]
        outer_ends: list[int] = []
        for loop in code.loops:
            begin, end = loop.instructions[0].address, loop.instructions[-1].address
            outer_ends = [*(outer for outer in outer_ends if outer >= end), end]
            if len(loop) >= shortest_loop:
                lines.append(f"{'  ' * len(outer_ends)}loop at {begin:#x}: {_summary(loop)}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", nargs="?", default="", help="a regular expression; default: all")
    parser.add_argument("--arch", default="sm_90", help="default: %(default)s")
    parser.add_argument("--file", type=Path, default=LIBRARY, help="a library, object or cubin")
    parser.add_argument("--shortest-loop", type=int, default=32, help="default: %(default)s")
    options = parser.parse_args()
    try:
        found = disassemble(options.name, options.arch, options.file)
    except (OSError, RuntimeError, ValueError, re.error) as error:
        parser.exit(1, f"{error}\n")
    print(report(found, options.shortest_loop))


if __name__ == "__main__":
    main()
