"""The text that nccl-tests, rccl-tests and NCCL 1's own tests print."""

import re
from collections import Counter

from lockstep.logs import names
from lockstep.logs.lines import Line
from lockstep.logs.model import Log, LoggedRun, excerpt
from lockstep.logs.nccl_debug import DebugLines
from lockstep.logs.nccl_rows import (
    CONTINUATION,
    ROW_START,
    Layout,
    layout_of_heading,
    layout_of_row,
    read_row,
)

_NO_FOOTER = "it has no closing 'Out of bounds values' line"
_WORLDS_OF_ONE = "Several processes are rank 0, so each ran alone. Build the tests with MPI support."
# A run opens with these, in this order; one that comes again or out of order opens the next run.
_OPENINGS = (
    re.compile(
        r"[nr]ccl-tests version (?P<version>\S+)(?:.* [nr]ccl-library=(?P<library>\d{4,6}))?"
        r"|Lockstep \S+ method (?P<method>[^\s,]+)"  # our own all_reduce_perf prints the same table
    ),
    re.compile(r"Collective test starting: (?P<program>\S+)"),
    re.compile(r"nThread \d+ nGpus \d+"),
    re.compile(r"Using devices"),
)
_TABLE = len(_OPENINGS)
_MODE = re.compile(r"(?:Host|Device) memory, (fresh|reused) .*pacing (barrier|back_to_back|waiting|graph)")
_DEVICE = re.compile(
    r"(?:Rank|Device) +(?P<rank>\d{1,7}) +(?:Group +(?P<group>\d{1,5}) +)?(?:Pid +\d+ +)?"
    r"(?:on +(?P<host>\S+) +device|uses device|->) +\d+ +\[[^\]]*\] *(?P<device>.*)"
)
_FOOTER = re.compile(r"Out of bounds values\s*:\s*(\d+)\s*(OK|FAILED)")
_COMMAND = re.compile(r"(?<![\w-])([a-z_]+_(?:perf|test))(?:_mpi)?(?:\s+[-\d]|$)")
# Lines that only RCCL, its tests or their command line have.
_OF_RCCL = re.compile(r"Errors with asterisks|(?:RCCL|HIP|ROCm) version|Librccl path|rccl-tests")
_IGNORED = re.compile(
    r"(?:HIP version|ROCm version|Hostname|Librccl path|Avg bus bandwidth)\s*:|NCCL Tests compiled"
)


def _name_library(run: LoggedRun, library: str) -> None:
    run.tool, run.method, run.is_method_guessed = f"{library}-tests", library, False


