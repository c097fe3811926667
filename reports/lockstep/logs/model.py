"""What a log says, whichever tool wrote it. None is what it does not say."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from lockstep.logs.storage import Rows, Storage
from lockstep.results.fields import Record
from lockstep.support.secrets import MASK, is_tuning_variable, mask_secrets
from lockstep.support.text import clip, show

_MOST_SHOWN = 10
_LONGEST_NAME = 80
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]+)=("[^"]*"?|'[^']*'?|\S+)""")


class Sizes(NamedTuple):
    """What a tool's size counts, if not the whole buffer. A collective stands for its `_v` form too."""

    per_rank: tuple[str, ...] = ("all_gather", "all_to_all", "gather", "scatter")
    unclear: tuple[str, ...] = ("reduce_scatter",)
    """These differ between the tool's versions."""


@dataclass(slots=True)
class LoggedRun:
    """One run of a benchmark, as a log shows it."""

    tool: str
    line: int
    method: str
    pacing: str | None
    rows: Rows
    collective: str | None = None
    ranks: int | None = None
    sizes: Sizes = field(default_factory=Sizes)
    """For working out the bandwidths that it does not print."""
    buffers: str | None = "reused"
    memory: str | None = None
    """Where the buffers lie, if not in the memory that the library usually takes."""
    tool_version: str | None = None
    library_version: str | None = None
    hosts: set[str] = field(default_factory=set)
    devices: set[str] = field(default_factory=set)
    transports: set[str] = field(default_factory=set)
    failure: str = ""
    cut_off: str = ""
    """Why the run is not known to be whole. Readers clear it when they see the run end."""
    unjudged: str = ""
    """Why right values in every row do not make it a pass."""
    is_method_guessed: bool = False
    left_out: list[str] = field(default_factory=list)
    damaged_rows: int = 0
    first_damaged_line: int = 0

    def fail(self, line: int, message: str) -> None:
        """The first failure is the cause."""
        self.failure = self.failure or f"Line {line}: {excerpt(message)}"


@dataclass
class Log:
    """All that one file holds."""

    name: str
    storage: Storage
    facts: Record = field(default_factory=dict)
    """Fields of the environment record, from the first run that gives each."""
    runs: list[LoggedRun] = field(default_factory=list)
    shards: list[Record] = field(default_factory=list)
    shard_settings: dict[str, Record] = field(default_factory=dict)
    """By the shard's name."""
    unread_count: int = 0
    unread: list[tuple[int, str]] = field(default_factory=list)
    """The first lines that meant nothing to any reader, damaged rows first."""

    def begin(
        self, tool: str, line: int, method: str, pacing: str | None = None, cut_off: str = ""
    ) -> LoggedRun:
        self.storage.count("runs")
        self.runs.append(LoggedRun(tool, line, method, pacing, Rows(self.storage), cut_off=cut_off))
        return self.runs[-1]

    def add_name(self, names: set[str], name: str) -> None:
        """To a run's hosts, devices or transports."""
        if name and (name := clip(excerpt(name), _LONGEST_NAME)) not in names:
            self.storage.count("names of hosts, devices and transports")
            names.add(name)

    def leave_out(self, run: LoggedRun, reason: str) -> None:
        self.storage.count("checks and tests")
        run.left_out.append(reason)

    def could_not_read(self, line: int, text: str, row_of: LoggedRun | None = None) -> None:
        self.unread_count += 1
        if row_of:
            row_of.damaged_rows += 1
        if row_of and row_of.damaged_rows == 1:
            row_of.first_damaged_line = line
            self.unread = [(line, excerpt(text)), *self.unread][:_MOST_SHOWN]
        elif len(self.unread) < _MOST_SHOWN:
            self.unread.append((line, excerpt(text)))


def excerpt(text: str) -> str:
    """A shell quotes a command that crashed, with its variables. As ever, only tuning variables are kept."""
    line = mask_secrets(" ".join(text[:2000].split()))
    return show(
        _ASSIGNMENT.sub(
            lambda found: found[0] if is_tuning_variable(found[1]) else f"{found[1]}={MASK}", line
        ),
        300,
    )
