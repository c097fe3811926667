"""Works out what a log holds, line by line, so that one file may hold runs of several tools."""

import itertools
import re
from collections.abc import Callable, Iterator

from lockstep.logs import ctest, documents
from lockstep.logs.deepspeed import DeepSpeedReader
from lockstep.logs.google_benchmark import read_google_benchmark
from lockstep.logs.hccl import HcclReader
from lockstep.logs.imb import ImbReader
from lockstep.logs.lines import Line, clean_lines
from lockstep.logs.model import Log
from lockstep.logs.nccl_json import read_nccl_json, read_rccl_json
from lockstep.logs.nccl_text import NcclReader
from lockstep.logs.nccom import NccomReader, read_nccom_json
from lockstep.logs.oneccl import OneCclReader
from lockstep.logs.osu import OsuReader
from lockstep.logs.storage import Storage
from lockstep.logs.ucc import UccReader
from lockstep.support.errors import BadInput
from lockstep.support.files import TextFile
from lockstep.support.text import counted

TOOLS = (
    "nccl-tests, rccl-tests, OSU, the Intel MPI Benchmarks, oneCCL's benchmark, hccl_demo, ucc_perftest, "
    "nccom-test, ds_bench, Google Benchmark's JSON, or ctest's JUnit"
)
_MOST_LINES = 50_000_000
_LONGEST_TEXT_LINE = 4000
_DOCUMENT_READERS = (
    read_nccom_json,
    read_nccl_json,
    read_rccl_json,
    read_google_benchmark,
    ctest.read_test_list,
)
_RESULT_KEYS = re.compile(r'"(?:size\(B\)|start_time|nccl_version|out_of_place|busBw|num_cpus|benchmarks)"')
_CRASH = re.compile(
    r"Test (?:\w+ )?failure|Test timeout|(?:Cuda|NCCL|HIP) failure|Invalid number of GPUs"
    r"|DATA VALIDATION ERROR|Segmentation fault|Bus error|core dumped|Process received signal"
    r"|Caught signal \d|oom.kill|MPI_ABORT was invoked|called MPI_Abort|An error occurred in MPI_"
    r"|Fatal error in P?MPI|Abort\(\d+\) on node|BAD TERMINATION|exited on signal"
    r"|exited with non-zero status|a non-zero exit code|exiting improperly|job killed: walltime"
    r"|srun: error: .*(?:Exited with exit code|Killed|Terminated|Abort|Out Of Memory)"
    r"|\*\*\* (?:JOB|STEP) .* (?:CANCELLED|FAILED)|(?:^|\d )(?:Killed|Terminated|Aborted)(?:$|  )"
)


