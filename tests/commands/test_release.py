"""What release 0.1 wrote must keep opening whole, and a program written for it must keep working.

Never edit or remake a file under tests/release/0.1: a format that changes must still read them.
"""

import csv
import json
import shutil
from pathlib import Path

import jsonschema
import pytest
from built import need_models

SOURCE = Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def samples(tmp_path):
    shutil.copytree(SOURCE / "tests/release/0.1", tmp_path, dirs_exist_ok=True)


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_results_fit_the_schema_and_are_reported(lockstep, tmp_path):
    schema = json.loads((SOURCE / "reports/lockstep/results/schema.json").read_text())
    validator = jsonschema.validators.validator_for(schema)(schema)
    records = lockstep.records("results")
    for record in records:
        validator.validate(record)
    verdict = lockstep("report", "results", "--csv", "rows.csv").stderr
    assert verdict.startswith("WRONG BUT ALLOWED: Right: tcp. Wrong but allowed: mpi.")
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))
    shown = sorted(float(row["time_us"]) for row in rows if row["row"] == "timing")
    assert shown == pytest.approx(sorted(r["time_us"] for r in records if r["kind"] == "timing"))
    totals = {(row["suite"], row["status"]) for row in rows if row["row"] == "total"}
    assert {(suite, "pass") for suite in ("check", "bench", "train", "drill", "audit")} <= totals


def test_expectations_hold_every_bound(lockstep, tmp_path):
    assert "4 of 4 expectations met" in lockstep("expect", "site.toml", "results").stdout
    slower = [
        {**record, "time_us": 1e9, "busbw": 1e-9, "launches_us": None}
        if record["kind"] == "timing"
        else record
        for record in lockstep.records("results")
    ]
    (tmp_path / "results/results.jsonl").write_text("".join(json.dumps(record) + "\n" for record in slower))
    assert "2 of 4 expectations met" in lockstep("expect", "site.toml", "results", status=1).stdout


@pytest.mark.parametrize("job", ["train", "recorded"])
def test_a_history_has_what_every_check_needs(lockstep, tmp_path, job):
    # Only an id tells another run that did just the same from a copy.
    for path in shutil.copytree(tmp_path / job, tmp_path / "again").glob("history-*"):
        path.write_text(path.read_text().replace('"version":1,', '"version":1,"id":"again",', 1))
    lockstep("audit", job, "--reference", "again", "--out", "out")
    assert [record["status"] for record in lockstep.records("out", "audit")] == ["pass"] * 7


def test_a_checkpoint_resumes_with_its_weights_optimizer_and_position(lockstep):
    need_models()
    lockstep("train", "--resume", "train", "--data", "data", "--steps", 6, "--ranks", 1, "--out", "out")
    assert [record["step"] for record in lockstep.records("out", "step")] == [5, 6]
    assert "the state came through 2 resets" in lockstep("audit", "out").stdout


def test_weights_load_as_they_were_saved(lockstep, tmp_path):
    need_models()
    flags = ("--model", "lenet", "--data", "data", "--batch", 4, "--steps", 1, "--ranks", 1, "--out", "out")
    lockstep("train", "--init", "train/weights.safetensors", *flags)
    saved = lines_of(tmp_path / "train/history-g1-r0.jsonl")[-2]["weights"]
    assert lines_of(tmp_path / "out/history-g0-r0.jsonl")[0]["weights"] == saved


def test_a_tuning_table_is_read_to_its_last_line(lockstep, tmp_path):
    command = ("check", "--method", "shm,tcp", "--ranks", 2, "--collective", "all_reduce", "--budget", 0.1)
    lockstep(*command, env={"LOCKSTEP_TUNING": "tuning.txt"})
    table = (tmp_path / "tuning.txt").read_text()
    (tmp_path / "tuning.txt").write_text(table.rstrip() + "_gone\n")
    refusal = lockstep(*command, env={"LOCKSTEP_TUNING": "tuning.txt"}, status=2).stderr
    assert f"line {len(table.splitlines())}:" in refusal


def test_a_program_uses_every_stable_class(lockstep):
    assert lockstep("job", program=lockstep.build / "test-bin/release_program").stdout == "3 2 0 5 1 4 "
    assert "all 6 samples" in lockstep("audit", "job").stdout
