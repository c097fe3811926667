"""Logs as people save them, as runs leave them, and damaged."""

import gzip
import io
import json
import random
import re

import pytest
import sample_logs as logs
from sample_logs import FOOTER, SIZES, nccl_rows

TEXT_LOGS = {
    "nccl": logs.nccl(),
    "osu": logs.osu(),
    "imb": logs.imb(),
    "oneccl": logs.oneccl(),
    "ucc": logs.ucc(factor=1.5),
    "nccom": logs.nccom(),
    "ds_bench": logs.ds_bench(),
}
ALL_LOGS = {
    **TEXT_LOGS,
    "hccl": logs.hccl(),
    "json": logs.nccl_json(),
    "rccl": logs.rccl_json(),
    "nccom json": logs.nccom_json(),
    "benchmark": logs.google_benchmark(),
}
FIELDS = ("method", "collective", "ranks", "dtype", "op", "bytes", "time_us", "busbw", "wrong")


def prefixed(prefix):
    return lambda log: "".join(prefix.format(n % 60) + line for n, line in enumerate(log.splitlines(True)))


SAVED = {
    "mpirun": prefixed("[1,0]<stdout>:"),
    "prterun": prefixed("[prterun-gpu00-77@1,0]<stdout>: "),
    "mpirun with times": prefixed("Fri Jan  2 03:04:{:02} 2026[1,0]<stdout>:"),
    "srun": prefixed(" 0: "),
    "hydra": prefixed("[0] "),
    "pdsh": prefixed("gpu-00.example.org: "),
    "github": prefixed("2026-01-02T03:04:{:02}.1234567Z "),
    "kubernetes": prefixed("2026-01-02T03:04:{:02}.5+01:00 stdout F [1,0]<stdout>:"),
    "ts": prefixed("Jan 02 03:04:{:02} "),
    "brackets": prefixed("[2026-01-02 03:04:{:02}] "),
    "logging": prefixed("2026-01-02 03:04:{:02},123 - INFO - "),
    "compose": prefixed("worker-1  | "),
    "quoted": prefixed("> "),
    "colours": lambda log: re.sub(r"(\d+\.\d+)", "\x1b[1;32m\\1\x1b[0m", log),
    "windows": lambda log: log.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda log: log.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda log: log.encode("utf-16-le"),
    "truncated by logrotate": lambda log: bytes(1000) + log.encode(),
    "gzip": lambda log: gzip.compress(log.encode("utf-16")),
    "pasted": lambda log: "It printed:\n```\n" + re.sub(" +", "\u00a0", log) + "```\n",
    "latin-1": lambda log: ("Größe\n" + log).encode("latin-1"),
}


@pytest.mark.parametrize("log", ALL_LOGS.values(), ids=ALL_LOGS)
def test_a_log_reads_the_same_however_it_was_saved(imported, log):
    clean = imported(log).readings(*FIELDS)
    assert len(clean) == len(SIZES)
    for how, save in SAVED.items():
        run = imported(save(log))
        assert (how, run.status, run.readings(*FIELDS)) == (how, 0, clean)


@pytest.mark.parametrize("log", TEXT_LOGS.values(), ids=TEXT_LOGS)
def test_a_prefix_of_an_unknown_form_is_learnt(imported, log):
    run = imported(prefixed("<job 7/{}> ")(log))
    assert run.status == 0
    assert run.readings("bytes", "time_us") == [(size, logs.time_us(size)) for size in SIZES]


def test_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(logs.nccl().encode()))))
    done = cli("import", "-")
    assert done.status == 0
    assert "all_reduce, 4 ranks, 12 timings: passed" in done.out


@pytest.mark.parametrize(
    "interruption",
    [
        "[1,0]<stdout>:",
        "[0] ",
        "gpu01:71:72 [1] NCCL INFO Launch mode Parallel\n",
        "unlisted-host:71:72 [1] NCCL INFO 4 coll channels\ngpu00:1:2 [0] NCCL INFO 8 8 float\n",
        "\ngpu01:71:72 [1] misc/ibvwrap.cc:63 NCCL WARN Cuda failure 'harmless'\n",
        "\n[2026-01-02 03:04:05] gpu01:71:72 [1] init.cc:63 (commAlloc) NCCL ATTN a notice\n",
        "NCCL version 2.29.2+cuda12.8\n",
    ],
)
def test_debug_output_inside_rows(imported, interruption):
    rows = re.sub(r"(-1|  0)(?=  +\d+\.)", lambda found: found[0] + interruption, nccl_rows())
    assert rows.count(interruption) == 2 * len(SIZES)
    run = imported(logs.nccl(rows=rows))
    assert (run.status, run.readings(*FIELDS)) == (0, imported(logs.nccl()).readings(*FIELDS))
    assert "unreadable" not in run.out


