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
        record = self.progress.read_bytes()
        if not record.startswith(self.title) or len(record) != len(self.title) + self.blocks:
            raise ValueError(
                f"{self.progress}: belongs to a job with other inputs or options; choose another "
                f"name, or remove it and {self.partial.name} to start again"
            )
        done = [bool(flag) for flag in record[len(self.title) :]]
        matrix = self.path if all(done) and not self.partial.exists() else self.partial
        if not matrix.exists() or matrix.stat().st_size != self.size:
            raise ValueError(
                f"{matrix}: missing or cut short; remove {self.progress} to start again"
            )
        return done

    def _create(self) -> None:
        self._check_free()
        try:
            with self.partial.open("wb") as file:
                file.write(self.header)
                os.posix_fallocate(
                    file.fileno(), 0, self.size
                )  # a full disk shows now, not in an hour
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            self.partial.unlink(missing_ok=True)
            raise OSError(
                error.errno,
                f"cannot make {self.partial} of {self.size / 1e9:.1f} GB: {error.strerror}",
            ) from error
        draft = self.progress.with_name(self.progress.name + ".new")
        with draft.open("wb") as file:
            file.write(self.title + bytes(self.blocks))
            file.flush()
            os.fsync(file.fileno())
        draft.rename(self.progress)

    def write(self, block: int, pieces: list[tuple[int, int, np.ndarray]]) -> None:
        """Each piece is (first row, first column, values)."""
        with self.partial.open("r+b") as file:
            for first_row, column, values in pieces:
                for row, line in enumerate(values, first_row):
                    file.seek(
                        len(self.header) + (row * self.shape[1] + column) * self.dtype.itemsize
                    )
                    file.write(line.tobytes())
            file.flush()
            os.fsync(file.fileno())
        with self.progress.open("r+b") as file:
            file.seek(len(self.title) + block)
            file.write(b"\1")

    def finish(self) -> None:
        if self.partial.exists():
            self._check_free()
            self.partial.rename(self.path)
        self.progress.unlink()

    def _check_free(self) -> None:
        if self.path.exists():
            raise FileExistsError(f"{self.path}: already exists; choose another name, or remove it")
