"""The tables of ds_bench, which times DeepSpeed's or PyTorch's calls and checks no values."""

import re

from lockstep.logs import names
from lockstep.logs.lines import Line
from lockstep.logs.model import Log, LoggedRun
from lockstep.logs.storage import Row

_TITLE = re.compile(r"-+ Performance of (\w{1,60}) on (\d{1,9}) devices")
_HEADING = re.compile(
    r"Size \(Bytes\)\s+Description\s+Duration(\s\(us\))?\s+Throughput \(G([bB])ps\)\s+BusBW"
)
_ROW_START = re.compile(r"\d[\d.]*(?:\s+\d|\s*[KMGT]?B\b|\s+[KMGT]$|$)")
_FIGURE = r"\d{1,19}\.\d{3}"
# The first column is rounded, so the size comes from the second: elements times their width.
_ROW = re.compile(
    rf"[\d.]+ ?(?:[KMGT]?B )?(?P<count>\d{{1,17}})x(?P<width>\d\d?) (?P<time>{_FIGURE})(?: (?P<unit>us|ms))? "
    rf"(?P<throughput>{_FIGURE}) (?P<busbw>{_FIGURE})"
)
_CRASH = re.compile(r"Traceback \(most recent call last\)|exits with return code = -?[1-9]\d{0,8}")
_IGNORED = re.compile(r"\[INFO\] \[\w+\.py:\d+:|-{20}$")


class DeepSpeedReader:
    """Reads ds_bench's lines. Each table is a run."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._run: LoggedRun | None = None
        self._heading: re.Match[str] | None = None

    def read(self, line: Line) -> bool:
        if self._run and self._run is not self._log.runs[-1]:
            self._run, self._heading = None, None
        if self._run and self._heading and _ROW_START.match(line.text):
            self._read_row(line, self._run, self._heading)
        elif title := _TITLE.match(line.text):
            run = self._begin(line)
            run.collective, run.ranks = names.collective(title[1]), int(title[2]) or None
        elif heading := _HEADING.match(line.text):
            if not self._run or self._heading:
                self._begin(line)
            self._heading = heading
        elif self._run and "Ran out of GPU memory" in line.raw:
            self._log.leave_out(self._run, "the larger sizes: it ran out of GPU memory")
        elif self._run and (crash := _CRASH.search(line.raw)):
            self._run.fail(line.number, crash[0])  # the rest of the launcher's line is the job's arguments
        else:
            return bool((self._run or ".py:" in line.raw) and _IGNORED.search(line.raw))
        return True

    def _begin(self, line: Line) -> LoggedRun:
        self._run, self._heading = self._log.begin("ds_bench", line.number, "deepspeed", "back_to_back"), None
        return self._run

    def _read_row(self, line: Line, run: LoggedRun, heading: re.Match[str]) -> None:
        found = _ROW.fullmatch(" ".join(line.text.split()))
        if not found or bool(found["unit"]) == bool(heading[1]):  # --raw moves the unit into the heading
            self._log.could_not_read(line.number, line.text, run)
            return
        count, per_byte = int(found["count"]), 8 if heading[2] == "b" else 1
        time_us = float(found["time"] + ("e3" if found["unit"] == "ms" else ""))
        row = Row(line.number, count * int(found["width"]), time_us, extra={"count": count})
        row.busbw = float(found["busbw"]) / per_byte
        if run.collective:
            row.in_place = run.collective in ("all_reduce", "broadcast")
            row.op = "sum" if "reduce" in run.collective else "none"
            # Its throughput counts an allreduce's bytes twice.
            row.algbw = float(found["throughput"]) / per_byte / (2 if run.collective == "all_reduce" else 1)
        run.rows.add(row)
