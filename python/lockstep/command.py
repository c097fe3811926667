"""The `lockstep` that pip puts on PATH. It becomes the real program, which lies in this package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "lockstep"
    # This Python has the package, and what its reports need.
    os.environ.setdefault("LOCKSTEP_PYTHON", sys.executable)
    # Python ignores these, and the program and its ranks would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [str(program), *sys.argv[1:]])