class NcclReader:
    """Reads the lines of nccl-tests and rccl-tests into runs."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self.debug = DebugLines()
        self._run: LoggedRun | None = None
        self._announced: str | None = None
        self._is_rccl_announced = False
        self._is_foreign_table = False
        self._reset()

    def _reset(self) -> None:
        self._positions: list[int] = []
        self._layout: Layout | None = None
        self._only_in_place = False
        self._partial: tuple[int, list[str]] | None = None
        self._first_ranks = 0
        self._groups: Counter[str] = Counter()

    def _current_run(self) -> LoggedRun | None:
        run = self._run
        return run if run and run.cut_off == _NO_FOOTER and run is self._log.runs[-1] else None

    def _open(self, line: Line, position: int | None = None) -> LoggedRun:
        """The run that a line belongs to. Without a position, that is any run that has not ended."""
        run = self._current_run()
        if not run or (position is not None and position <= max(self._positions, default=-1)):
            self.close()
            run = self._run = self._log.begin("nccl-tests", line.number, "nccl", "back_to_back", _NO_FOOTER)
            run.collective, run.is_method_guessed = self._announced, True
            if self._is_rccl_announced:
                _name_library(run, "rccl")
            self._announced, self._is_rccl_announced, self._is_foreign_table = None, False, False
        if position is not None:
            self._positions.append(position)
        return run

    def note_library(self, raw: str) -> None:
        """rccl-tests prints the same table, so in an excerpt only the lines around it tell them apart."""
        if not _OF_RCCL.search(raw):
            return
        if not (run := self._current_run()):
            self._is_rccl_announced = True
        elif run.tool == "nccl-tests" and not run.tool_version:
            _name_library(run, "rccl")

    def close(self) -> None:
        if self._run:
            self._drop_partial_row(self._run)
            self.debug.move_to(self._run, self._log)
            is_nccl_1 = self._positions == [_TABLE - 1, _TABLE] and self._layout and self._layout.unit_us > 1
            if is_nccl_1 and self._run.cut_off and self._run.rows:
                self._run.cut_off, self._run.unjudged = "", "the first NCCL 1 tests print no verdict"
        self._run = None
        self._reset()

    def begin_if_announced(self, line: Line) -> None:
        """An error after a command line belongs to that command, even if it printed nothing else."""
        if self._announced or (not self._log.runs and re.search(r"Test \w* ?failure", line.raw)):
            self._open(line, -1)

    def read(self, line: Line) -> bool:
        if ROW_START.match(line.text) or (self._partial and CONTINUATION.match(line.text)):
            if not self._is_foreign_table:
                self._read_row(line)
            return not self._is_foreign_table
        if (
            not line.text.startswith("#")
            and (found := _COMMAND.search(line.text))
            and self._announce(line, found)
        ):
            return True
        if "rccl-tests: Version" in line.raw:
            run = self._open(line)
            _name_library(run, "rccl")
            run.tool_version = excerpt(line.raw.split("Version")[-1])
            return True
        comment = line.text.lstrip("# \t")
        if (
            self._read_opening(line, comment)
            or self._read_heading(line, comment)
            or self._read_footer(line, comment)
        ):
            return True
        if device := _DEVICE.match(comment):
            self._read_device(line, device)
        elif mode := _MODE.match(comment):
            run = self._open(line)
            run.buffers, run.pacing = mode[1], mode[2]
        elif comment.startswith("Blocking Enabled") and "no barrier" not in comment:
            self._open(line).pacing = "barrier"
        elif self._run and self._layout and self._run.cut_off and re.match(r"\d+\b(?![-:/])", line.text):
            self._log.could_not_read(line.number, line.text, self._run)
        else:
            return bool(_IGNORED.match(line.raw.strip()) or _IGNORED.match(comment))
        return True

    def _announce(self, line: Line, command: re.Match[str]) -> bool:
        is_run = command[0][-1] in "-0123456789" or re.match(r"(?i)\W*(running|\S+$)", line.raw)
        collective = names.collective_of_program(command[1])
        if (
            not is_run
            or collective not in (*names.COLLECTIVES, "hypercube")
            or "Collective test" in line.text
        ):
            return False
        if len(set(re.findall(r"[a-z_]+_perf\b(?![./])", line.text))) <= 1:
            self._announced = collective
        return True

    def _read_opening(self, line: Line, comment: str) -> bool:
        for position, opening in enumerate(_OPENINGS):
            if found := opening.match(comment):
                run, said = self._open(line, position), found.groupdict()
                if said.get("version"):
                    _name_library(run, comment[:4])
                    run.tool_version = excerpt(said["version"])
                if said.get("method"):
                    run.tool, run.method, run.is_method_guessed = "Lockstep", excerpt(said["method"]), False
                if said.get("library"):
                    run.library_version = names.nccl_version(int(said["library"]))
                if said.get("program"):
                    run.collective = names.collective_of_program(said["program"]) or run.collective
                return True
        return False

    def _read_device(self, line: Line, device: re.Match[str]) -> None:
        run = self._open(line)
        self._first_ranks += int(device["rank"]) == 0
        self._groups[device["group"]] += 1
        run.ranks = (
            next(iter(self._groups.values()))
            if len(self._groups) > 1
            else max(run.ranks or 0, int(device["rank"]) + 1)
        )
        self._log.add_name(run.devices, device["device"])
        if device["host"]:
            self._log.add_name(run.hosts, device["host"])
            self.debug.add_host(device["host"])
        run.is_method_guessed = False
        if names.AMD_GPU.search(device["device"]):
            _name_library(run, "rccl")
        elif "NVIDIA" in device["device"] and run.tool != "Lockstep":
            _name_library(run, "nccl")
        if self._first_ranks > 1:
            run.fail(line.number, _WORLDS_OF_ONE)

    def _read_heading(self, line: Line, comment: str) -> bool:
        words = comment.split()
        if words[:1] in (["in-place"], ["out-of-place"]):
            self._only_in_place = words[0] == "in-place"
        elif words[:1] == ["(B)"] and self._layout:
            self._layout.take_units(words)
        elif layout := layout_of_heading(words, self._only_in_place):
            self._open(line, _TABLE)
            self._layout, self._is_foreign_table = layout, False
        else:
            # Other tools copy the first columns, and mean something else by the rest.
            self._is_foreign_table |= line.text.split()[:3] == ["size", "count", "type"]
            return False
        return True

    def _read_footer(self, line: Line, comment: str) -> bool:
        if comment.startswith("Avg bus bandwidth") and comment.endswith("FAILED"):
            (self._run or self._open(line)).fail(line.number, comment)
            return True
        footer = _FOOTER.match(comment)
        if not footer:
            return False
        run = self._run or self._open(line)
        self._drop_partial_row(run)
        run.cut_off = ""
        if int(footer[1]) or footer[2] == "FAILED":
            run.fail(line.number, comment)
        elif self._layout and not self._layout.counts_wrong_values and not run.failure:
            run.rows.tolerate_errors()  # the tool's own tolerance outranks our guess at it
        return True

    def _drop_partial_row(self, run: LoggedRun) -> None:
        if self._partial:
            self._log.could_not_read(self._partial[0], " ".join(self._partial[1]), run)
        self._partial = None

    def _read_row(self, line: Line) -> None:
        run = self._open(line)
        if ROW_START.match(line.text):
            self._drop_partial_row(run)
        if _TABLE not in self._positions:
            self._positions.append(_TABLE)
        number, words = self._partial or (line.number, [])
        words += line.text.split()
        self._partial = (number, words)
        layout = self._layout = self._layout or layout_of_row(words)
        if layout and layout.labels == ["redop", "root"] and words[3:4] == ["-1"]:
            words.insert(3, "none")  # hypercube_perf leaves that column empty
        if layout and len(words) >= layout.width:
            try:
                run.rows.add(*read_row(words, layout, number, run.ranks))
                self._partial = None
            except ValueError:
                self._drop_partial_row(run)
