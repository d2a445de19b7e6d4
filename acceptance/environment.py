"""The variables under which jobs find this source tree, and what the machine lacks."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def environment(device: str, wheels: Path | None, scratch: Path) -> dict[str, str]:
    """Unpacks any `wheels` into `scratch`."""
    site = scratch / "site"
    for wheel in sorted(wheels.glob("*.whl")) if wheels else ():
        shutil.unpack_archive(wheel, site, "zip")
    packages = [ROOT, ROOT / "python_tests" / "support", site, os.environ.get("PYTHONPATH")]
    if not ((site / "msgspec").exists() or importlib.util.find_spec("msgspec")):
        packages.append(ROOT / "acceptance" / "stand_ins")
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    programs = [Path(sys.executable).parent, os.environ["PATH"], toolkit / "bin"]
    variables = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(str(folder) for folder in packages if folder),
        "PATH": os.pathsep.join(map(str, programs)),
        "PYTHONUNBUFFERED": "1",
        # Many jobs run side by side.
        "OMP_NUM_THREADS": "2",
        "OMP_WAIT_POLICY": "passive",
        "TORCHINDUCTOR_COMPILE_THREADS": "2",
    }
    for name in "HOIKERNELS_LIBRARY", "HOIKERNELS_DATA":
        if variables.get(name):
            variables[name] = str(Path(variables[name]).resolve())
    if device == "cpu":
        variables["CUDA_VISIBLE_DEVICES"] = ""
    return variables
