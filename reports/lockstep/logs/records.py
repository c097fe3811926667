"""Turns what logs say into result records."""

import shlex
from collections.abc import Iterator

from lockstep.logs import names
from lockstep.logs.ctest import with_settings
from lockstep.logs.model import Log, LoggedRun
from lockstep.logs.storage import Row
from lockstep.results.fields import Record
from lockstep.results.reader import SCHEMA
from lockstep.results.run import IMPORT_COMMAND
from lockstep.results.timings import bus_factor
from lockstep.support.text import counted, listed, show

_ONE_RANK = "one rank ran alone, so nothing crossed a link; was it built with MPI support?"


def _source(log: Log, line: int) -> str:
    """The end of a long path says most."""
    return show(f"{log.name if len(log.name) < 100 else '…' + log.name[-99:]}:{line}")


def _is_one_rank(run: LoggedRun) -> bool:
    return run.ranks == 1 or run.rows.crossed_a_link is False


def caveats(run: LoggedRun) -> list[str]:
    """Why its rows may prove less than they seem to."""
    return [_ONE_RANK] if _is_one_rank(run) else [run.unjudged] if run.unjudged else []


def why_incomplete(run: LoggedRun) -> str:
    rows = f"{counted(run.damaged_rows, 'row')} could not be read (from line {run.first_damaged_line})"
    return "; ".join(filter(None, (run.cut_off, rows if run.damaged_rows else "")))


def why_unchecked(run: LoggedRun, is_validated: bool) -> str:
    return "; ".join(
        caveats(run) + ([] if is_validated else [f"the log does not show that {run.tool} checked the values"])
    )


def _bandwidths(run: LoggedRun, row: Row) -> tuple[float | None, float | None]:
    factor = bus_factor(run.collective or "", run.ranks or 0)
    if row.algbw is not None or not row.time_us:
        return row.algbw, row.busbw
    if row.busbw is not None:
        return row.busbw / factor if factor else None, row.busbw
    collective = (run.collective or "").removesuffix("v").removesuffix("_")
    shares = run.ranks if collective in run.sizes.per_rank else 1
    if not shares or collective in run.sizes.unclear:
        return None, None
    algbw = shares * row.bytes / row.time_us / 1e3
    return algbw, None if factor is None else factor * algbw


def _repeat(collective: str, row: Row) -> str:
    """To be started as the logged run was."""
    program = {"all_to_all": "alltoall", "all_to_all_v": "alltoallv", "send_receive": "sendrecv"}.get(
        collective, collective
    )
    size, dtype = str(row.bytes), names.nccl_dtype(row.dtype or "all")
    words = [f"{program}_perf", "-b", size, "-e", size, "-d", dtype]
    return shlex.join(words + (["-o", row.op] if row.op and row.op != "none" else []))


def _timing(run: LoggedRun, row: Row) -> Record:
    algbw, busbw = _bandwidths(run, row)
    timing: Record = {
        "dtype": row.dtype,
        "op": row.op,
        "bytes": row.bytes,
        "in_place": row.in_place,
        "time_us": row.time_us,
        "algbw": algbw,
        "busbw": busbw,
        "buffers": run.buffers,
        "pacing": run.pacing,
        "wrong": row.wrong,
    }
    if run.memory:
        timing["memory"] = run.memory
    if row.wrong and run.collective and run.tool.endswith("ccl-tests"):
        timing["repeat"] = _repeat(run.collective, row)
    return timing | row.extra


def _checks(run: LoggedRun) -> Iterator[Record]:
    for (dtype, op), wrong in (run.rows.wrong_by_case or {(None, None): None}).items():
        if run.failure or wrong:
            status, detail = "fail", run.failure or "Some rows have wrong values."
        else:
            detail = why_unchecked(run, wrong is not None) or (
                why_incomplete(run) and "the run is incomplete"
            )
            status = "skip" if detail else "pass"
        yield {"dtype": dtype, "op": op, "status": status, "detail": detail or None}


def _run_records(log: Log, run: LoggedRun) -> Iterator[Record]:
    source, method = _source(log, run.line), run.method or None
    subject = {"method": method, "collective": run.collective, "ranks": run.ranks}
    where = {"stage": "import", "logged_run": source, "host": listed(sorted(run.hosts), 4) or None}
    if run.tool:
        tool = f"{run.tool} {run.tool_version or ''}".strip()
        library = {"version": run.library_version, "transports": sorted(run.transports), "source": source}
        yield {"kind": "method", "method": method, "available": True, "tool": tool, **library}
    for row in run.rows:
        place = where if row.wrong else {}
        yield {"kind": "timing", **subject, **_timing(run, row), **place, "source": _source(log, row.line)}
    for check in _checks(run):
        yield {"kind": "check", **subject, **check, **where, "source": source}
    for reason in run.left_out:
        yield {"kind": "not_tested", "stage": "import", "method": method, "reason": f"{source}: {reason}"}
    if (reason := why_incomplete(run)) and not run.failure:
        yield {"kind": "incomplete", "message": f"The run at {source} is not whole: {reason}."}


def _environment(logs: list[Log]) -> Record:
    runs = [run for log in logs for run in log.runs]
    environment: Record = {"kind": "environment", "schema": SCHEMA, "command": IMPORT_COMMAND}
    environment["logs"] = [show(log.name) for log in logs]
    if hosts := sorted(set().union(*(run.hosts for run in runs))):
        environment["host"] = listed(hosts, 64)
    if devices := sorted(set().union(*(run.devices for run in runs))):
        environment["gpu"] = listed(devices)
    for log in reversed(logs):
        environment |= log.facts
    return environment


def import_records(logs: list[Log]) -> Iterator[Record]:
    """All but the end record."""
    yield _environment(logs)
    settings = {name: each for log in logs for name, each in log.shard_settings.items()}
    for log in logs:
        for run in log.runs:
            yield from _run_records(log, run)
        for shard in log.shards:
            yield with_settings(shard, settings.get(shard["name"], {}))
        if log.unread_count:
            # The lines' text stays out: a job's output may hold anything, secrets included.
            first = listed([str(number) for number, _ in sorted(log.unread)], 10)
            count = counted(log.unread_count, "unreadable line")
            yield {"kind": "note", "message": f"{show(log.name)}: {count}, such as {first}."}
