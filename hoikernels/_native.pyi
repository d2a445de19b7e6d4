import numpy as np
from numpy.typing import NDArray

COMPILER: str
CUDA_VERSION: str
CUDA_ARCHITECTURES: str

def parse_number_table(
    text: bytes, rows: int, columns: int, max_frames: int
) -> NDArray[np.float32]: ...
def cell_numbers(text: bytes, rows: int, columns: list[int]) -> NDArray[np.float64]: ...
def cell_texts(text: bytes, rows: int, column: int) -> tuple[list[str], NDArray[np.int64]]: ...
def parse_ntu(
    text: bytes, max_frames: int
) -> tuple[int, list[tuple[NDArray[np.int64], NDArray[np.float32]]]]: ...
def parse_amc(
    text: bytes, bones: list[tuple[str, int]], max_frames: int
) -> tuple[NDArray[np.float32], str]: ...
