"""The tables of the Intel MPI Benchmarks."""

import re

from lockstep.logs import names
from lockstep.logs.lines import Line
from lockstep.logs.model import Log, LoggedRun, excerpt
from lockstep.logs.storage import Row

_TOOL = "Intel MPI Benchmarks"
_NO_END = "it has no closing 'All processes entering MPI_Finalize' line"
_BANNER = re.compile(r"#\s*Intel ?\(R\) MPI Benchmarks?(?: Suite)? V?([^,]*)")
_SETTING = re.compile(r"#\s*(Machine|System|Release|MPI_Datatype for reductions|MPI_Op)\s*:\s*(\S+)")
_RANKS = re.compile(r"#\s*(?:#processes = |\( *\d+ groups of +)(\d{1,9})")
_TIMES = ("t_avg[usec]", "t[usec]", "t_pure[usec]")
_EXTRAS = {"t_min[usec]": "time_low_us", "t_max[usec]": "time_high_us"}
_NUMBER = re.compile(r"\d{1,19}(?:\.\d+)?")
_GAVE_UP = re.compile(r"(\d+)\s+(time-out|out-of-mem|int-overflow)")


class ImbReader:
    """Reads the lines of the Intel MPI Benchmarks. Each table is a run."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._run: LoggedRun | None = None
        self._columns: list[str] = []
        self._version: str | None = None
        self._settings: dict[str, str] = {}
        self._name: str | None = None

    def read(self, line: Line) -> bool:
        if self._run and self._run is not self._log.runs[-1]:
            self._run, self._columns = None, []
        if self._run and self._columns and re.match(r"\d+(\s|$)", line.text):
            self._read_row(line, self._run)
        elif "#repetitions" in line.text and any(time in line.text for time in _TIMES):
            self._read_heading(line)
        elif banner := _BANNER.match(line.text):
            self._version, self._settings, self._name, self._columns = excerpt(banner[1]), {}, None, []
            self._run = self._log.begin(_TOOL, line.number, "mpi", "barrier", _NO_END)
        elif setting := _SETTING.match(line.text):
            self._settings[setting[1]] = excerpt(setting[2])
        elif title := re.match(r"#\s*Benchmarking (\S+)", line.text):
            self._name = names.collective(title[1])
            self._begin_table(line)
        elif self._run and (ranks := _RANKS.match(line.text)):
            self._run.ranks = int(ranks[1])
        elif self._run and (mode := re.match(r"#\s*MODE: (\S+)", line.text)):
            if self._columns:
                self._begin_table(line, self._run.ranks)
            self._run.collective = names.collective(f"{self._name or ''} {mode[1]}")
        elif self._run and "All processes entering MPI_Finalize" in line.text:
            self._run.cut_off, self._columns = "", []
        elif self._run and re.search(r"NOT SUCCESSFUL|^Error \w+, ?size =", line.text):
            self._run.fail(line.number, line.text)
        else:
            return "ALL BENCHMARKS SUCCESSFUL" in line.text
        return True

    def _begin_table(self, line: Line, ranks: int | None = None) -> LoggedRun:
        if self._run and not self._run.collective and not self._columns and self._run.cut_off:
            run = self._run  # opened by the banner, in case no table would follow
        else:
            if self._run and self._columns:
                self._run.cut_off = ""
            run = self._log.begin(_TOOL, line.number, "mpi", "barrier", _NO_END)
        run.line, run.collective, run.ranks, run.tool_version = line.number, self._name, ranks, self._version
        if "Release" in self._settings:
            system = " ".join(self._settings.get(key, "") for key in ("System", "Release", "Machine"))
            self._log.facts.setdefault("os", system)
        self._run, self._columns = run, []
        return run

    def _read_heading(self, line: Line) -> None:
        if not self._run or self._columns:
            self._name = None
            self._begin_table(line)
        self._columns = line.text.split()

    def _read_row(self, line: Line, run: LoggedRun) -> None:
        words = line.text.split()
        cells = dict(zip(self._columns, words, strict=False))
        time = next((cells[column] for column in _TIMES if column in cells), "")
        if gave_up := _GAVE_UP.search(line.text):
            self._log.leave_out(run, f"{gave_up[1][:19]} bytes: {gave_up[2]}")
        elif (
            not line.is_whole
            or len(words) != len(self._columns)
            or not time
            or not all(map(_NUMBER.fullmatch, words))
        ):
            self._log.could_not_read(line.number, line.text, run)
        else:
            run.rows.add(self._row(line, run, cells, float(time)))

    def _row(self, line: Line, run: LoggedRun, cells: dict[str, str], time_us: float) -> Row:
        row = Row(line.number, int(float(cells.get("#bytes", 0))), time_us)
        row.extra = {key: float(cells[column]) for column, key in _EXTRAS.items() if column in cells}
        if "reduce" in (run.collective or "") and "MPI_Op" in self._settings:
            row.dtype = names.dtype(self._settings.get("MPI_Datatype for reductions", "")) or None
            row.op = self._settings["MPI_Op"].lower().removeprefix("mpi_")
        if run.collective == "ping_pong" and time_us:
            row.algbw = row.busbw = row.bytes / time_us / 1e3
        if "defects" in cells:
            row.wrong = int(float(cells["defects"]) > 0)
        if row.wrong:
            row.extra["detail"] = f"The defect is {cells['defects']}."
        return row
