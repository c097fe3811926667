"""The page's tables. Each has a budget, so that the page stays small whatever the results hold."""

import heapq
import html
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lockstep.results.fields import Record, as_number, name, number
from lockstep.results.findings import is_failure
from lockstep.results.run import Run, records_of
from lockstep.results.verdict import Outcome, Verdict
from lockstep.support.text import figure, listed, show, size

_MOST_ROWS = 2000
_MOST_COLUMNS = 14
_MOST_RUNS_AS_COLUMNS = 4
_CHECK_SUITES = ("check", "import")
_MARKUP_PER_CELL = 40
_HEADINGS = {
    "samples_per_second": "samples/s",
    "alone_samples_per_second": "with no communication",
    "undisturbed_samples_per_second": "undisturbed",
    "launches_samples_per_second": "launches",
    "timeout_seconds": "timeout (s)",
    "seconds": "time (s)",
    "algbw": "bandwidth (GB/s)",
    "busbw": "bus bandwidth (GB/s)",
}


class Value(NamedTuple):
    """One cell of a table."""

    text: str
    order: float | None = None
    """What a number sorts by."""
    status: str = ""


class Table:
    """The rows that fit in a budget of bytes, without the columns that are empty throughout."""

    def __init__(
        self, title: str, columns: list[str], rows: Iterable[Sequence[object]], total: int, budget: int
    ) -> None:
        self.title = title
        self.total = total
        """How many rows there are in all."""
        kept = []
        for row in itertools.islice(rows, _MOST_ROWS):
            values = [_value(value) for value in row]
            budget -= sum(len(html.escape(value.text).encode()) + _MARKUP_PER_CELL for value in values)
            if budget < 0:
                break
            kept.append(values)
        used = [index for index in range(len(columns)) if any(row[index].text for row in kept)]
        self.columns = [columns[index] for index in used]
        self.rows = [[row[index] for index in used] for row in kept]


def _value(value: object) -> Value:
    return value if isinstance(value, Value) else Value(show(value, 600), as_number(value))


def _status(status: str) -> Value:
    if status == "known":
        return Value("wrong: known bug", status=status)
    return Value(status, status="fail" if status and is_failure(status) else status)


def _label(run: Run) -> str:
    return run.label if run.is_one_of_several else ""


def case_table(runs: list[Run]) -> Table:
    """Failures first."""
    cases = (
        (run, case, status)
        for run in runs
        for case, status in run.cases.items()
        if case.suite in _CHECK_SUITES
    )
    first = heapq.nsmallest(_MOST_ROWS, cases, key=lambda each: (not is_failure(each[2]), each[2] != "known"))
    rows = (
        (_status(status), _label(run), run.named(case.method), *case[2:5], case.ranks or None)
        for run, case, status in first
    )
    total = sum(case.suite in _CHECK_SUITES for run in runs for case in run.cases)
    columns = ["status", "run", "method", "collective", "type", "op", "ranks"]
    return Table("Checked cases", columns, rows, total, 800_000)


def run_table(verdicts: list[Verdict]) -> Table:
    """The worst first."""
    ordered = sorted(verdicts, key=lambda each: list(Outcome).index(each.outcome))
    rows = ((Value(each.word, status=each.outcome.value), each.run.label, each.headline) for each in ordered)
    return Table("Each run", ["verdict", "run", "summary"], rows, len(verdicts), 400_000)


def node_table(runs: list[Run]) -> Table:
    networks = [(run, method, network) for run in runs for method, network in run.networks.items()]
    rows = (
        (
            node.host,
            Value(node.verdict, status="fail" if node.is_rejected else node.status),
            _label(run),
            run.named(method),
            node.sends,
            node.receives,
            node.latency_us,
            "" if node.message == f"{node.host} is good" else node.message,
        )
        for run, method, network in networks
        for node in network.rejected_first
    )
    columns = ["host", "verdict", "run", "method", "sends (GB/s)", "receives (GB/s)", "latency (µs)", "why"]
    total = sum(len(network.nodes) for _, _, network in networks)
    return Table("Verdict for each host", columns, rows, total, 800_000)