def test_a_host_whose_name_starts_with_a_digit_is_told_from_the_field_before_it(imported):
    rows = nccl_rows().replace("  0  ", "  07f3a:71:72 [1] NCCL INFO Connected\n  ")
    assert imported(logs.nccl(rows=rows).replace("gpu01", "7f3a")).status == 0


@pytest.mark.parametrize(
    ("log", "shown"),
    [
        (logs.nccl(rows=nccl_rows(verdict="96")), "wrong values at 1024 bytes (line 13)"),
        (logs.nccl(footer=FOOTER.replace("0 OK", "4 FAILED")), "4 FAILED"),
        (logs.nccl(footer=FOOTER.replace("4.2", "4.2 FAILED")), "4.2 FAILED"),
        (
            logs.nccl(rows="gpu01: Test NCCL failure common.cu:401 'x'\n", footer="") + logs.nccl(),
            "gpu01: Test NCCL",
        ),
        ("gpu01: Test CUDA failure common.cu:892 'no device'\n", "no device"),
        (logs.nccl().replace("Rank  1", "Rank  0"), "each ran alone"),
        (logs.nccl_2019("redop", "float sum", "1e+00", footer=""), "wrong values"),
        (logs.nccl_json(wrong=3.0), "wrong values"),
        (logs.osu(columns="Avg Latency(us) Validation", cells=" {0:.2f} Fail"), "wrong values"),
        (logs.osu() + "slurmstepd: error: *** STEP 1.0 ON n1 CANCELLED AT noon ***\n", "CANCELLED"),
        (logs.imb(defects=" 0.50"), "wrong values"),
        (logs.imb(ending="=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n"), "BAD TERMINATION"),
        (logs.oneccl(ending="FAILED\nASSERT '0' FAILED, unexpected value\n"), "Line 23: FAILED"),
        (logs.hccl() + "HCCL demo error: no device\n", "no device"),
        ("Allreduce hccl_rank=1 size=8 <float> Output Buffer [1] which is bad.\n" + logs.hccl(), "is bad"),
        (
            "rank=1 size=8 <float> Input Buffer [1 ] Output Buffer [2 ] which is bad.\n" + logs.hccl(),
            "is bad",
        ),
        (logs.ucc(ending="UCC perftest error: Out of memory in init\n"), "Out of memory"),
        (logs.ucc(ending="Benchmark failed with status -1 Operation is not supported\n"), "not supported"),
        (logs.nccom(ending="  4194304    Failure running neuron-bench - log file a.log\n"), "neuron-bench"),
        (logs.nccom() + "2 errors found - test failed\n", "2 errors"),
        ("nccom-test -r 2 allr\nNeuron DKMS Driver is not running!\n", "DKMS"),
        (logs.ds_bench() + "[rank1]: Traceback (most recent call last):\n", "Traceback"),
        (logs.ds_bench() + "[ERROR] [launch.py:9:kill] ['python'] exits with return code = -9\n", "= -9"),
        (logs.google_benchmark(error_occurred=True, error_message="wrong sum"), "wrong sum"),
    ],
    ids=lambda value: "log" if "\n" in value else None,
)
def test_a_failed_run_imports_as_failed(imported, log, shown):
    run = imported(log)
    assert (run.status, run.of("end")[0]["status"], run.of("check")[0]["status"]) == (1, "fail", "fail")
    assert re.search(f"FAILED: .*{re.escape(shown)}", run.out)


@pytest.mark.parametrize(
    ("name", "last_word"),
    [
        ("nccl", "0 OK"),
        ("imb", "Finalize"),
        ("oneccl", "All done"),
        ("json", "]}"),
        ("rccl", "]"),
        ("nccom", "bandwidth:"),
        ("nccom json", "]}"),
        ("benchmark", "}"),
    ],
)
def test_a_log_cut_anywhere_never_passes_and_no_reading_changes(imported, name, last_word):
    log = ALL_LOGS[name]
    whole = set(imported(log).readings("bytes", "time_us"))
    rows_kept = 0
    for length in random.Random(1).sample(range(log.rindex(last_word) + len(last_word) - 1), 50):
        run = imported(log[:length])
        assert run.status in (1, 2)
        assert all(check["status"] != "pass" for check in run.of("check"))
        assert name == "benchmark" or set(run.readings("bytes", "time_us")) <= whole
        rows_kept += len(run.of("timing"))
    assert rows_kept


@pytest.mark.parametrize("name", ["ucc", "ds_bench", "hccl"])
def test_without_a_closing_line_a_cut_inside_a_row_shows_and_no_reading_changes(imported, name):
    log = ALL_LOGS[name]
    whole, cut_rows = imported(log).readings(*FIELDS), 0
    for length in random.Random(3).sample(range(len(log)), 50):
        run = imported(log[:length])
        readings = run.readings(*FIELDS)
        assert readings == whole[: len(readings)]
        assert all(check["status"] != "pass" for check in run.of("check"))
        if re.match(r" *\d", log[:length].rpartition("\n")[2]) and re.match(r" *\S", log[length:]):
            assert run.status == 1, log[:length]
            cut_rows += 1
    assert cut_rows


