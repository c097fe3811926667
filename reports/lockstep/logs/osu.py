"""The tables of the OSU micro-benchmarks."""

import re

from lockstep.logs import names
from lockstep.logs.lines import Line
from lockstep.logs.model import Log, LoggedRun, Row, excerpt
from lockstep.text import size

_TITLE = re.compile(
    r"#\s*OSU (?P<library>[A-Za-z+]+)(?P<call>_\w+)?(?:-[A-Z]+)? (?P<name>.*?) ?Test(?: v(?P<version>\S+))?"
)
_COLUMN = re.compile(r"Size|Iterations|Validation|Messages/s|MB/s|[A-Za-z][\w. ]{0,30}?\((?:us|ms|%|MB/s)\)")
_TIMES = ("Avg Latency(us)", "Latency(us)", "Pure Comm.(us)")
_BANDWIDTHS = ("Bandwidth(MB/s)", "Bi-Bandwidth(MB/s)", "MB/s")
_EXTRAS = {"Min Latency(us)": "time_low_us", "Max Latency(us)": "time_high_us", "P99 Tail Lat(us)": "p99_us"}
_NUMBER = re.compile(r"\d{1,19}(?:\.\d+)?")
_DEFAULT_LAST_SIZE = 1 << 20


def _collective(title: re.Match[str]) -> str:
    name = re.sub(r" ?(Personalized Exchange )?Latency$", "", title["name"]).replace("Non-blocking ", "i")
    return names.collective(f"{title['call'] or ''} {name}") or "ping_pong"


class OsuReader:
    """Each table is a run."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._run: LoggedRun | None = None
        self._columns: list[str] = []
        self._dtype: str | None = None

    def read(self, line: Line) -> bool:
        if self._run and self._run is not self._log.runs[-1]:
            self.close()
        if title := _TITLE.match(line.text):
            self._read_title(line, title)
        elif self._run and (datatype := re.match(r"#\s*Datatype: (\w+)", line.text)):
            self._dtype = names.dtype(datatype[1])
        elif re.match(r"#\s*(Size\s+[A-Z]|Avg Latency|Overall\()", line.text):
            return self._read_heading(line)
        elif self._run and self._columns and re.match(r"\d+(\.\d*)?(\s|$)", line.text):
            self._read_row(line, self._run)
        else:
            return False
        return True

    def _read_title(self, line: Line, title: re.Match[str]) -> None:
        self.close()
        run = LoggedRun("OSU", line.number, title["library"].lower(), collective=_collective(title))
        run.tool_version = title["version"] and excerpt(title["version"])
        if re.match("Init|Hello", title["name"]):
            return  # these time the start-up, and print no table
        self._run = self._log.begin(run)

    def _read_heading(self, line: Line) -> bool:
        columns = [column.replace(" (", "(") for column in _COLUMN.findall(" ".join(line.text.split()))]
        if not any(column in _TIMES + _BANDWIDTHS for column in columns):
            return False
        if not self._run or self._columns:  # an excerpt, or the next type's table under one title
            before, dtype = self._run, self._dtype
            self.close()
            self._run, self._dtype = self._log.begin(LoggedRun("OSU", line.number, "mpi")), dtype
            if before:
                self._run.method, self._run.collective = before.method, before.collective
        is_collective = self._run.collective != "ping_pong" and not set(columns) & set(_BANDWIDTHS)
        self._run.pacing = "barrier" if is_collective else "back_to_back"
        self._columns = columns
        return True

    def _read_row(self, line: Line, run: LoggedRun) -> None:
        words = line.text.split()
        cells = dict(zip(self._columns, words, strict=False))
        verdict = cells.pop("Validation", None)
        # Figures have two decimals, so a last line with fewer was cut.
        is_cut = (
            not line.is_whole
            and self._columns[-1].endswith((")", "/s"))
            and not re.search(r"\.\d\d", words[-1])
        )
        is_numeric = all(map(_NUMBER.fullmatch, cells.values())) and cells.get("Size", "0").isdigit()
        if (
            len(words) != len(self._columns)
            or is_cut
            or not is_numeric
            or verdict not in (None, "Pass", "Fail")
        ):
            self._log.could_not_read(line.number, line.text, run)
            return
        row = Row(line.number, int(cells.get("Size", 0)), 0, dtype=self._dtype)
        if time := next((cells[column] for column in _TIMES if column in cells), None):
            row.time_us = float(time)
        elif megabytes := float(next(cells[column] for column in _BANDWIDTHS if column in cells)):
            row.time_us, row.algbw, row.busbw = row.bytes / megabytes, megabytes / 1e3, megabytes / 1e3
        row.extra = {key: float(cells[column]) for column, key in _EXTRAS.items() if column in cells}
        if verdict:
            row.wrong = int(verdict == "Fail")
        if row.wrong:
            row.extra["detail"] = "OSU's validation failed."
        run.rows.append(row)

    def close(self) -> None:
        if self._run and self._run.rows and 0 < (last := self._run.rows[-1].bytes) < _DEFAULT_LAST_SIZE:
            self._run.unjudged = "OSU prints no closing line, and this table ends early"
            self._run.left_out.append(f"sizes above {size(last)}: the run was limited with -m, or cut off")
        self._run, self._columns, self._dtype = None, [], None
