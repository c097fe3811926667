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
    r"(?:Rank|Device) +(?P<rank>\d{1,7}) +(?:Group +(?P<group>\d+) +)?(?:Pid +\d+ +)?"
    r"(?:on +(?P<host>\S+) +device|uses device|->) +\d+ +\[[^\]]*\] *(?P<device>.*)"
)
_FOOTER = re.compile(r"Out of bounds values\s*:\s*(\d+)\s*(OK|FAILED)")
_COMMAND = re.compile(r"(?<![\w-])([a-z_]+_(?:perf|test))(?:_mpi)?(?:\s+[-\d]|$)")
_CHATTER = re.compile(
    r"(?:HIP version|ROCm version|Hostname|Librccl path|Avg bus bandwidth)\s*:|NCCL Tests compiled"
)


class NcclReader:
    def __init__(self, log: Log) -> None:
        self._log = log
        self.debug = DebugLines()
        self._run: LoggedRun | None = None
        self._announced: str | None = None
        self._reset()

    def _reset(self) -> None:
        self._stages: list[int] = []
        self._layout: Layout | None = None
        self._only_in_place = False
        self._partial: tuple[int, list[str]] | None = None
        self._ranks: Counter[int] = Counter()
        self._groups: Counter[str] = Counter()

    def _open(self, line: Line, stage: int | None = None) -> LoggedRun:
        """The run that a line belongs to. Without a stage, that is any run still going."""
        is_going = (
            self._run is not None and self._run.cut_off == _NO_FOOTER and self._run is self._log.runs[-1]
        )
        if (
            self._run is None
            or not is_going
            or (stage is not None and stage <= max(self._stages, default=-1))
        ):
            self.close()
            run = LoggedRun(
                "nccl-tests", line.number, "nccl", "back_to_back", self._announced, cut_off=_NO_FOOTER
            )
            self._run, self._announced = self._log.begin(run), None
        if stage is not None:
            self._stages.append(stage)
        return self._run

    def close(self) -> None:
        if self._run:
            self._drop_partial_row(self._run)
            self.debug.give_to(self._run)
            is_nccl_1 = self._stages == [_TABLE - 1, _TABLE] and self._layout and self._layout.unit_us > 1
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
            self._read_row(line)
            return True
        if (
            not line.text.startswith("#")
            and (found := _COMMAND.search(line.text))
            and self._announce(line, found)
        ):
            return True
        if "rccl-tests: Version" in line.raw:
            run = self._open(line)
            run.tool, run.method, run.tool_version = (
                "rccl-tests",
                "rccl",
                excerpt(line.raw.split("Version")[-1]),
            )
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
            return bool(_CHATTER.match(line.raw.strip()) or _CHATTER.match(comment))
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
        for stage, opening in enumerate(_OPENINGS):
            if found := opening.match(comment):
                run, said = self._open(line, stage), found.groupdict()
                if said.get("version"):
                    run.tool, run.method, run.tool_version = (
                        comment[:10],
                        comment[:4],
                        excerpt(said["version"]),
                    )
                if said.get("method"):
                    run.tool, run.method = "Lockstep", excerpt(said["method"])
                if said.get("library"):
                    run.library_version = names.nccl_version(int(said["library"]))
                if said.get("program"):
                    run.collective = names.collective_of_program(said["program"]) or run.collective
                return True
        return False

    def _read_device(self, line: Line, device: re.Match[str]) -> None:
        run = self._open(line)
        self._ranks[int(device["rank"])] += 1
        self._groups[device["group"]] += 1
        run.ranks = (
            next(iter(self._groups.values()))
            if len(self._groups) > 1
            else max(run.ranks or 0, int(device["rank"]) + 1)
        )
        run.devices.add(excerpt(device["device"]))
        if device["host"]:
            run.hosts.add(excerpt(device["host"]))
            self.debug.hosts.add(device["host"])
        if re.search("Instinct|Radeon", device["device"]):
            run.tool, run.method = "rccl-tests", "rccl"
        if self._ranks[0] > 1:
            run.fail(
                line.number,
                _WORLDS_OF_ONE,
            )

    def _read_heading(self, line: Line, comment: str) -> bool:
        words = comment.split()
        if words[:1] in (["in-place"], ["out-of-place"]):
            self._only_in_place = words[0] == "in-place"
        elif words[:1] == ["(B)"] and self._layout:
            self._layout.take_units(words)
        elif layout := layout_of_heading(words, self._only_in_place):
            self._open(line, _TABLE)
            self._layout = layout
        else:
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
            for row in run.rows:  # the tool's own tolerance outranks our guess at it
                if row.wrong and row.extra.pop("detail", None):
                    row.wrong = 0
        return True

    def _drop_partial_row(self, run: LoggedRun) -> None:
        if self._partial:
            self._log.could_not_read(self._partial[0], " ".join(self._partial[1]), run)
        self._partial = None

    def _read_row(self, line: Line) -> None:
        run = self._open(line)
        if ROW_START.match(line.text):
            self._drop_partial_row(run)
        if _TABLE not in self._stages:
            self._stages.append(_TABLE)
        number, words = self._partial or (line.number, [])
        words += line.text.split()
        self._partial = (number, words)
        layout = self._layout = self._layout or layout_of_row(words)
        if layout and len(words) >= layout.width:
            try:
                run.rows += read_row(words, layout, number, run.ranks)
                self._partial = None
            except ValueError:
                self._drop_partial_row(run)
