"""The verdict as JUnit XML: a suite for each run, with a failure or an error exactly when it exits 1."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from lockstep.report.matrix import counts_by_cell
from lockstep.report.summary import Summary
from lockstep.results.findings import ALLOWED, Finding, is_failure
from lockstep.results.method_verdict import MethodVerdict
from lockstep.results.verdict import Outcome, Verdict

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def _case(
    suite: Element, group: str, name: str, outcome: str = "", message: str = "", text: str = ""
) -> None:
    case = SubElement(suite, "testcase", classname=f"lockstep.{group}", name=name)
    if outcome:
        SubElement(case, outcome, message=message).text = text


def _finding(suite: Element, finding: Finding, outcome: str, message: str) -> None:
    lines = (*finding.places, finding.description, finding.repeat and f"Repeat: {finding.repeat}")
    _case(suite, finding.suite, finding.title, outcome, message, "\n".join(filter(None, lines)))


def _count(element: Element) -> None:
    element.set("tests", str(len(element.findall(".//testcase"))))
    for attribute, tag in _COUNTED.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))


def _suite(verdict: Verdict, whole: Verdict) -> Element:
    suite = Element("testsuite", name=verdict.run.label)
    is_checked_elsewhere = verdict.outcome is Outcome.UNCHECKED and whole.outcome is not Outcome.UNCHECKED
    other = "skipped" if verdict.outcome.is_accepted or is_checked_elsewhere else "error"
    outcome = {Outcome.PASS: "", Outcome.FAIL: "failure"}.get(verdict.outcome, other)
    description = "\n".join([*verdict.run.gaps, *verdict.next_steps])
    _case(suite, "run", "verdict", outcome, f"{verdict.word}: {verdict.headline}", description)
    for finding in verdict.failures:
        _finding(suite, finding, "failure", finding.detail or finding.status)
    for finding in verdict.known_bugs:
        _finding(suite, finding, "skipped", f"{ALLOWED}: the known bug {finding.known_bug}")
    # The name holds no count, so that CI follows one test from run to run.
    for (method, name), counts in counts_by_cell(verdict.run).items():
        if counts["pass"] and not any(map(is_failure, counts)):
            method_verdict = verdict.methods.get(method, MethodVerdict.NOT_CHECKED)
            is_skipped = method_verdict is MethodVerdict.ALLOWED or method_verdict.moved_no_data
            _case(suite, name, method or "whole run", "skipped" if is_skipped else "", method_verdict.value)
    for method, network in verdict.run.networks.items():
        for node in network.nodes.values():
            if node.status == "pass":  # the others are findings, or not tested
                _case(suite, "links", f"{method}: host {node.host}")
    for line in verdict.not_tested:
        _case(suite, "not_tested", line, "skipped", line)
    _count(suite)
    return suite


def render_junit(summary: Summary) -> str:
    root = Element("testsuites", name="lockstep")
    root.extend([_suite(verdict, summary.whole) for verdict in summary.verdicts])
    _count(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'
