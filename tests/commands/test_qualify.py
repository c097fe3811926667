import json
import re
import signal
import time
from pathlib import Path

import jsonschema
import pytest
from built import HAS_MODELS, need_models

SCHEMA = Path(__file__).resolve().parents[2] / "reports/lockstep/results/schema.json"
# The flags of a short run, in a build with models or without.
SHORT = ("--data", "synthetic") * HAS_MODELS + ("--out", "out")


def methods_in(records):
    return {record["method"] for record in records}


def test_every_stage_runs_on_every_method_and_the_table_comes_last(lockstep):
    output = lockstep(
        "qualify", "--method", "shm", "--variant", "mine=tcp;OMP_PROC_BIND=false", *SHORT
    ).stdout
    assert output.startswith("Qualifying shm, mine with 2 ranks.")
    assert "\nPASS: shm, mine\n" in output
    assert output.splitlines()[-1] == f"Report: {lockstep.folder}/out/report.html"
    page = (lockstep.folder / "out" / "report.html").read_text()
    for method in ("shm", "mine"):
        # On a busy machine the time limit cuts the check short, and the row must then say so.
        (row,) = re.findall(rf"^Lockstep [\d.]+ \({method}\) +(?:right|partly checked ~) +(.*)", output, re.M)
        assert len(row.split()) == (5 if HAS_MODELS else 3)
        assert all(figure.rstrip("*") in page for figure in row.split())
    assert "<svg" in page
    for kind in ("method", "check", "timing", "audit", "reset"):
        assert methods_in(lockstep.records("out", kind)) == {"shm", "mine"}
    validator = jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text()))
    for record in lockstep.records("out"):
        validator.validate(record)
    assert lockstep.records("out")[-1]["status"] == "pass"
    if not HAS_MODELS:
        return
    runs = lockstep.records("out", "training")
    assert sorted((run["purpose"], run["model"], run["method"]) for run in runs) == [
        ("accuracy", "mlp", "shm"),
        *(("exact", "resnet20", method) for method in ("mine", "shm")),
        *(("throughput", model, method) for model in ("mlp", "resnet20") for method in ("mine", "shm")),
    ]
    assert {run["replicas_equal"] for run in runs} == {True}
    assert "synthetic data" in output
    for kind in ("accumulation", "drill"):
        assert methods_in(lockstep.records("out", kind)) == {"shm", "mine"}


def test_stages_that_are_left_out_are_named_and_write_nothing(lockstep):
    output = lockstep("qualify", "--method", "shm", "--stage", "reset,audit", *SHORT).stdout
    assert re.findall(r"^  (\w+)  ", output, re.M) == ["audit", "reset"]
    assert "Not tested: check, bench, accumulation, train, drill" in output
    assert "partly checked" in output and "PASS: shm\n" not in output
    assert not lockstep.records("out", "check") and not lockstep.records("out", "timing")
    assert "choose from links, check" in lockstep("qualify", "--stage", "speed", status=2).stderr


def test_a_method_whose_exact_run_ends_with_other_weights_fails(lockstep, unreliable):
    need_models()
    methods = ("--method", "shm", "--variant", "bad=unreliable;UNRELIABLE=halve 4")
    output = lockstep("qualify", *unreliable, *methods, "--stage", "train", *SHORT, status=1).stdout
    assert re.search(r"^train +bad +FAIL .*not that of one process", output, re.M)
    assert "\nFAIL: train on bad\n" in output


def test_the_exact_run_of_a_lone_method_is_held_to_one_process(lockstep, unreliable):
    need_models()
    method = ("--variant", "bad=unreliable;UNRELIABLE=halve 4")
    output = lockstep("qualify", *unreliable, *method, "--stage", "train", *SHORT, status=1).stdout
    assert output.startswith("Qualifying bad with")
    assert re.search(r"^train +bad +FAIL .*not that of one process", output, re.M)


