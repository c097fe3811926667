"""Which methods of several runs are the same thing, and what the runs add up to."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lockstep.results.fields import Record, child, name
from lockstep.results.readings import grouped
from lockstep.results.run import Run
from lockstep.results.tuning import can_tune
from lockstep.support.text import clip, counted, listed, printable, show, words_of

_OWN_LIBRARY = "Lockstep"


class Identity(NamedTuple):
    """Methods that agree in all of these are one stack, whatever they were called."""

    base_method: str
    library: str = ""
    version: str = ""
    path: str = ""
    variables: tuple[tuple[str, str], ...] = ()
    """A variant's own, and those of the environment in which the runs differ."""
    hosts: int = 0
    """How many it ran on, if the runs differ in that."""


@dataclass(eq=False)
class Stack:
    """A method with its library and settings."""

    identity: Identity
    typed: list[str] = field(default_factory=list)
    """The names that the runs gave it."""
    distinction: str = ""
    """What tells it from another stack of the same library and name."""

    @property
    def heading(self) -> str:
        base_method, library, version, *_ = self.identity
        return words_of(library or base_method, version)

    @property
    def variables(self) -> str:
        return printable(" ".join(f"{key}={value}" for key, value in self.identity.variables))

    @property
    def _names(self) -> str:
        hosts = counted(self.identity.hosts, "host") if self.identity.hosts else ""
        return ", ".join(filter(None, (listed(self.typed, 3), hosts, self.distinction)))

    @property
    def beside(self) -> str:
        """What stands beside the heading."""
        return "" if not self.identity.library and self._names == self.identity.base_method else self._names

    @property
    def title(self) -> str:
        return f"{self.heading} ({self.beside})" if self.beside else self.heading

    @property
    def label(self) -> str:
        """For sentences and legends. No two stacks have the same."""
        return self._names if self.identity.library in ("", _OWN_LIBRARY) else self.title


def _variables(record: Record) -> dict[str, str]:
    found = child(record, "variables")
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in found.items()}


def _identity(typed: str, records: list[Record]) -> Identity:
    """Logs that were imported together may be of several versions."""
    base_method, library, version, path = (
        listed(sorted({show(record.get(key), 300) for record in records} - {""}), 3)
        for key in Identity._fields[:4]
    )
    if library == _OWN_LIBRARY:  # ctest's shards hold the same engines as the command beside them
        path = path.removesuffix("-shards")
    variables = tuple(sorted(_variables(records[-1]).items()))
    return Identity(base_method or typed.partition("@")[0], library, version, path, variables)


def _differing_variables(runs: list[Run]) -> dict[Run, dict[str, str]]:
    """Each run's tuning variables, without those that all the runs which record any have alike."""
    recorded = [set(_variables(run.environment).items()) for run in runs if "variables" in run.environment]
    alike = set.intersection(*recorded) if recorded else set()
    return {run: dict(_variables(run.environment).items() - alike) for run in runs}


def _as_run(identity: Identity, environment: dict[str, str], hosts: int) -> Identity:
    """With the circumstances of one run. A variant's own variables override the environment's."""
    inherited = {key: value for key, value in environment.items() if can_tune(key, identity.library)}
    variables = inherited | dict(identity.variables)
    return identity._replace(variables=tuple(sorted(variables.items())), hosts=hosts)


def _identities(run: Run) -> dict[str, Identity | None]:
    """By typed name. None where the run does not say which library it was."""
    available = (record for record in run.of_kind("method") if record.get("available") is not False)
    declared = grouped(available, lambda record: name(record, "method"))
    used = [
        *declared,
        *(method for method, suite, _ in run.status_counts if suite != "expect"),
        *(
            name(each, "method")
            for kind in ("accumulation", "reset", "goodput")
            for each in run.of_kind(kind)
        ),
    ]
    unavailable = run.unavailable_methods.keys() - declared.keys()
    return {
        typed: _identity(typed, declared[typed]) if typed in declared else None
        for typed in dict.fromkeys(used)
        if typed and typed not in unavailable
    }


def _distinctions(group: list[Stack]) -> list[str]:
    """The first part that suffices. A path is long, so it comes last."""
    for values in (
        [stack.identity.version for stack in group],
        [stack.variables for stack in group],
        [stack.identity.base_method for stack in group],
        [stack.identity.path for stack in group],
        [words_of(stack.variables, stack.identity.path) for stack in group],
    ):
        clipped = [clip(value, 120) for value in values]
        if len(set(clipped)) == len(group):
            return clipped
    return [f"#{number}" for number in range(1, len(group) + 1)]


def _tell_apart(stacks: list[Stack]) -> None:
    alike = grouped(stacks, lambda stack: stack.label)
    for group in (group for group in alike.values() if len(group) > 1):
        for stack, distinction in zip(group, _distinctions(group), strict=True):
            stack.distinction = distinction


def name_stacks(runs: list[Run]) -> list[Stack]:
    """Finds the stacks, and tells each run their labels."""
    found = {run: _identities(run) for run in runs}
    declared: dict[str, set[Identity]] = {}
    for typed, identity in (each for its in found.values() for each in its.items()):
        if identity:
            declared.setdefault(typed, set()).add(identity)
    stacks: dict[Identity, Stack] = {}
    members = []
    tuning = _differing_variables(runs)
    host_counts = {len(run.hosts) for run in runs} - {0}
    for run in runs:
        for typed, identity in found[run].items():
            # A run that names no library used the one that the others name, if they agree.
            known = declared.get(typed, set())
            identity = identity or (min(known) if len(known) == 1 else Identity(typed))
            identity = _as_run(identity, tuning[run], len(run.hosts) if len(host_counts) > 1 else 0)
            stack = stacks.setdefault(identity, Stack(identity))
            if typed not in stack.typed:
                stack.typed.append(typed)
            members.append((run, typed, stack))
    _tell_apart(list(stacks.values()))
    for run, typed, stack in members:
        run.names[typed] = stack.label
    return list(stacks.values())


def combine(runs: list[Run]) -> Run:
    """As much of the runs as a verdict needs, as if they were one. Its methods are the stacks' labels."""
    whole = Run(Path(), runs[0].label if len(runs) == 1 else f"{len(runs)} runs")
    tested = {suite for run in runs for _, suite, status in run.status_counts if status != "left_out"}
    for run in runs:
        for (method, suite, status), count in run.status_counts.items():
            whole.status_counts[run.named(method), suite, status] += count
        for (method, suite, reason), subject in run.skipped.items():
            was_left_out = not method and not any(
                its == suite and status != "left_out" for _, its, status in run.status_counts
            )
            if not (was_left_out and suite in tested):  # else another run made up for it
                whole.skipped[run.named(method), suite, reason] = subject
        where = run.label if run.is_one_of_several else ""
        whole.failures.merge(run.failures, run.named, where)
        whole.known_bugs.merge(run.known_bugs, run.named, where)
        whole.data_movement.merge(run.data_movement, run.named)
        whole.coverage.merge(run.coverage, run.named)
        whole.names.update({label: label for label in run.names.values()})
        whole.gaps += [f"{where}: {gap}" if where else gap for gap in run.gaps]
        whole.kinds += run.kinds
        whole.steps.update(run.steps)
        whole.networks.update({run.title(run.named(method)): its for method, its in run.networks.items()})
        whole.records.setdefault("method", []).extend(run.of_kind("method"))
    return whole
