"""The tables of ucc_perftest, which times UCC and checks no values."""

import re

from lockstep.logs import names
from lockstep.logs.lines import Line
from lockstep.logs.model import Log, LoggedRun, Sizes, excerpt
from lockstep.logs.nccl_rows import ROW_START
from lockstep.logs.storage import Row

# Searched for in the raw line, since a name and a colon look like a launcher's prefix.
_SETTING = re.compile(
    r"(?<![\w-])(Collective|Memory type|Data ?type|Reduction|Operation type|Inplace):\s+(\w[\w /-]{0,39})$"
)
_ITERATIONS = re.compile(r"(?:Warmup|Iterations):$|\b(?:small|large)\s+\d+$")
_HEADING = re.compile(r"Count\s+Size\s+Time, us\b")
_ROW_START = re.compile(r"(?:\d+|N/A)(?:\s+[\dN]|$)")
_TIME = r" (\d{1,19}\.\d\d)"
_RATE = r" (?:(\d{1,19}\.\d\d)|N/A|inf|-?nan)"
_TIMES = r"(?:(\d{1,19}) (\d{1,19})|N/A N/A)" + _TIME * 3
_ROW, _FULL_ROW = re.compile(_TIMES), re.compile(_TIMES + _RATE * 3)
_ERROR = re.compile(r"UCC perftest error|Benchmark failed with status")
# The versions that close with a total print the size of the send buffer. Some before them print a share.
_SIZES = Sizes(per_rank=("all_gather", "gather"), unclear=("all_to_all", "reduce_scatter", "scatter"))
_SIZES_WITH_TOTAL = _SIZES._replace(unclear=())


class UccReader:
    """Reads ucc_perftest's lines. Each table is a run."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._run: LoggedRun | None = None
        self._row: re.Pattern[str] | None = None
        self._collective: str | None = None
        self._settings: dict[str, str] = {}

    def read(self, line: Line) -> bool:
        if self._run and self._run is not self._log.runs[-1]:
            self._run, self._row = None, None
        if self._run and self._row and _ROW_START.match(line.text) and not ROW_START.match(line.text):
            self._read_row(line, self._run, self._row)
        elif _HEADING.match(line.text):
            if not self._run or self._row:
                self._begin(line)
            self._row = _FULL_ROW if "Bandwidth" in line.text else _ROW
        elif self._run and re.match(r"Total time: \S+ ms", line.text):
            self._run.sizes, self._run, self._row = _SIZES_WITH_TOTAL, None, None
        elif ":" in line.raw and (setting := _SETTING.search(line.raw)):
            return self._read_setting(line, setting[1], setting[2])
        elif ("perftest" in line.raw or (self._run and "failed" in line.raw)) and _ERROR.search(line.raw):
            (self._run or self._begin(line)).fail(line.number, line.raw)
        else:
            return bool(self._run and (re.match(r"avg\s+min\s", line.text) or _ITERATIONS.search(line.raw)))
        return True

    def _begin(self, line: Line) -> LoggedRun:
        self._run = self._log.begin("ucc_perftest", line.number, "ucc", "barrier")
        self._run.sizes, self._row, self._settings = _SIZES, None, {}
        return self._run

    def _read_setting(self, line: Line, name: str, value: str) -> bool:
        if name == "Collective":  # a script may print this line too, so only the next begins a run
            self._collective = names.collective(value)
        elif name == "Memory type" and self._collective:
            run = self._begin(line._replace(number=line.number - 1))
            run.collective, self._collective = self._collective, None
            run.memory = "managed" if "managed" in value else None if value == "host" else "device"
        elif self._run and not self._row:
            key = {"Data type": "Datatype", "Operation type": "Reduction"}.get(name, name)
            self._settings[key] = excerpt(value).lower().replace("n/a", "none")
        else:
            return False
        return True

    def _read_row(self, line: Line, run: LoggedRun, layout: re.Pattern[str]) -> None:
        found = layout.fullmatch(" ".join(line.text.split()))
        if not found:
            self._log.could_not_read(line.number, line.text, run)
            return
        count, size, *figures = found.groups("0")
        time_us, low_us, high_us, *rates = map(float, figures)
        row = Row(line.number, int(size), time_us, self._settings.get("Inplace") == "1")
        row.dtype, row.op = self._settings.get("Datatype"), self._settings.get("Reduction")
        row.extra = {"count": int(count), "time_low_us": low_us, "time_high_us": high_us}
        if rates and time_us:
            # These are bus bandwidths, whatever the heading. A gather or scatter has only the slowest rank's.
            row.busbw = rates[0] or rates[2] * high_us / time_us or None
        run.rows.add(row)
