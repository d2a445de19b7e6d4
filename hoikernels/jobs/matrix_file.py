"""A `.npy` matrix that is written block by block, and survives a kill at any moment.

Until it is whole, the matrix is `NAME.partial`. `NAME.progress` holds a line of JSON that names
the job, then a byte for each block, which is set only once that block is on disk.
"""

import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from hoikernels._support.saving import check_absent, creating, write_file, writing

VERSION = 1


class MatrixFile:
    def __init__(
        self, path: Path, shape: tuple[int, int], dtype: np.dtype, job: Any, blocks: int
    ) -> None:
        self.path, self.shape, self.dtype, self.blocks = path, shape, dtype, blocks
        self.partial, self.progress = (
            path.with_name(path.name + end) for end in (".partial", ".progress")
        )
        self.title = json.dumps({"version": VERSION, "job": job}).encode() + b"\n"
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(
            header, {"descr": dtype.str, "fortran_order": False, "shape": shape}
        )
        self.header = header.getvalue()
        self.size = len(self.header) + shape[0] * shape[1] * dtype.itemsize

    def start(self) -> list[bool]:
        """Creates the files, or takes them up again. Gives, for each block, whether it is done."""
        if not self.progress.exists():
            self._create()
        record = _start_of(self.progress, len(self.title) + self.blocks + 1)
        flags = record[len(self.title) :]
        if not record.startswith(self.title) or len(flags) != self.blocks or set(flags) - {0, 1}:
            raise ValueError(
                f"{self.progress}: is damaged, or belongs to a job with other inputs or options; "
                f"choose another name, or remove it and {self.partial.name} to start again"
            )
        matrix = self.path if all(flags) and not self.partial.exists() else self.partial
        if (
            not matrix.is_file()
            or matrix.stat().st_size != self.size
            or _start_of(matrix, len(self.header)) != self.header
        ):
            raise ValueError(
                f"{matrix}: missing, damaged or cut short; remove {self.progress} to start again"
            )
        return [bool(flag) for flag in flags]

    def _create(self) -> None:
        check_absent(self.path)
        self.partial.unlink(missing_ok=True)  # of a job that was killed before its first block
        with creating(self.partial) as file:
            file.write(self.header)
            try:
                os.posix_fallocate(file.fileno(), 0, self.size)  # so that a full disk shows now
            except OSError as error:
                need = f"{error.strerror}; it needs {self.size / 1e9:.1f} GB"
                raise OSError(error.errno, need) from error
        try:
            write_file(self.progress, self.title + bytes(self.blocks))
        except OSError:
            self.partial.unlink()
            raise

    def write(self, block: int, pieces: list[tuple[int, int, np.ndarray]]) -> None:
        """Each piece is (first row, first column, values)."""
        with writing(self.partial), self.partial.open("r+b") as file:
            for first_row, column, values in pieces:
                for row, line in enumerate(values, first_row):
                    file.seek(
                        len(self.header) + (row * self.shape[1] + column) * self.dtype.itemsize
                    )
                    file.write(line.tobytes())
            file.flush()
            os.fsync(file.fileno())
        with writing(self.progress), self.progress.open("r+b") as file:
            file.seek(len(self.title) + block)
            file.write(b"\1")

    def finish(self) -> None:
        if self.partial.exists():
            check_absent(self.path)
            self.partial.rename(self.path)
        self.progress.unlink()


def _start_of(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)
