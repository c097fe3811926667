"""`python3 -m lockstep COMMAND`, to which the `lockstep` program forwards."""

import argparse
import gc
import io
import re
import signal
import sys
from itertools import takewhile

from lockstep.commands import compare, expect, import_logs, report
from lockstep.errors import BadInput
from lockstep.text import printable

_COMMANDS = {"report": report, "import": import_logs, "compare": compare, "expect": expect}


def _refuse_unknown_flags(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    """argparse would first complain of a missing argument, and never name the flag."""
    for word in takewhile(lambda word: word != "--", arguments):
        if re.fullmatch(r"--[\w-]+", word) and word not in parser._option_string_actions:
            parser.error(f"unknown arguments: {word}")


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="lockstep", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        own = commands.add_parser(name, help=command.__doc__, description=command.__doc__, allow_abbrev=False)
        own.set_defaults(execute=command.execute, parser=own)
        command.declare(own)
        if arguments[:1] == [name]:
            _refuse_unknown_flags(own, arguments[1:])
    options, unknown = parser.parse_known_args(arguments)
    if unknown:
        options.parser.error(f"unknown arguments: {' '.join(unknown)}")
    try:
        return int(options.execute(options))
    except BadInput as error:
        print(printable(f"lockstep {options.command}: {error}"), file=sys.stderr)
        return 2


if __name__ == "__main__":
    gc.set_threshold(1_000_000)  # records hold no cycles, and searching a million of them doubles the time
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape" if sys.stdout.encoding == "utf-8" else "replace")
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
