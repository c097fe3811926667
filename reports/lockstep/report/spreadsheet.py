"""The verdict, and the timings, as CSV."""

import csv
import io
from collections.abc import Iterator

from lockstep.report.summary import Summary
from lockstep.results.verdict import Verdict, method_verdicts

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


def _rows(verdict: Verdict) -> Iterator[tuple[object, ...]]:
    yield "verdict", verdict.outcome.value, "", "", "", verdict.headline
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
    for method, method_verdict in method_verdicts(verdict.run).items():
        yield "method", method_verdict, "", method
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
    for verdict in summary.verdicts:
        for row in _rows(verdict):
            writer.writerow(
                [*map(_without_formula, (verdict.run.label, *row)), *[""] * (len(_COLUMNS) - 1 - len(row))]
            )
    return text.getvalue()
