"""What hccl_demo prints on Gaudi: one size, or a table of sizes whose rows look like nccl-tests'."""

import re

from lockstep.logs import names
from lockstep.logs.lines import Line
from lockstep.logs.model import Log, LoggedRun
from lockstep.logs.storage import Row

_FIGURE = r"\d{1,19}\.\d+"
_TABLE_TITLE = re.compile(r"\(.*\bcollective=(\w{1,60}), iterations=\d+\)")
_HEADING = re.compile(r"size +count +type +(?:redop +)?time +algo(?:_bw|BW) +nw_bw")
_ROW = re.compile(
    rf"(\d{{1,19}}) +(\d{{1,19}}) +(\w{{1,20}}) +(?:([a-z]{{1,20}}) +)?"
    rf"({_FIGURE}) +({_FIGURE}) +(\d{{1,19}}\.\d{{6}})"
)
_SIZE_TITLE = re.compile(
    r"(?:hccl)?(?P<call>\w{1,60})\(.*?(?:data_?[sS]ize=(?P<size>\d{1,19}), )?"
    r"count=(?P<count>\d{1,19}), dtype=(?P<dtype>\w{1,20})"
)
_BANDWIDTH = re.compile(rf"(NW|Algo) Bandwidth *: ({_FIGURE}) ([GM])B/s")
_WIDTHS = {"float32": 4, "bfloat16": 2}
_CHECKED = re.compile(r"rank=\d+ size=.* which is (fine|bad)")
_ONLY_NETWORK = "this version prints only the network's bandwidth, which gives no time"


def _algbw(run: LoggedRun, printed: float) -> float | None:
    """Of an all-gather it counts one rank's share, where nccl-tests counts them all."""
    return None if run.collective == "all_gather" else printed


def _collective(name: str) -> str:
    return names.collective(name.lower().replace("all2all", "alltoall"))


class HcclReader:
    """Reads hccl_demo's lines into runs."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._run: LoggedRun | None = None
        self._is_in_table = False
        self._row: Row | None = None
        """Of one size, until its bandwidths have been read."""

    def read(self, line: Line) -> bool:
        if self._run and self._run is not self._log.runs[-1]:
            self._run, self._is_in_table, self._row = None, False, None
        if self._run and self._is_in_table and re.match(r"\d+(\s|$)", line.text):
            self._read_row(line, self._run)
        elif title := _TABLE_TITLE.match(line.text):
            self._begin(line).collective = _collective(title[1])
        elif _HEADING.match(line.text):
            if not self._run or self._run.rows:
                self._begin(line)
            self._is_in_table = True
        elif "[BENCHMARK]" in line.raw:
            return self._read_one_size(line)
        elif " which is " in line.raw and (checked := _CHECKED.search(line.raw)):
            # Each host prints only its own ranks, so "fine" does not speak for the run.
            if checked[1] == "bad":
                self._begin(line).fail(line.number, line.raw)
        elif "HCCL demo error" in line.raw:
            (self._run or self._begin(line)).fail(line.number, line.raw)
        elif line.text[-7:-6] == "." and _ROW.fullmatch(" ".join(line.text.split())):
            self._read_row(line, self._begin(line))  # an excerpt: no row of nccl-tests ends in six decimals
            self._is_in_table = True
        else:
            is_units = self._is_in_table and line.text.startswith("(B) ")
            return is_units or line.text.startswith("Processing data_size")
        return True

    def _begin(self, line: Line) -> LoggedRun:
        """It prints a run's wrong values before its figures."""
        if not self._run or self._run.rows or not self._run.failure:
            self._run = self._log.begin("hccl_demo", line.number, "hccl", "back_to_back")
        self._is_in_table, self._row = False, None
        return self._run

    def _read_row(self, line: Line, run: LoggedRun) -> None:
        found = _ROW.fullmatch(" ".join(line.text.split()))
        if not found or not float(found[6]):
            self._log.could_not_read(line.number, line.text, run)
            return
        size, algbw = int(found[1]), float(found[6])
        # Some versions print milliseconds under the heading (us). The bandwidth is right in all.
        row = Row(line.number, size, size / algbw / 1e3, False, names.dtype(found[3]), found[4] or "none")
        row.algbw, row.busbw, row.extra["count"] = _algbw(run, algbw), float(found[7]), int(found[2])
        run.rows.add(row)

    def _read_one_size(self, line: Line) -> bool:
        if title := _SIZE_TITLE.match(line.text):
            run, dtype = self._begin(line), names.dtype(title["dtype"])
            run.collective = _collective(title["call"])
            size = int(title["size"] or int(title["count"]) * _WIDTHS.get(dtype, 0))
            self._row = Row(
                line.number, size, 0, False, dtype, "sum" if "reduce" in run.collective else "none"
            )
            return True
        if self._run and self._row and re.match("Bandwidth +:", line.text):
            self._log.leave_out(self._run, _ONLY_NETWORK)
            return True
        bandwidth = _BANDWIDTH.match(line.text)
        if not (bandwidth and self._run and self._row and self._row.bytes):
            return False
        rate = float(bandwidth[2]) / (1e3 if bandwidth[3] == "M" else 1)
        if bandwidth[1] == "NW":
            self._row.busbw = rate
        elif rate:
            self._row.algbw, self._row.time_us = _algbw(self._run, rate), self._row.bytes / rate / 1e3
            self._run.rows.add(self._row)
            self._row = None
        return True