def _timing_rows(runs: list[Run]) -> Iterator[Sequence[object]]:
    for run in runs:
        for series in run.timings.series():
            for point in run.timings.curve(series):
                low, high = point.spread_us
                yield (
                    _label(run),
                    run.named_series(series).label,
                    Value(size(point.bytes), point.bytes),
                    float(point.time_us),
                    Value(f"{figure(low)} to {figure(high)}" if low < high else "", high / low),
                    max((float(each.p99_us) for each in point.measurements if each.p99_us), default=None),
                    point.busbw,
                    str(series.workload),
                    str(series.mode),
                )


def timing_table(runs: list[Run]) -> Table:
    columns = [
        "run",
        "method",
        "size",
        "time (µs)",
        "spread (µs)",
        "p99 (µs)",
        "bus bandwidth (GB/s)",
        "workload",
        "mode",
    ]
    return Table(
        "Timings", columns, _timing_rows(runs), sum(run.timings.count_points() for run in runs), 1_000_000
    )


def _heading(key: str) -> str:
    for suffix, unit in (("_ms", "ms"), ("_us", "µs")):
        if key.endswith(suffix):
            key = f"{key.removesuffix(suffix)} ({unit})"
    return _HEADINGS.get(key) or show(key, 60).replace("_", " ")


def _field(record: Record, key: str) -> object:
    if key == "status":
        return _status(show(record.get(key), 40))
    if key in ("accuracy", "share") and (share := number(record, key)) is not None:
        return Value(f"{share:.1%}", share)
    if key == "samples_per_second" and record.get("purpose") == "exact":
        return None  # no benchmark's figure
    value = record.get(key)
    if key == "recovery" and value in ("restart", "in_place"):
        return "in place" if value == "in_place" else "restart from a checkpoint"
    if isinstance(value, list):
        return ", ".join(show(each, 100) for each in value[:100])
    return None if value == {} else value


def record_table(title: str, kind: str, runs: list[Run], first: Sequence[str] = ()) -> Table:
    """Every field of the records of one kind, known to this version or not."""
    records = records_of(runs, kind)
    fields = dict.fromkeys([*first, *(key for _, record in records for key in record)])
    keys = [key for key in fields if key != "kind"][:_MOST_COLUMNS]
    if kind not in ("method", "ratio"):  # which tie the names that were typed to something
        records = [(run, {**each, "method": run.named(name(each, "method"))}) for run, each in records]
    rows = ([_label(run), *(_field(record, key) for key in keys)] for run, record in records)
    return Table(title, ["run", *map(_heading, keys)], rows, sum(run.kinds[kind] for run in runs), 80_000)


def _facts(environment: Record) -> dict[str, object]:
    facts: dict[str, object] = {}
    for key, value in environment.items():
        if isinstance(value, dict):
            facts |= {
                inner if key == "variables" else f"{key}: {inner}": each for inner, each in value.items()
            }
        elif key == "memory_bytes" and (count := as_number(value)):
            facts["memory"] = size(count)
        elif key not in ("kind", "schema"):
            facts[key.replace("_", " ")] = _field(environment, key)
    return facts


def environment_table(runs: list[Run]) -> Table:
    facts = [_facts(run.environment) for run in runs]
    keys = list(dict.fromkeys(key for found in facts for key in found))
    if len(runs) > _MOST_RUNS_AS_COLUMNS:
        values = ((key, dict.fromkeys(show(found.get(key), 200) for found in facts)) for key in keys)
        pairs = ([key, listed([each or "not set" for each in its], 3)] for key, its in values)
        return Table("Machine and settings", ["setting", "values"], pairs, len(keys), 200_000)
    rows = ([key, *(show(found.get(key)) for found in facts)] for key in keys)
    columns = ["setting", *(_label(run) or "value" for run in runs)]
    return Table("Machine and settings", columns, rows, len(keys), 200_000)
