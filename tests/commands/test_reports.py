"""The commands that the Python package carries out, and --expect. Its own tests are in tests/reports."""

import json
import shutil

import jsonschema

SWEEP = ("bench", "all_reduce", "-b", 8, "-e", "1K", "-N", 1, "-n", 3)


def test_a_run_writes_expectations_that_are_then_judged(lockstep):
    lockstep(*SWEEP, "--out", "first")
    lockstep("expect", "site.toml", "first", "--write")
    assert "expectations met" in lockstep("expect", "site.toml", "first").stdout
    assert "first is on both sides" in lockstep("compare", "first", "first", status=1).stdout
    shutil.copytree(lockstep.folder / "first", lockstep.folder / "second")
    assert "NO REGRESSION" in lockstep("compare", "first", "second").stdout


def test_bench_fails_when_it_misses_an_expectation(lockstep):
    (lockstep.folder / "met.toml").write_text("[[timing]]\nmax_time_us = 1e12\n")
    (lockstep.folder / "missed.toml").write_text("[[timing]]\nmin_busbw = 1e12\n")
    lockstep(*SWEEP, "--expect", "met.toml", "--out", "met")
    assert "NOT MET" in lockstep(*SWEEP, "--expect", "missed.toml", "--out", "missed", status=1).stdout
    for out, status in (("met", "pass"), ("missed", "fail")):
        ending = [(record["kind"], record["status"]) for record in lockstep.records(out)[-2:]]
        assert ending == [("expectation", status), ("end", status)]


def test_a_bad_expectations_file_is_refused_before_anything_runs(lockstep):
    (lockstep.folder / "site.toml").write_text("method = 'shm'\n")
    for command in (SWEEP, ["qualify"]):
        assert (
            "unknown key 'method'"
            in lockstep(*command, "--expect", "site.toml", "--out", "run", status=2).stderr
        )
    assert not (lockstep.folder / "run").exists()


def test_import_reads_standard_input(lockstep):
    log = lockstep.folder / "log"
    log.write_text("# OSU MPI Allreduce Latency Test v7.4\n# Size  Avg Latency(us)\n1048576  12.50\n")
    with log.open() as stream:
        lockstep("import", "-", "--out", "run", stdin=stream)
    assert [timing["time_us"] for timing in lockstep.records("run", "timing")] == [12.5]


def test_a_real_run_follows_the_schema(lockstep):
    schema = json.loads((lockstep.build / "share/lockstep/python/lockstep/results/schema.json").read_text())
    lockstep(*SWEEP, "--method", "shm,tcp", "--out", "run")
    records = lockstep.records("run")
    assert {"environment", "method", "timing", "ratio", "end"} <= {record["kind"] for record in records}
    for record in records:
        jsonschema.Draft202012Validator(schema).validate(record)
