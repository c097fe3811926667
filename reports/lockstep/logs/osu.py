"""The tables of the OSU micro-benchmarks."""

import re
from dataclasses import dataclass

from lockstep.logs import names
from lockstep.logs.lines import Line
from lockstep.logs.model import Log, LoggedRun, Sizes, excerpt
from lockstep.logs.storage import Row
from lockstep.support.text import size

_TITLE = re.compile(
    r"#\s*OSU (?P<library>[A-Za-z+]{1,40})(?P<call>_\w+)?(?P<device>-[A-Za-z]+(?: MANAGED)?)? "
    r"(?P<name>.*?) ?Test(?: v(?P<version>\S+))?"
)
_BUFFERS = re.compile(r"#\s*Send Buffer on ([A-Z]{1,20}) .*Receive Buffer on ([A-Z]{1,20})")
_PAIRS = re.compile(r"#\s*\[ pairs: (\d{1,9}) \] \[ window size: (\d{1,9})?")
_MESSAGE_RATE = "multiple_bandwidth_message_rate"
_COLUMN = re.compile(r"Size|Iterations|Validation|Messages/s|MB/s|[A-Za-z][\w. ]{0,30}?\((?:us|ms|%|MB/s)\)")
_TIMES = ("Avg Latency(us)", "Latency(us)", "Pure Comm.(us)")
_BANDWIDTHS = ("Bandwidth(MB/s)", "Bi-Bandwidth(MB/s)", "MB/s")
_EXTRAS = {"Min Latency(us)": "time_low_us", "Max Latency(us)": "time_high_us", "P99 Tail Lat(us)": "p99_us"}
_NUMBER = re.compile(r"\d{1,19}(?:\.\d+)?")
_DEFAULT_LAST_SIZE = 1 << 20


def _collective(title: re.Match[str]) -> str:
    name = re.sub(r" ?(Personalized Exchange )?Latency$", "", title["name"]).replace("Non-blocking ", "i")
    return names.collective(f"{title['call'] or ''} {name}") or "ping_pong"


@dataclass
class _Setup:
    """What the lines before a table's column headings say. An excerpt may have them without the title."""

    library: str = "mpi"
    memory: str | None = None
    ranks: int | None = None
    window: int | None = None


class OsuReader:
    """Reads the lines of the OSU benchmarks. Each table is a run."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._run: LoggedRun | None = None
        self._columns: list[str] = []
        self._dtype: str | None = None
        self._setup = _Setup()

    def read(self, line: Line) -> bool:
        if self._run and self._run is not self._log.runs[-1]:
            self.close()
        if title := _TITLE.match(line.text):
            self._read_title(line, title)
        elif self._run and (datatype := re.match(r"#\s*Datatype: (\w+)", line.text)):
            self._dtype = names.dtype(datatype[1])
        elif buffers := _BUFFERS.match(line.text):
            places = " to ".join(dict.fromkeys(buffers.groups())).lower()
            self._setup_of_next_table().memory = None if places == "host" else places
        elif pairs := _PAIRS.match(line.text):
            setup = self._setup_of_next_table()
            setup.ranks, setup.window = 2 * int(pairs[1]), int(pairs[2] or 0) or None
        elif library := re.fullmatch(r"#\s*Using ([NR]CCL)", line.text):
            self._setup_of_next_table().library = library[1].lower()
        elif re.match(r"#\s*(Size\s+[A-Z]|Avg Latency|Overall\()", line.text):
            return self._read_heading(line)
        elif self._run and self._columns and re.match(r"\d+(\.\d*)?(\s|$)", line.text):
            self._read_row(line, self._run)
        else:
            return False
        return True

    def _setup_of_next_table(self) -> _Setup:
        if self._columns:
            self.close()
        return self._setup

    def _read_title(self, line: Line, title: re.Match[str]) -> None:
        collective, device = _collective(title), title["device"]
        if not self._is_second_title(collective):
            self.close()
            if re.match("Init|Hello", title["name"]):
                return  # these time the start-up, and print no table
            self._setup.library = title["library"].lower()
            self._run = self._log.begin("OSU", line.number, self._setup.library)
            self._run.collective = collective
            self._run.tool_version = title["version"] and excerpt(title["version"])
        if device:
            self._setup.memory = "managed" if "MANAGED" in device else "device"

    def _is_second_title(self, collective: str) -> bool:
        """Some versions of osu_mbw_mr print theirs twice."""
        run = self._run
        return bool(
            run and run.collective == collective == _MESSAGE_RATE and not (self._columns or run.failure)
        )

    def _read_heading(self, line: Line) -> bool:
        columns = [column.replace(" (", "(") for column in _COLUMN.findall(" ".join(line.text.split()))]
        if not any(column in _TIMES + _BANDWIDTHS for column in columns):
            return False
        if not self._run or self._columns:  # an excerpt, or the next type's table under one title
            before, dtype, setup = self._run, self._dtype, self._setup
            self.close()
            self._run, self._dtype, self._setup = self._log.begin("OSU", line.number, ""), dtype, setup
            self._run.collective = before.collective if before else None
        self._run.method, self._run.memory = self._setup.library, self._setup.memory
        self._run.ranks, self._run.sizes = self._setup.ranks, Sizes(unclear=())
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
        if self._setup.window:
            row.extra["group"] = self._setup.window
        if verdict:
            row.wrong = int(verdict == "Fail")
        if row.wrong:
            row.extra["detail"] = "OSU's validation failed."
        run.rows.add(row)

    def close(self) -> None:
        if self._run and self._run.rows.last and 0 < (last := self._run.rows.last.bytes) < _DEFAULT_LAST_SIZE:
            self._run.unjudged = "OSU prints no closing line, and this table ends early"
            self._run.left_out.append(f"sizes above {size(last)}: the run was limited with -m, or cut off")
        self._run, self._columns, self._dtype, self._setup = None, [], None, _Setup()
