"""The JSON of nccl-tests (`-J`) and of rccl-tests (`--output_format json`)."""

import math
from typing import Any

from lockstep.logs import names
from lockstep.logs.documents import Document
from lockstep.logs.model import Log, LoggedRun
from lockstep.logs.storage import Row
from lockstep.results.fields import Malformed, Record, child, children, items, name, number, whole
from lockstep.support.secrets import recorded_variables


def _is_false(value: object) -> bool:
    return value is False or value == "false"  # nccl-tests writes its booleans as text


def _wrong(value: object) -> int | None:
    if value is None or value == "N/A":
        return None
    try:
        return math.ceil(abs(float(str(value))))
    except (ValueError, OverflowError):
        raise Malformed("the count of wrong values is no number") from None


def _row(labels: Record, time_us: float | None, line: int, in_place: bool) -> Row:
    size = whole(labels, "size")
    if size is None or time_us is None or time_us < 0:
        raise Malformed("a result has no size or no time")
    dtype, op = names.dtype(name(labels, "type")), name(labels, "redop")
    return Row(line, size, time_us, in_place, dtype or None, op or "none")


def _rows(result: Record, line: int) -> list[Row]:
    rows = []
    for key in ("out_of_place", "in_place"):
        if figures := child(result, key):
            time_us = number(figures, "time" if "time" in figures else "cpu_time")
            row = _row(result, time_us, line, key == "in_place")
            row.algbw, row.busbw = number(figures, "alg_bw"), number(figures, "bus_bw")
            row.wrong = _wrong(figures.get("nwrong"))
            row.extra["count"] = whole(result, "count")
            rows.append(row)
    if not rows:
        raise Malformed("a result has no times")
    return rows


def _describe(run: LoggedRun, top: Record, log: Log) -> None:
    config = child(top, "config")
    devices = children(config, "devices") or children(top, "devices")
    for device in devices:
        log.add_name(run.hosts, name(device, "hostname"))
        log.add_name(run.devices, name(device, "device_info"))
    if any(names.AMD_GPU.search(device) for device in run.devices):
        run.tool, run.method = "rccl-tests", "rccl"
    # Only each process's first device is listed.
    per_process = int((number(config, "nthreads") or 1) * (number(config, "ngpus") or 1))
    if devices and per_process > 0:
        groups = [name(device, "group") for device in devices]
        last = max(number(device, "rank") or 0 for device in devices)
        ranks = math.ceil((last + 1) / per_process) * per_process
        run.ranks = ranks * groups.count(groups[0]) // len(groups)
    if config.get("blocking_collectives") in (True, "true"):
        run.pacing = "barrier"
    if version := number(top, "nccl_version"):
        run.library_version = names.nccl_version(int(version))
    if arguments := items(top, "args"):
        run.collective = names.collective_of_program(str(arguments[0]))
    log.facts.setdefault(
        "variables", recorded_variables([str(each)[:4000] for each in items(top, "env")[:4000]])
    )


def read_nccl_json(document: Document, log: Log) -> bool:
    top = document.value
    if not isinstance(top, dict) or not (
        "nccl_version" in top or {"args", "env"} <= top.keys() or {"config", "results"} <= top.keys()
    ):
        return False
    run = log.begin("nccl-tests", document.line, "nccl", "back_to_back")
    _describe(run, top, log)
    if "lockstep_version" in top:  # our own all_reduce_perf writes the same form
        run.tool, run.method, run.buffers = "Lockstep", name(top, "method"), None
    for index, result in enumerate(items(top, "results"), 1):
        try:
            run.rows.add(*_rows(result if isinstance(result, dict) else {}, document.line))
            run.collective = run.collective or names.collective(name(result, "experiment_name")) or None
        except Malformed as problem:
            log.could_not_read(document.line, f"result {index}: {problem}", run)
    bounds = child(top, "out_of_bounds")
    if not bounds or not document.is_whole:
        run.cut_off = "its JSON stops before the end"
    if number(bounds, "count") or _is_false(bounds.get("okay")):
        run.fail(document.line, f"Out of bounds values : {name(bounds, 'count')} FAILED")
    if any(_is_false(child(top, key).get("okay")) for key in top if key.startswith("average_bus")):
        run.fail(document.line, "The average bus bandwidth is below the least that was asked for.")
    # The list holds NCCL's last warning, which a run that ends well may have too.
    if run.cut_off and (errors := [str(error) for error in items(top, "errors") if error]):
        run.fail(document.line, errors[0])
    return True


def read_rccl_json(document: Document, log: Log) -> bool:
    """A list of results, or in older versions one a line."""
    results: list[Any] = document.value if isinstance(document.value, list) else [document.value]
    if not results or not all(isinstance(result, dict) and "busBw" in result for result in results):
        return False
    run = log.runs[-1] if log.runs and not isinstance(document.value, list) else None
    for result in results:
        collective = names.collective(name(result, "name")) or None
        ranks = int(number(result, "ranks") or 0) or None
        if not run or (run.tool, run.collective, run.ranks) != ("rccl-tests JSON", collective, ranks):
            run = log.begin("rccl-tests JSON", document.line, "rccl", "back_to_back")
            run.collective, run.ranks = collective, ranks
        run.cut_off = "" if document.is_whole else "its JSON stops before the end"
        run.unjudged = (
            "" if isinstance(document.value, list) else "this JSON does not show that the run ended"
        )
        try:
            row = _row(result, number(result, "time"), document.line, bool(result.get("inPlace")))
            row.algbw, row.busbw = number(result, "algBw"), number(result, "busBw")
            row.wrong = _wrong(result.get("wrong", result.get("#wrong")))
            run.rows.add(row)
        except Malformed as problem:
            log.could_not_read(document.line, str(problem), run)
    return True
