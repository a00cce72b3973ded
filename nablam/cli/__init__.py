"""The command line."""

import atexit
import gc
import os
import sys


def main() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed, as by `>&-`.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        getattr(sys, name).reconfigure(encoding="utf-8", errors="backslashreplace")
    # Imports make no garbage, and at the exit none matters. Looking for it would take a quarter of a short run.
    gc.disable()
    atexit.register(gc.freeze)
    from nablam.cli.endings import failures_reported
    from nablam.cli.group import nablam
    from nablam.driver import room

    with failures_reported(), room():
        gc.enable()
        sys.exit(nablam.main(prog_name="nablam", standalone_mode=False))