class _TextReader:
    """Offers each line to every tool's reader, and notices crashes."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._nccl, self._osu, self._imb = NcclReader(log), OsuReader(log), ImbReader(log)
        # These claim their own tables first, which the three above would take for theirs.
        self._first: list[Callable[[Line], bool]] = [
            reader(log).read for reader in (OneCclReader, HcclReader, UccReader, NccomReader, DeepSpeedReader)
        ]

    def read(self, line: Line) -> None:
        whole = line.text[:_LONGEST_TEXT_LINE]
        text = self._nccl.debug.remove(whole)
        line = line._replace(text=text.strip(), raw=line.raw[:_LONGEST_TEXT_LINE])
        self._nccl.note_library(line.raw)
        if text == whole and (crash := _CRASH.search(line.raw) or _CRASH.search(text)):
            self._crash(line, crash)
        elif line.raw + line.text and not self._is_understood(line):
            self._log.could_not_read(line.number, line.raw)

    def _is_understood(self, line: Line) -> bool:
        if any(read(line) for read in self._first) or not line.text:
            return True
        is_read = self._imb.read(line) or self._osu.read(line) or self._nccl.read(line)
        return is_read or line.text.startswith(("#", "```"))

    def _crash(self, line: Line, crash: re.Match[str]) -> None:
        self._nccl.begin_if_announced(line)
        run = self._log.runs[-1] if self._log.runs else self._log.begin("", line.number, "")
        run.fail(line.number, crash.string)

    def close(self) -> None:
        self._nccl.close()
        self._osu.close()


def _has_results(text: documents.DocumentText) -> bool:
    return any(_RESULT_KEYS.search(line.text) for line in text.lines)


def _too_large(log: Log, form: str, start: Line) -> BadInput:
    return BadInput(
        f"the {form} at line {start.number} of '{log.name}' does not end within the limit of "
        f"{documents.LIMIT}; split it, or take it out of the log"
    )


def _read_xml(first: Line, rest: Iterator[Line], log: Log) -> None:
    size, parts = documents.DocumentSize(), []
    try:
        for line in itertools.chain([first._replace(raw=first.text)], rest):
            size.add(line)
            parts.append(line.raw)
    except documents.TooLarge:
        raise _too_large(log, "XML", first) from None
    ctest.read_junit("\n".join(parts), log)


def _read_document(text: documents.DocumentText, log: Log) -> bool:
    try:
        document = text.parse()
    except ValueError as error:
        is_results = _has_results(text)
        if is_results:
            log.begin("", text.lines[0].number, "", cut_off=f"its JSON is damaged ({error})")
        return is_results
    if isinstance(document.value, dict) and document.value.get("kind") == "environment":
        raise BadInput(f"'{log.name}' holds Lockstep's own results; give it to `lockstep report`")
    return any(read(document, log) for read in _DOCUMENT_READERS)


def _outside_documents(lines: Iterator[Line], log: Log) -> Iterator[Line]:
    """Reads the JSON and XML, and passes on the rest, with whatever only looked like JSON."""
    text: documents.DocumentText | None = None
    for line in lines:
        if line.number > _MOST_LINES:
            raise BadInput(f"'{log.name}' has more than {_MOST_LINES:,} lines; split it")
        if line.number <= 3 and ctest.XML_START.match(line.text):
            _read_xml(line, lines, log)
            return
        while line.text and (text or documents.START.match(line.text)):
            text = text or documents.DocumentText()
            try:
                end = text.add(line)
                is_read = end is not None and _read_document(text, log)
            except documents.TooLarge:
                if text.is_mostly_json() or _has_results(text):
                    raise _too_large(log, "JSON", text.lines[0]) from None
                end, is_read = 0, False
            if end is not None:
                if not is_read:
                    yield from text.lines
                    end = len(line.text)
                text = None
            line = line._replace(text="" if end is None else line.text[end:].lstrip(", "), raw="")
        yield line
    if text and not _read_document(text, log):
        yield from text.lines
    elif text:  # what followed the cut may say why
        yield from (line for line in text.lines[1:] if not documents.looks_like_json(line))


def _require_content(log: Log, is_blank: bool) -> None:
    if any(run.tool for run in log.runs) or log.shards or log.shard_settings:
        return
    if log.runs:
        reason = f"only an error ({log.runs[0].failure})" if log.runs[0].failure else log.runs[0].cut_off
    elif log.unread:
        number, text = log.unread[0]
        reason = f"{counted(log.unread_count, 'line')} of something else, such as line {number}: {text[:80]}"
    else:
        reason = "it is empty" if is_blank else "only comments and debug lines"
    raise BadInput(
        f"'{log.name}' holds no results: {reason}. Give the output of {TOOLS}; "
        "an excerpt needs its column headings"
    )


def read_log(path: str, storage: Storage) -> Log:
    file = TextFile(path)
    log = Log(file.name, storage)
    reader, is_blank = _TextReader(log), True
    for line in _outside_documents(clean_lines(file), log):
        is_blank = is_blank and not line.raw
        reader.read(line)
    reader.close()
    _require_content(log, is_blank)
    for run in log.runs:
        if not run.rows and not run.left_out:
            run.cut_off = run.cut_off or "it has no rows"
    if file.cut_off and log.runs:
        log.runs[-1].cut_off = "its gzip data is cut off or damaged"
    return log
