"""The C++ side is held to the same table, in tests/unit/lib/secrets_test.cpp."""

import json
from pathlib import Path

import pytest
import sample_logs as logs
from samples import END, ENVIRONMENT, check

from lockstep.support.secrets import mask_secrets, recorded_variables

CASES = json.loads(Path(__file__).with_name("secret_cases.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", CASES["texts"], ids=lambda case: case["stored"])
def test_secrets_are_masked_and_ordinary_settings_are_not(case):
    assert mask_secrets(case["text"]) == case["stored"]
    assert mask_secrets(case["stored"]) == case["stored"]


def test_only_tuning_variables_with_ordinary_names_are_recorded():
    assignments = [f"{name}=value" for name in CASES["recorded"] + CASES["left_out"]]
    assert list(recorded_variables(assignments)) == CASES["recorded"]


def test_no_secret_in_a_log_is_imported_or_printed(imported):
    variables = ["OMPI_MCA_mca_base_env_list=UCX_TLS=rc;HF_TOKEN=hunter2", "NCCL_IB_PKEY=0x8001"]
    crash = "run.sh: line 3: 7 Segmentation fault  ./all_reduce_perf --api-key hunter2 -b 8\n"
    run = imported(logs.nccl_json(environment=variables) + logs.nccl() + crash)
    assert "hunter2" not in json.dumps(run.records) + run.out
    assert run.of("environment")[0]["variables"] == {
        "OMPI_MCA_mca_base_env_list": "UCX_TLS=rc;HF_TOKEN=…",
        "NCCL_IB_PKEY": "0x8001",
    }


def test_secrets_that_an_earlier_version_stored_reach_no_report(cli, results, tmp_path):
    environment = {
        **ENVIRONMENT,
        "command": "lockstep drill -- env HF_TOKEN=hunter2 job",
        "variables": {"NCCL_PROXY": "https://me:hunter2@host"},
    }
    old = results([environment, check(status="fail", detail="job --password hunter2 died"), END])
    report = cli("report", old, "--out", "new", "--markdown", "new/a.md", "--junit", "new/a.xml")
    compared = cli("compare", results([ENVIRONMENT, check(), END], "clean"), old)
    files = [file.read_text() for file in (tmp_path / "new").iterdir()]
    assert len(files) == 3
    assert all("HF_TOKEN=…" in text or "--password …" in text for text in files)
    assert "hunter2" not in "".join([*files, report.out, report.err, compared.out])
