"""What an import takes of memory, and what it prints. large_logs.py measures the limits at full size."""

import gc
import gzip
import tracemalloc

import pytest
import sample_logs as logs
from sample_logs import FOOTER, nccl_rows

from lockstep.logs import documents, storage


def test_rows_are_not_kept_in_memory(cli, tmp_path):
    def peak(repeats):
        (tmp_path / "job.log").write_text(logs.nccl(rows=nccl_rows() * repeats))
        tracemalloc.start()
        try:
            assert cli("import", "job.log", "--out", f"out{repeats}").status == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    gc.disable()  # a collection empties Python's free lists, and filling them again counts as growth
    try:
        _, few, many = peak(351), peak(150), peak(350)
    finally:
        gc.enable()
    assert (many - few) / (200 * len(logs.SIZES)) < 100  # bytes a row
    assert len((tmp_path / "out350/results.jsonl").read_text().splitlines()) == 350 * 2 * len(logs.SIZES) + 4


@pytest.mark.parametrize(
    ("what", "most"),
    [("timings", 24), ("runs", 2), ("checks and tests", 2), ("names of hosts, devices and transports", 6)],
)
def test_past_a_limit_nothing_is_written(imported, monkeypatch, what, most):
    monkeypatch.setitem(storage.LIMITS, what, most)
    assert imported(logs.nccl() * 2).status == 0
    run = imported(logs.nccl() * 3)
    assert (run.status, run.folder.exists()) == (2, False)
    assert f"more than {most} {what}; import them in parts" in run.err


@pytest.mark.parametrize("start", ['{"results": ', '{"results": [\n', "<testsuite>\n"])
def test_a_document_that_never_closes_is_refused(imported, start):
    run = imported(gzip.compress((start + "[[],{}]," * 1_000_000).encode(), 1))
    assert run.status == 2
    assert "at line 1 of 'job.log' does not end within the limit of 32 MiB" in run.err


def test_a_stray_bracket_does_not_make_a_long_log_a_document(imported, monkeypatch):
    monkeypatch.setattr(documents, "_MOST_MARKS", 20)
    assert imported('{"config": [\n' + "1,\n" * 30).status == 2
    run = imported("{\n" + nccl_rows() * 10 + FOOTER)
    assert (run.status, len(run.readings("bytes"))) == (0, 10 * len(logs.SIZES))


def test_no_command_prints_a_terminal_escape(cli, tmp_path):
    name = "a\x1b]0;title\x07\x9b2J"
    (tmp_path / f"{name}.log").write_text(f"{name}\n" + logs.nccl())
    printed = [
        cli("import", f"{name}.log", "--out", name),
        cli("report", name),
        cli("expect", f"{name}.toml", name, "--write"),
        cli("compare", name, f"{name}.missing"),
    ]
    assert [done.status for done in printed] == [0, 0, 0, 2]
    for done in printed:
        assert "title" in done.out + done.err
        assert (done.out + done.err).replace("\n", "").isprintable()
