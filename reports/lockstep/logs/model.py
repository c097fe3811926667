"""What a log says, whichever tool wrote it. None is what it does not say."""

import re
from dataclasses import dataclass, field

from lockstep.results.fields import Record
from lockstep.secrets import MASK, is_tuning_variable, mask_secrets
from lockstep.text import show

_MOST_SHOWN = 10
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]+)=("[^"]*"?|'[^']*'?|\S+)""")


@dataclass(slots=True)
class Row:
    """One time at one size."""

    line: int
    bytes: int
    time_us: float
    in_place: bool = False
    dtype: str | None = None
    op: str | None = None
    algbw: float | None = None
    busbw: float | None = None
    wrong: int | None = None
    """Wrong values, or 1 where the tool only says that some were. None where it did not look."""
    extra: Record = field(default_factory=dict)
    """Further fields of the timing record."""


@dataclass
class LoggedRun:
    tool: str
    line: int
    method: str
    pacing: str | None = None
    collective: str | None = None
    ranks: int | None = None
    buffers: str | None = "reused"
    rows: list[Row] = field(default_factory=list)
    tool_version: str | None = None
    library_version: str | None = None
    hosts: set[str] = field(default_factory=set)
    devices: set[str] = field(default_factory=set)
    transports: set[str] = field(default_factory=set)
    facts: Record = field(default_factory=dict)
    """Fields of the environment record."""
    failure: str = ""
    cut_off: str = ""
    """Why the run is not known to be whole. Readers clear it when they see the run end."""
    unjudged: str = ""
    """Why right values in every row do not make it a pass."""
    left_out: list[str] = field(default_factory=list)
    damaged: list[int] = field(default_factory=list)
    """The lines of rows that could not be read."""

    def fail(self, line: int, message: str) -> None:
        """The first failure is the cause."""
        self.failure = self.failure or f"Line {line}: {excerpt(message)}"


@dataclass
class Log:
    name: str
    runs: list[LoggedRun] = field(default_factory=list)
    shards: list[Record] = field(default_factory=list)
    shard_settings: dict[str, Record] = field(default_factory=dict)
    """By the shard's name."""
    unread_count: int = 0
    unread: list[tuple[int, str]] = field(default_factory=list)
    """The first lines that meant nothing to any reader, damaged rows first."""

    def begin(self, run: LoggedRun) -> LoggedRun:
        self.runs.append(run)
        return run

    def could_not_read(self, line: int, text: str, row_of: LoggedRun | None = None) -> None:
        self.unread_count += 1
        if row_of:
            row_of.damaged.append(line)
        if row_of and len(row_of.damaged) == 1:
            self.unread = [(line, excerpt(text)), *self.unread][:_MOST_SHOWN]
        elif len(self.unread) < _MOST_SHOWN:
            self.unread.append((line, excerpt(text)))


def excerpt(text: str) -> str:
    """A shell quotes a command that crashed, with its variables. As ever, only tuning variables are kept."""
    line = mask_secrets(" ".join(text[:2000].split()))
    return show(
        _ASSIGNMENT.sub(lambda found: found[0] if is_tuning_variable(found[1]) else f"{found[1]}={MASK}", line), 300
    )
