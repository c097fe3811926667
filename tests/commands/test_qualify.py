import signal
import time

import pytest
from built import HAS_MODELS

# The flags of a short run, in a build with models or without.
SHORT = ("--data", "synthetic") * HAS_MODELS + ("--out", "out")


def methods_in(records):
    return {record["method"] for record in records}


def test_every_stage_runs_and_the_report_comes_last(lockstep):
    output = lockstep("qualify", "--method", "shm,tcp", *SHORT).stdout
    assert "\nPASS: shm, tcp\n" in output
    assert output.splitlines()[-1] == f"Report: {lockstep.folder}/out/report.html"
    assert "<svg" in (lockstep.folder / "out" / "report.html").read_text()
    for kind in ("method", "check", "timing", "audit"):
        assert methods_in(lockstep.records("out", kind)) == {"shm", "tcp"}
    if HAS_MODELS:
        assert {run["replicas_equal"] for run in lockstep.records("out", "training")} == {True}
        assert "synthetic data" in output
        assert methods_in(lockstep.records("out", "drill")) == {"shm", "tcp"}
    assert lockstep.records("out")[-1]["status"] == "pass"


def test_a_failing_stage_does_not_stop_the_others_and_python_is_optional(lockstep, unreliable):
    environment = {"UNRELIABLE": "flip 1", "LOCKSTEP_PYTHON": "no-such-python"}
    result = lockstep("qualify", *unreliable, *SHORT, env=environment, status=1)
    assert "\nFAIL: check on unreliable, bench on unreliable" in result.stdout
    assert "train" in result.stdout
    assert lockstep.records("out", "timing")
    assert lockstep.records("out")[-1]["status"] == "fail"
    assert f"lockstep report {lockstep.folder}/out" in result.stderr
    assert not (lockstep.folder / "out" / "report.html").exists()

    lockstep("report", "out", status=1)
    assert (lockstep.folder / "out" / "report.html").exists()


def test_a_wrong_sum_fails_the_accumulation_check(lockstep, unreliable):
    # Two sums in which the ranks compare their settings come first, then two buckets and the window's counts.
    result = lockstep("qualify", *unreliable, *SHORT, env={"UNRELIABLE": "flip 5"}, status=1)
    assert "audit on unreliable" in result.stdout
    verdict = lockstep.records("out", "audit")[0]
    assert (verdict["check"], verdict["status"]) == ("accumulation", "fail")
    assert "one_update_per_window" in verdict["message"]


def test_a_missed_expectation_fails_the_verdict(lockstep):
    (lockstep.folder / "site.toml").write_text('methods = ["shm", "tcp"]\n')
    result = lockstep("qualify", "--method", "shm", "--ranks", 1, "--expect", "site.toml", *SHORT, status=1)
    assert "\nFAIL: expectations\n" in result.stdout
    assert "tcp: required method" in (lockstep.folder / "out" / "report.html").read_text()


def test_an_interrupted_run_says_so(lockstep, unreliable):
    environment = {"UNRELIABLE": "hang 1", "LOCKSTEP_PYTHON": "no-such-python"}
    process = lockstep.start("qualify", *unreliable, *SHORT, "--timeout", 200, env=environment)
    assert "INTERRUPTED" in lockstep.interrupt_once_there(process, "hanging")
    assert process.returncode == 1
    assert lockstep.records("out")[-1]["status"] == "interrupted"


@pytest.mark.parametrize("last", ["timing", "end"])
def test_the_results_end_and_the_page_is_written_whenever_it_is_interrupted(lockstep, last):
    process = lockstep.start("qualify", "--method", "shm", "--ranks", 1, *SHORT)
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
