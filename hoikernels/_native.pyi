import numpy as np
from numpy.typing import NDArray

COMPILER: str
CUDA_VERSION: str
CUDA_ARCHITECTURES: str

def parse_number_table(text: str, columns: int) -> NDArray[np.float32]: ...
