"""Starts the `hoikernels` command. It lies outside the package, to run before torch is loaded."""

import gc
import os


def main() -> None:
    # Threads that spin while they wait slow training many times over if other work shares a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    # Modules are never garbage. Searching torch's for it would take a fifth of a short command.
    gc.disable()
    from hoikernels import cli

    gc.freeze()
    gc.enable()
    cli.main()
