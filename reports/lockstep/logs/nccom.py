"""The table and the JSON of nccom-test on AWS Neuron. Its rows start like those of nccl-tests."""

import re

from lockstep.logs import names
from lockstep.logs.documents import Document
from lockstep.logs.lines import Line
from lockstep.logs.model import Log, LoggedRun, Sizes
from lockstep.logs.storage import Row
from lockstep.results.fields import Malformed, Record, children, name, number, whole

_NO_END = "it has no closing 'Avg bus bandwidth' line"
_NO_TIME = "every size: it gives neither the average time nor the median; add avg to --stats"
_AVERAGES = ("time:avg(us)", "time(us)")
_TIMES = (*_AVERAGES, "time:p50(us)")
_GIB = 2**30 / 1e9
_HEADING = re.compile(r"size\(B\)\s+count\(elems\)\s")
_BARE_ROW = re.compile(r"\d+\s+\d+\s+(?:u?int|fp|bf)\d+\s+[\d.]+\s+\d+\.\d\d\s+\d+\.\d\d")
_NUMBER = re.compile(r"\d{1,19}(?:\.\d+)?")
_FAILURE = re.compile(r"Failure running neuron-bench|errors? found - test failed|DKMS Driver is not running")
_COMMAND = re.compile(r"(?<![\w-])nccom-test\s")
_RANKS = re.compile(r"\s(?:-r|--nworkers)[ =]*([1-9]\d{0,8})\b")
_GROUPS = re.compile("--data-parallel-dimension|--custom-replica-group")
_OPERATION = re.compile(
    r"\s(allr|allg|redsct|all_reduce|all_gather|reduce_scatter|sendrecv|alltoallv?|permute)(?![\w./-])"
)
_SHORT_NAMES = {"allr": "all_reduce", "allg": "all_gather", "redsct": "reduce_scatter"}


def _begin(log: Log, line: int, cut_off: str) -> LoggedRun:
    run = log.begin("nccom-test", line, "nccom", "back_to_back", cut_off)
    run.sizes = Sizes(per_rank=(), unclear=())
    return run


def _row(cells: Record, line: int) -> Row:
    column = next((column for column in _TIMES if column in cells), "")
    size, time_us = whole(cells, "size(B)"), number(cells, column)
    algbw, busbw = number(cells, "algbw(GB/s)"), number(cells, "busbw(GB/s)")
    if size is None or time_us is None or algbw is None or busbw is None or min(time_us, algbw, busbw) < 0:
        raise Malformed("a result lacks its size, its time or a bandwidth")
    # Older versions print GiB/s under the same heading, so the size and the time decide.
    if column in _AVERAGES and algbw * time_us * 1e3 * (1 + _GIB) / 2 < size:
        algbw, busbw = algbw * _GIB, busbw * _GIB
    row = Row(line, size, time_us, False, names.dtype(name(cells, "type")) or None, None, algbw, busbw)
    row.extra["count"] = whole(cells, "count(elems)")
    if p99_us := number(cells, "time:p99(us)"):
        row.extra["p99_us"] = p99_us
    return row


def read_nccom_json(document: Document, log: Log) -> bool:
    results = children(document.value, "results") if isinstance(document.value, dict) else []
    if not any("size(B)" in result for result in results):
        return False
    run = _begin(log, document.line, "" if document.is_whole else "its JSON stops before the end")
    for result in results:
        try:
            run.rows.add(_row(result, document.line))
        except Malformed as problem:
            log.could_not_read(document.line, str(problem), run)
    return True


class NccomReader:
    """Reads nccom-test's lines. Only its command line, if the log has it, names the collective and ranks."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._run: LoggedRun | None = None
        self._columns: list[str] = []
        self._announced: tuple[str | None, int | None] = (None, None)

    def read(self, line: Line) -> bool:
        if self._run and self._run is not self._log.runs[-1]:
            self._run, self._columns = None, []
        if ("Failure" in line.raw or "failed" in line.raw or "DKMS" in line.raw) and _FAILURE.search(
            line.raw
        ):
            (self._run or self._begin(line)).fail(line.number, line.raw)
        elif self._run and self._columns and re.match(r"\d+(\s+\d|$)", line.text):
            self._read_row(line, self._run)
        elif _HEADING.match(line.text):
            run, self._columns = self._begin(line), line.text.split()
            if not set(_TIMES) & set(self._columns) and "busbw(GB/s)" in self._columns:
                self._log.leave_out(run, _NO_TIME)
        elif self._run and line.text.startswith("Avg bus bandwidth:"):
            self._run.cut_off, self._columns = "", []
        elif "nccom-test" in line.raw and (command := _COMMAND.search(line.raw)):
            return self._announce(line.raw[command.end() - 1 :])
        elif _BARE_ROW.fullmatch(line.text) and not (self._log.runs and self._log.runs[-1].cut_off):
            self._log.could_not_read(line.number, line.text)  # or it would open a run of nccl-tests
        else:
            return False
        return True

    def _announce(self, arguments: str) -> bool:
        if not (operation := _OPERATION.search(arguments)):
            return False
        ranks = None if _GROUPS.search(arguments) else _RANKS.search(arguments)
        collective = names.collective(_SHORT_NAMES.get(operation[1], operation[1]))
        self._announced, self._run, self._columns = (collective, int(ranks[1]) if ranks else None), None, []
        return True

    def _begin(self, line: Line) -> LoggedRun:
        self._run = _begin(self._log, line.number, _NO_END)
        (self._run.collective, self._run.ranks), self._announced = self._announced, (None, None)
        return self._run

    def _read_row(self, line: Line, run: LoggedRun) -> None:
        if run.left_out:
            return
        words = [float(word) if _NUMBER.fullmatch(word) else word for word in line.text.split()]
        try:
            if not line.is_whole or len(words) != len(self._columns):
                raise Malformed("a row is cut off")
            run.rows.add(_row(dict(zip(self._columns, words, strict=True)), line.number))
        except Malformed:
            self._log.could_not_read(line.number, line.text, run)
