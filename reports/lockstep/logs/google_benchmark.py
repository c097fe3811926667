"""Google Benchmark's JSON. A benchmark's name stands where a collective's would."""

import re
import statistics

from lockstep.logs.documents import Document
from lockstep.logs.model import Log, LoggedRun, excerpt
from lockstep.logs.storage import Row
from lockstep.results.fields import Record, child, children, name, number, positive

_MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}
_SETTINGS = re.compile(
    r"/(?:real_time|manual_time|process_time|(?:min_time|min_warmup_time|repeats|iterations):[^/]*)"
)
_ARGUMENT = re.compile(r"/(?:\w+:)?(\d{1,18})(?=/|$)")


def _time_us(entry: Record, key: str) -> float | None:
    time, unit = number(entry, key), _MICROSECONDS.get(name(entry, "time_unit") or "ns")
    return None if time is None or time < 0 or unit is None else time * unit


def _bytes(entry: Record, title: str) -> int:
    """Only a rate is recorded, over the clock that the benchmark chose. 0 where it counts no bytes."""
    time_us = _time_us(entry, "real_time" if re.search("/(real|manual)_time", title) else "cpu_time")
    return round((positive(entry, "bytes_per_second") or 0) * (time_us or 0) / 1e6)


def _family(title: str, size: int) -> str:
    """Without the argument that is the size, so that a sweep makes one curve."""
    title = _SETTINGS.sub("", title)
    sizes = [found for found in _ARGUMENT.finditer(title) if "threads:" not in found[0]]
    if (
        len(sizes) == 1
        and size
        and any(int(sizes[0][1]) * width == size for width in (1, 2, 3, 4, 8, 12, 16, 24))
    ):
        return title[: sizes[0].start()] + title[sizes[0].end() :]
    return title


def _measurements(entries: list[Record]) -> list[Record]:
    """The repetitions, or where only aggregates were reported, the one that is typical."""
    for aggregate in ("", "median", "mean"):
        if found := [entry for entry in entries if name(entry, "aggregate_name") == aggregate]:
            return found
    return []


def _read_benchmark(title: str, entries: list[Record], run: LoggedRun, log: Log) -> None:
    if failed := next((entry for entry in entries if entry.get("error_occurred")), None):
        run.fail(run.line, f"{title}: {name(failed, 'error_message')}")
    elif skipped := next((entry for entry in entries if entry.get("skipped")), None):
        log.leave_out(run, excerpt(f"{title}: {name(skipped, 'skip_message')}"))
    elif measured := _measurements(entries):
        times = [time for entry in measured if (time := _time_us(entry, "real_time")) is not None]
        if len(times) < len(measured):
            log.could_not_read(run.line, f"{title} has no time", run)
            return
        log.storage.count("checks and tests")  # each may be a curve of its own
        size = _bytes(measured[0], title)
        row = Row(run.line, size, statistics.median(times), extra={"collective": _family(title, size)})
        if size and row.time_us:
            row.algbw = size / row.time_us / 1e3
        if len(times) > 1:
            row.extra["launches_us"] = times
        run.rows.add(row)


def read_google_benchmark(document: Document, log: Log) -> bool:
    top = document.value
    if not isinstance(top, dict) or not ("benchmarks" in top or "num_cpus" in child(top, "context")):
        return False
    run = log.begin("Google Benchmark", document.line, "benchmark", "back_to_back")
    context = child(top, "context")
    log.add_name(run.hosts, name(context, "host_name"))
    run.tool_version = name(context, "library_version") or None
    log.facts.setdefault("cores", number(context, "num_cpus"))
    run.cut_off = "" if document.is_whole else "its JSON stops before the end"
    by_title: dict[str, list[Record]] = {}
    for entry in children(top, "benchmarks"):
        by_title.setdefault(str(entry.get("run_name") or entry.get("name"))[:300], []).append(entry)
    for title, entries in by_title.items():
        _read_benchmark(title, entries, run, log)
    return True