def test_a_failing_stage_does_not_stop_the_others_and_python_is_optional(lockstep, unreliable):
    environment = {"UNRELIABLE": "flip 1", "LOCKSTEP_PYTHON": "no-such-python"}
    result = lockstep(
        "qualify", *unreliable, "--stage", "check,bench,audit", *SHORT, env=environment, status=1
    )
    assert "\nFAIL: check on unreliable, bench on unreliable, audit on unreliable" in result.stdout
    assert lockstep.records("out", "timing")
    assert lockstep.records("out")[-1]["status"] == "fail"
    assert f"lockstep report {lockstep.folder}/out" in result.stderr
    assert not (lockstep.folder / "out" / "report.html").exists()

    lockstep("report", "out", status=1)
    assert (lockstep.folder / "out" / "report.html").exists()


def test_a_wrong_sum_fails_the_accumulation_check(lockstep, unreliable):
    # Two sums in which the ranks compare their settings come first, then two buckets and the window's counts.
    result = lockstep(
        "qualify", *unreliable, "--stage", "audit", *SHORT, env={"UNRELIABLE": "flip 5"}, status=1
    )
    assert "audit on unreliable" in result.stdout
    verdict = lockstep.records("out", "audit")[0]
    assert (verdict["check"], verdict["status"]) == ("accumulation", "fail")
    assert "one_update_per_window" in verdict["message"]


def test_a_missed_expectation_fails_the_verdict(lockstep):
    (lockstep.folder / "site.toml").write_text('methods = ["shm", "tcp"]\n')
    flags = ("--method", "shm", "--ranks", 1, "--stage", "check", "--expect", "site.toml")
    result = lockstep("qualify", *flags, *SHORT, status=1)
    assert "\nFAIL: expectations\n" in result.stdout
    assert "tcp: required method" in (lockstep.folder / "out" / "report.html").read_text()


def test_an_interrupted_run_says_so(lockstep, unreliable):
    environment = {"UNRELIABLE": "hang 1", "LOCKSTEP_PYTHON": "no-such-python"}
    process = lockstep.start("qualify", *unreliable, *SHORT, "--timeout", 200, env=environment)
    assert "INTERRUPTED" in lockstep.interrupt_once_there(process, "hanging")
    assert process.returncode == 1
    assert lockstep.records("out")[-1]["status"] == "interrupted"


@pytest.mark.parametrize("command", [("qualify", "--stage", "bench"), ("bench", "all_reduce")])
def test_an_interrupt_is_not_held_against_the_method(lockstep, unreliable, command):
    process = lockstep.start(
        *command, *unreliable, "--timeout", 200, "--out", "out", env={"UNRELIABLE": "hang 1"}
    )
    assert "FAIL" not in lockstep.interrupt_once_there(process, "hanging")
    assert (process.returncode, lockstep.records("out")[-1]["status"]) == (1, "interrupted")
    assert not lockstep.records("out", "failure")


@pytest.mark.parametrize("last", ["timing", "end"])
def test_the_results_end_and_the_page_is_written_whenever_it_is_interrupted(lockstep, last):
    process = lockstep.start(
        "qualify", "--method", "shm", "--ranks", 1, "--stage", "check,bench,audit", *SHORT
    )
    results, deadline = lockstep.folder / "out/results.jsonl", time.monotonic() + 200
    while not (results.exists() and f'{{"kind":"{last}"' in results.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    said = process.communicate(timeout=200)[0]
    assert (lockstep.folder / "out/report.html").exists()
    end = lockstep.records("out")[-1]
    assert (end["kind"], end["status"], process.returncode) in (("end", "interrupted", 1), ("end", "pass", 0))
    assert ("\nONE RANK ONLY: shm;" if end["status"] == "pass" else "\nINTERRUPTED") in said
    assert "PASS" not in said


def test_an_unavailable_method_is_77_or_if_required_a_failure(lockstep):
    (lockstep.folder / "empty").mkdir()
    absent = ("--method", "mpi", "--library", "empty", *SHORT)
    assert "mpi is unavailable" in lockstep("qualify", *absent, status=77).stderr
    result = lockstep("qualify", *absent, "--require", "mpi", status=1)
    assert "required but unavailable" in result.stdout
    assert "\nFAIL: check on mpi\n" in result.stdout
