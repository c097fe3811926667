"""Only the pages need more than the standard library."""

import contextlib
import sys
from collections.abc import Iterator

from lockstep.support.errors import BadInput


class NoPlotting(BadInput):
    """What draws the pages is not installed."""


@contextlib.contextmanager
def importing_pages() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise NoPlotting(
            f"the page needs matplotlib and Jinja2, and {sys.executable} has no module '{error.name}'; "
            "run `pip install matplotlib Jinja2`, or install Debian's python3-matplotlib and python3-jinja2"
        ) from None
