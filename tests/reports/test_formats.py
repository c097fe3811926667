import csv
import json
import random
import re
import shutil
from importlib import resources
from xml.etree import ElementTree

import jsonschema
import pytest
import sample_logs as logs
from samples import END, ENVIRONMENT, check, cluster, everything, passing, qualified, timing, training

SCHEMA = jsonschema.Draft202012Validator(
    json.loads((resources.files("lockstep.results") / "schema.json").read_text())
)


@pytest.fixture
def formats(cli, results, tmp_path):
    def write(records):
        run = results(records)
        done = cli("report", run, "--markdown", "v.md", "--junit", "v.xml", "--csv", "v.csv")
        with open(tmp_path / "v.csv", newline="") as file:
            rows = list(csv.DictReader(file))
        return (
            done.status,
            (tmp_path / "v.md").read_text(),
            ElementTree.parse(tmp_path / "v.xml").getroot(),
            rows,
        )

    return write


@pytest.mark.parametrize(
    ("records", "word", "outcome"),
    [
        (passing(), "PASS", "pass"),
        ([ENVIRONMENT, check(), check("mpi", "known"), END], "WRONG BUT ALLOWED", "allowed"),
        ([ENVIRONMENT, check(), check("mpi", "fail", known_bug="sat"), END], "FAIL", "fail"),
        ([ENVIRONMENT, check(ranks=1), END], "ONE RANK ONLY", "no_data"),
        ([check(crossed=False), timing(size=0, verified=True), END], "EMPTY CALLS ONLY", "no_data"),
        ([check(ranks=1), check(collective="barrier"), END], "ONE RANK AND EMPTY CALLS ONLY", "no_data"),
        ([check(source="log:1"), timing(size=0), END], "EMPTY CALLS ONLY", "no_data"),
        ([*training(ranks=1)[-1:], END], "ONE RANK ONLY", "no_data"),
        ([timing(), {"kind": "expectation", "status": "pass"}, END], "NOTHING CHECKED", "unchecked"),
        ([ENVIRONMENT, check(), check("mpi", "fail"), END], "FAIL", "fail"),
        ([ENVIRONMENT, check()], "INCOMPLETE", "incomplete"),
        ([ENVIRONMENT, END], "NOTHING CHECKED", "unchecked"),
    ],
)
def test_every_format_gives_the_same_verdict(formats, records, word, outcome):
    status, markdown, junit, rows = formats(records)
    assert status == (outcome not in ("pass", "allowed", "no_data"))
    assert markdown.startswith(f"# Lockstep: {word}\n")
    assert bool(int(junit.get("failures")) + int(junit.get("errors"))) == status
    assert (len(junit.find(".//testcase[@name='verdict']")) == 0) == (word == "PASS")
    assert (rows[0]["row"], rows[0]["status"]) == ("verdict", outcome)


def test_every_format_tells_right_methods_from_those_that_are_not(formats, tmp_path):
    speeds = [timing(method, verified=True) for method in ("shm", "mpi")]
    wrong = check("mpi", "known", known_bug="sat")
    _, markdown, junit, rows = formats([check(), check("mpi"), wrong, check("nccl", ranks=1), *speeds, END])
    page = (tmp_path / "run/report.html").read_text()
    for text in (markdown, page.partition("</header>")[0]):
        assert "Right: shm. Wrong but allowed: mpi. One rank only: nccl." in text
    assert re.findall(r'(\w+)</th>.*<td class="pass">', page) == ["shm"]
    assert {case.get("name") for case in junit.iter("testcase") if len(case) == 0} == {"shm"}
    assert {row["method"]: row["status"] for row in rows if row["row"] == "method"} == {
        "shm": "right",
        "mpi": "wrong but allowed",
        "nccl": "one rank only",
    }


