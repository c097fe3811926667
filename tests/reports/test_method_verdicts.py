"""A method has one verdict, wherever it is shown."""

import csv
import re

import pytest
from samples import END, ENVIRONMENT, accumulation, check, timings


@pytest.fixture
def said(cli, results, tmp_path):
    """The headline, each method's verdict in the table and in the CSV, and all the Markdown."""

    def report(*runs):
        for number, records in enumerate(runs):
            results([ENVIRONMENT, *records, END], f"runs/{number}")
        table = cli("report", "runs", "--table", "--markdown", "v.md", "--csv", "v.csv").out
        markdown = (tmp_path / "v.md").read_text()
        tags = dict(re.findall(r"^(\w)  +(\S+(?: \S+)*)", table, re.MULTILINE))
        assert all(f"| {method} | {tag} |" in markdown.replace("\\", "") for method, tag in tags.items())
        rows = list(csv.DictReader((tmp_path / "v.csv").read_text().splitlines()))
        whole = [row for row in rows if row["run"] == rows[-1]["run"]]
        assert whole[0]["detail"] in markdown
        words = {row["method"]: row["status"] for row in whole if row["row"] == "method"}
        return whole[0]["detail"], tags, words, markdown

    return report


def out_of_time(method, cases):
    reason = f"{cases} cases: they did not fit in the time limit of 8 s"
    return {"kind": "not_tested", "stage": "check", "method": method, "reason": reason}


def test_a_method_that_was_only_timed_is_called_right_nowhere(said):
    timed = [*timings("a")[:1], *timings("b")[:1], accumulation("d", 9)]
    headline, tags, words, _ = said(timed, [check("a"), check("c", "fail")])
    assert headline.endswith("passed. Right: a. Partly checked: b.")
    assert tags == {"a": "right", "b": "partly checked", "c": "WRONG", "d": "not checked"}
    assert words == {method: tag.lower() for method, tag in tags.items()}


def test_right_needs_a_passed_allreduce_that_moved_data(said):
    allreduces = [check("a"), check("c", "skip"), check("d", ranks=1), check("e", crossed=False)]
    headline, tags, _, _ = said([*allreduces, *(check(each, collective="broadcast") for each in "abcde")])
    assert headline.endswith("Partly checked: c, d, e, b.")
    assert tags == {"a": "right", **dict.fromkeys("bcde", "partly checked")}


def test_a_check_that_mostly_ran_out_of_time_says_so(said):
    checks = [check("a", calls=93), check("b", calls=93), check("c", "known", calls=93), check("d", calls=93)]
    gaps = [out_of_time("a", 93), *(out_of_time(each, 9197) for each in "bcd")]
    headline, tags, words, markdown = said([*checks, *gaps], [check("d", calls=9290)])
    assert tags == {"a": "right", "b": "partly checked ~", "c": "wrong, allowed ~", "d": "right"}
    assert (words["b"], words["c"]) == ("partly checked", "wrong but allowed")
    assert "The time limit cut most of the check: b, c." in headline
    assert "~ the time limit cut most of the check" in markdown


def test_a_failures_cause_says_whether_values_were_wrong(said):
    failure = {"kind": "failure", "stage": "train", "message": "an exact resnet20 ends with the digest 00ff"}
    causes = {"a": "crash", "b": "wrong_value", "c": None}
    _, tags, _, markdown = said([{**failure, "method": each, "cause": it} for each, it in causes.items()])
    assert tags == {"a": "FAILED", "b": "WRONG", "c": "FAILED"}
    assert "What failed\n\n- **train: fail** b. values are wrong; an exact resnet20" in markdown
