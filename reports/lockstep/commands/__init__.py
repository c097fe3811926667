"""Each command parses, calls and prints."""

import sys

if sys.version_info < (3, 10):  # noqa: UP036
    print("lockstep: this command needs Python 3.10 or later; only the recorders run on 3.9", file=sys.stderr)
    sys.exit(2)
