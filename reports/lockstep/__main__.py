"""`python3 -m lockstep COMMAND`, to which the `lockstep` program forwards."""

import contextlib
import gc
import io
import signal
import sys

from lockstep.commands import compare, expect, import_logs, report
from lockstep.commands.parser import Parser
from lockstep.support.errors import BadInput
from lockstep.support.text import PrintableStream

_COMMANDS = {"report": report, "import": import_logs, "compare": compare, "expect": expect}


def _execute(arguments: list[str]) -> int:
    try:
        name = arguments[0] if arguments else ""
        if name not in _COMMANDS:
            raise BadInput(f"name one of the Python package's commands: {', '.join(_COMMANDS)}")
        command = _COMMANDS[name]
        parser = Parser(prog=f"lockstep {name}", description=command.__doc__, allow_abbrev=False)
        command.declare(parser)
        return int(command.execute(parser.read(arguments[1:])))
    except BadInput as error:
        print(f"lockstep: {error}", file=sys.stderr)
    except MemoryError:
        print("lockstep: out of memory; give fewer or smaller files, or allow more memory", file=sys.stderr)
    return 2


def main(arguments: list[str]) -> int:
    # Python has no stream where the descriptor was closed.
    out, errors = (PrintableStream(stream or io.StringIO()) for stream in (sys.stdout, sys.stderr))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(errors):
        return _execute(arguments)


if __name__ == "__main__":
    gc.set_threshold(1_000_000)  # records hold no cycles, and searching a million of them doubles the time
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape" if sys.stdout.encoding == "utf-8" else "replace")
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
