"""Runs CMake with Ninja; CMakeLists.txt holds the whole build."""

import os
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class CMakeBuild(build_ext):
    def run(self) -> None:
        # The build's own copies: PATH may have none, or older ones.
        from ninja import BIN_DIR

        from cmake import CMAKE_BIN_DIR

        cmake = Path(CMAKE_BIN_DIR, "cmake")
        package = Path(self.get_ext_fullpath("hoikernels._native")).resolve().parent
        # A build in the source folder keeps its objects, so that the next build is incremental.
        folder = "build/editable" if self.editable_mode or self.inplace else self.build_temp
        settings = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": package,
            "CMAKE_MAKE_PROGRAM": Path(BIN_DIR, "ninja"),
            "Python_EXECUTABLE": sys.executable,
            "HOIKERNELS_CUDA": os.environ.get("HOIKERNELS_CUDA", "1"),
        }
        defines = [f"-D{name}={value}" for name, value in settings.items()]
        subprocess.run([cmake, "-G", "Ninja", "-B", folder, *defines], check=True)
        subprocess.run([cmake, "--build", folder], check=True)


setup(ext_modules=[Extension("hoikernels._native", [])], cmdclass={"build_ext": CMakeBuild})