def test_every_format_gives_a_finding_with_its_command(formats):
    _, markdown, junit, rows = formats(
        [check("mpi", "fail", detail="got 4", repeat="lockstep check --count 9"), END]
    )
    assert "got 4 Repeat: ` lockstep check --count 9 `" in markdown
    assert "got 4\nRepeat: lockstep check --count 9" in junit.findall(".//failure")[1].text
    assert (rows[1]["detail"], rows[1]["repeat"]) == ("got 4", "lockstep check --count 9")


def test_foreign_text_stays_text(formats):
    text = "=cmd|x <img src=x> [a](b) *c* `d`\n# e \x1b \ud800"
    _, markdown, junit, rows = formats([check(text, "fail", detail=text, repeat="a `` b\n<i>"), END])
    assert r"\=cmd\|x &lt;img src=x&gt; \[a\](b) \*c\* \`d\`; \# e" in markdown
    assert "<img" not in markdown
    assert "``` a `` b <i> ```" in markdown
    assert junit.findall(".//failure")[1].get("message") == text.replace("\x1b", "�").replace("\ud800", "�")
    assert rows[1]["method"].startswith("'=cmd")
    assert not any(cell.startswith("=") for row in rows for cell in row.values())


def test_every_format_names_the_bad_hosts_as_text(formats):
    odd = "=a|<b>*"
    link = {"kind": "bad_link", "stage": "links", "status": "fail", "verdict": "slow", "hosts": ["n1", "n2"]}
    status, markdown, junit, rows = formats([*cluster(["n1", "n2", odd], slow=odd), link, END])
    assert status == 1
    assert rows[0]["detail"].endswith(f"Rejected: {odd} (slow). Bad links: n1 and n2 (slow).")
    assert "|---|\n" r"| \=a\|&lt;b&gt;\* | slow | tcp |" in markdown
    assert "| n2 | good |" in markdown
    failed = {case.get("name"): case.find("failure") is not None for case in junit.iter("testcase")}
    assert (failed["tcp: host n1"], failed[f"tcp: host {odd}"]) == (False, True)
    nodes = {row["where"]: row["status"] for row in rows if row["row"] == "node"}
    assert nodes == {"n1": "good", "n2": "good", f"'{odd}": "slow"}


def test_a_format_never_overwrites_the_results(cli, results):
    run = results([check(), END])
    assert cli("report", run, "--csv", run / "results.jsonl").status == 2
    assert cli("report", run).status == 0


def test_records_follow_the_schema(imported):
    SCHEMA.check_schema(SCHEMA.schema)
    log = "chatter\n" + logs.nccl(rows=logs.nccl_rows(verdict="3")) + logs.osu() + logs.imb(ending="")
    records = everything() + qualified() + imported(log + logs.nccl_json() + logs.google_benchmark()).records
    for record in {json.dumps([each["kind"], list(each)]): each for each in records}.values():
        SCHEMA.validate(record)
    assert not SCHEMA.is_valid({**ENVIRONMENT, "schema": 2})
    assert not SCHEMA.is_valid({"kind": "timing", "method": "shm"})
    assert not SCHEMA.is_valid(check(status="fine"))
    assert not SCHEMA.is_valid(training(purpose="fun")[-1])
    assert not SCHEMA.is_valid({"kind": "goodput", "method": "shm", "kills_per_minute": 6, "share": -1})


@pytest.mark.parametrize("seed", range(4))
def test_fields_of_any_type_never_break_a_report_or_hide_a_failure(formats, cli, tmp_path, seed):
    chance = random.Random(seed)
    junk = [None, "", "text", -1, 0, 1e-300, 1e50, 10**400, float("nan"), True, [], [None], {"a": {}}]
    records = [dict(record) for record in everything()[1:] * 2]
    for record in records:
        record[chance.choice([*record, "new field"])] = chance.choice(junk)
    status, markdown, _, _ = formats([*records, check(status="fail"), END])
    assert (status, markdown.split("\n")[0]) == (1, "# Lockstep: FAIL")
    shutil.copytree(tmp_path / "run", tmp_path / "again")
    assert cli("compare", "run", "again", *["--out", "page"] * (seed == 0)).status == 0