def test_osu_has_no_closing_line_so_a_short_table_is_not_a_pass(imported):
    assert imported(logs.osu()[:-3]).status == 1
    validated = logs.osu(columns="Avg Latency(us) Validation", cells=" {0:.2f} Pass")
    run = imported(validated[: validated.index("65536")])
    assert run.of("check")[0]["status"] == "skip"
    assert "sizes above 16 KiB" in run.out


def test_damaged_json_beside_a_good_run_is_not_passed_over(imported):
    assert imported(logs.nccl() + logs.nccl_json().replace("]", ",]")).status == 1
    assert imported(logs.nccl_json().replace("2.0", "inf")).status == 0


def test_cut_gzip_data_is_incomplete(imported):
    run = imported(gzip.compress(logs.osu().encode())[:-6])
    assert (run.status, run.of("end")[0]["status"]) == (1, "interrupted")


def test_rows_of_one_rank_prove_nothing(imported):
    run = imported("1048576 262144 float sum -1 9.5 110.38 0.00 0 0.31 3382503.2 0.00 0\n" + FOOTER)
    assert run.of("check")[0]["status"] == "skip"
    assert "one rank ran alone" in run.out


def test_unreadable_lines_are_counted_and_shown(imported):
    chatter = imported("Warning: something else\n" + logs.nccl())
    assert chatter.status == 0
    assert "1 unreadable line:\n    1: Warning: something else" in chatter.out
    damaged = imported(logs.nccl().replace("20.40", "2?.40", 1))
    assert (damaged.status, len(damaged.readings("bytes"))) == (1, len(SIZES) - 1)
    assert "14: 4096 1024 float sum -1 2?.40" in damaged.out


def test_no_secret_reaches_the_results(imported):
    variables = [
        "NCCL_DEBUG=INFO",
        "HF_TOKEN=hunter2",
        "NCCL_AUTH_KEY=hunter2",
        "NCCL_URL=x://me:hunter2@host",
    ]
    crash = "run.sh: line 3: 7 Segmentation fault  DB='a hunter2' ./all_reduce_perf --key=hunter2\n"
    run = imported(logs.nccl_json(environment=variables) + "+ login -p hunter2\n" + logs.nccl() + crash)
    assert "hunter2" not in json.dumps(run.records)
    assert run.of("environment")[0]["variables"]["NCCL_DEBUG"] == "INFO"
    assert "Segmentation fault" in run.of("check")[-1]["detail"]


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("\n \n", [], "it is empty"),
        ("Dear all,\n", [], "line 1: Dear all,"),
        ("gpu01:1:2 [0] NCCL INFO Bootstrap\n", [], "only comments and debug lines"),
        ("Segmentation fault\n", [], "only an error"),
        ('{"name": "something else"}\n', [], "holds no results"),
        ('{"benchmarks": [1,]}', [], "its JSON is damaged"),
        ('{"kind": "environment"}\n', [], "lockstep report"),
        (b"PK\x03\x04", [], "zip file"),
        ("<?xml version='1.0'?>\n<testsuite>", [], "not whole JUnit"),
        (logs.osu(), ["--ranks", "0"], "whole number from 1"),
        (logs.osu(), ["--collective", "gossip"], "choose from all_reduce"),
        (logs.osu(), ["--expect", "missing.toml"], "cannot read"),
    ],
)
def test_bad_input_exits_2_with_the_reason_and_writes_nothing(imported, content, flags, cause):
    run = imported(content, *flags)
    assert (run.status, run.folder.exists()) == (2, False)
    assert cause in run.err


def test_an_earlier_run_is_never_overwritten(imported):
    again = imported(logs.osu(), "--out", imported(logs.nccl()).folder)
    assert again.status == 2
    assert "never overwritten" in again.err


@pytest.mark.parametrize("log", ALL_LOGS.values(), ids=ALL_LOGS)
def test_damage_never_crashes_the_reader(imported, log):
    chance = random.Random(2)
    junk = [
        "",
        "\n",
        "0",
        "-1",
        "nan",
        "inf",
        "1e999",
        "9" * 400,
        "null",
        "[]",
        "{",
        "}",
        '"x"',
        "#",
        "²",
        "N/A",
    ]
    timings = 0
    for _ in range(60):
        words = re.split(r"([\s,:]+)", log)
        for _ in range(chance.randint(1, 6)):
            words[chance.randrange(len(words))] = chance.choice(junk)
        run = imported("".join(words))
        assert run.status == 2 or run.records[-1]["kind"] == "end"
        json.dumps(run.records, allow_nan=False)
        timings += len(run.of("timing"))
    assert timings, "every damaged log was refused, so no reader was tried"
