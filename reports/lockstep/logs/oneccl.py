"""The tables of oneCCL's benchmark. They look like the Intel MPI Benchmarks', but time another library."""

import re

from lockstep.logs import names
from lockstep.logs.lines import Line
from lockstep.logs.model import Log, LoggedRun
from lockstep.logs.storage import Row

_NO_END = "it has no closing 'All done' line"
# Searched for in the raw line, since a name and a colon look like a launcher's prefix.
_SETTING = re.compile(r"(?:^|\s)(backend|check|inplace|buf_count|datatype|reduction): +(\w{1,20})$")
_OTHER_SETTING = re.compile(
    r"(?:^|\s)(?:processes|\w*iters|iter_policy|\w*elem_\w+|cache|numa_node|sycl_\w+|collectives|datatypes"
    r"|reductions|extended info|csv_filepath|verbosity):"
)
_TIMES = ("t_avg[usec]", "avg[usec]")
_EXTRAS = {"t_min[usec]": "time_low_us", "t_max[usec]": "time_high_us"}
_NUMBER = re.compile(r"\d{1,19}(?:\.\d+)?|-?nan")


class OneCclReader:
    """Reads the lines of oneCCL's benchmark. Each table is a run."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._run: LoggedRun | None = None
        self._columns: list[str] = []
        self._settings: dict[str, str] = {}
        self._is_in_options = False

    def read(self, line: Line) -> bool:
        if self._run and self._run is not self._log.runs[-1]:
            self._run, self._columns = None, []
        if self._run and self._columns and re.match(r"\d+(\s|$)", line.text):
            self._read_row(line, self._run)
        elif title := re.match(r"#\s*Benchmarking: (.{1,120})", line.text):
            self._begin_table(line).collective = names.collective(title[1])
        elif line.text.startswith("#bytes") and "stddev[%]" in line.text:
            if not self._run or self._columns:
                self._begin_table(line)
            self._columns = line.text.split()
        elif self._run and (ranks := re.match(r"#\s*#?processes: (\d{1,9})", line.text)):
            self._run.ranks = int(ranks[1])
        elif self._run and re.match(r"#\s*All done", line.text):
            self._run.cut_off, self._run, self._columns, self._settings = "", None, [], {}
        elif self._run and re.search(r"ASSERT .*FAILED|unexpected value|CCL_ERROR|^FAILED$", line.raw):
            self._run.fail(line.number, line.raw)
        else:
            return ":" in line.raw and self._read_setting(line)
        return True

    def _read_setting(self, line: Line) -> bool:
        if re.search(r"(?:^|\s)options:$", line.raw):  # the program starts again
            self._run, self._columns, self._settings, self._is_in_options = None, [], {}, True
            return False
        if setting := _SETTING.search(line.raw):
            self._settings[setting[1]] = setting[2]
        return bool(setting or (self._is_in_options and _OTHER_SETTING.search(line.raw)))

    def _begin_table(self, line: Line) -> LoggedRun:
        if self._run and self._columns:
            self._run.cut_off = ""
        self._run = self._log.begin("oneCCL's benchmark", line.number, "oneccl", "back_to_back", _NO_END)
        self._run.memory = "device" if self._settings.get("backend") == "sycl" else None
        self._columns, self._is_in_options = [], False
        return self._run

    def _read_row(self, line: Line, run: LoggedRun) -> None:
        words = line.text.split()
        cells = {
            column: float(word)
            for column, word in zip(self._columns, words, strict=False)
            if _NUMBER.fullmatch(word) and "nan" not in word
        }
        time_us = next((cells[column] for column in _TIMES if column in cells), None)
        is_whole = line.is_whole and len(words) == len(self._columns) and all(map(_NUMBER.fullmatch, words))
        if not is_whole or time_us is None or "#bytes" not in cells:
            self._log.could_not_read(line.number, line.text, run)
            return
        settings = self._settings
        row = Row(
            line.number, int(words[0]), time_us, settings.get("inplace") == "1", settings.get("datatype")
        )
        row.op = settings.get("reduction") if "reduce" in (run.collective or "") else None
        row.algbw, row.busbw = cells.get("algbw[GB/s]"), cells.get("busbw[GB/s]")
        row.extra = {key: cells[column] for column, key in _EXTRAS.items() if column in cells}
        if (buffers := settings.get("buf_count", "")).isdecimal() and int(buffers) > 1:
            row.extra["group"] = int(buffers)
        # It checks a size before it prints the row, and aborts at a wrong value.
        row.wrong = 0 if settings.get("check") in ("last", "all") else None
        run.rows.add(row)
