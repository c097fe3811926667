"""The verdict, and the timings, as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator

from lockstep.report.summary import Summary
from lockstep.results.method_verdict import OUT_OF_TIME
from lockstep.results.verdict import Verdict

_COLUMNS = (
    "run",
    "row",
    "status",
    "suite",
    "method",
    "where",
    "detail",
    "repeat",
    "count",
    "bytes",
    "time_us",
    "busbw",
)


def _without_formula(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and (
        value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    )
    return f"'{value}" if is_formula else value


def _verdict_row(verdict: Verdict) -> tuple[object, ...]:
    return "verdict", verdict.outcome.value, "", "", "", verdict.headline


def _method_rows(verdict: Verdict) -> Iterator[tuple[object, ...]]:
    for method, its in verdict.methods.items():
        detail = OUT_OF_TIME if verdict.run.coverage.ran_out_of_time(method) else ""
        yield "method", its.value, "", method, "", detail


def _rows(verdict: Verdict) -> Iterator[tuple[object, ...]]:
    yield _verdict_row(verdict)
    for row, findings in (("finding", verdict.failures), ("known_bug", verdict.known_bugs)):
        for found in findings:
            yield (
                row,
                found.status,
                found.suite,
                found.method,
                "; ".join(found.places),
                found.description,
                found.repeat,
                found.count,
            )
    yield from _method_rows(verdict)
    for method, network in verdict.run.networks.items():
        for node in network.nodes.values():
            yield "node", node.verdict, "links", method, node.host, node.message
    for gap in verdict.run.gaps:
        yield "missing", "incomplete", "", "", "", gap
    for line in verdict.not_tested:
        yield "not_tested", "skip", "", "", "", line
    for (method, suite, status), count in verdict.run.status_counts.items():
        yield "total", status, suite, method, "", "", "", count
    for series in verdict.run.timings.series():
        labels = (series.label, str(series.workload), str(series.mode))
        for point in verdict.run.timings.curve(series):
            yield (
                "timing",
                "",
                "bench",
                *labels,
                "",
                len(point.measurements),
                point.bytes,
                point.time_us,
                point.busbw,
            )


def render_csv(summary: Summary) -> str:
    text = io.StringIO()
    # Quoted, so that a spreadsheet that splits at semicolons finds no formula after one.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_COLUMNS)

    def write(label: str, rows: Iterable[tuple[object, ...]]) -> None:
        for row in rows:
            writer.writerow([*map(_without_formula, (label, *row)), *[""] * (len(_COLUMNS) - 1 - len(row))])

    for verdict in summary.verdicts:
        write(verdict.run.label, _rows(verdict))
    if len(summary.runs) > 1:
        write(summary.whole.run.label, [_verdict_row(summary.whole), *_method_rows(summary.whole)])
    return text.getvalue()
