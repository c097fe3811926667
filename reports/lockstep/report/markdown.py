"""The verdict as a Markdown summary for CI."""

import re

from lockstep.report.matrix import Matrix
from lockstep.results.findings import Finding
from lockstep.results.verdict import Verdict, heading
from lockstep.support.text import clip, counted, figure

_MOST_ITEMS = 40
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
# An underscore inside a word is plain text already.
_SPECIAL = re.compile(r"[\\`*\[\]|~#!$<>&]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[-+=]|(?<=^\d)[.)]|:(?=//)")


def _text(text: str) -> str:
    return _SPECIAL.sub(
        lambda found: _ENTITIES.get(found[0], "\\" + found[0]), clip(" ".join(text.split()), 600)
    )


def _code(text: str) -> str:
    """The fence is longer than any run of backticks inside."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.splitlines())} {fence}"


def _sentence(text: str) -> str:
    """Ours, with commands between backticks. Text from a run may be among it."""
    parts = re.split(r"(`(?:lockstep [a-z]+|--[a-z]+(?: known)?)`)", text)
    plain = (
        part if index % 2 else " " * part.startswith(" ") + _text(part) + " " * part.endswith(" ")
        for index, part in enumerate(parts)
    )
    return "".join(plain)


def _finding(finding: Finding) -> str:
    repeat = f" Repeat: {_code(finding.repeat)}" if finding.repeat else ""
    description = "; ".join(finding.description.splitlines())
    tag = _text(finding.tag)
    return f"**{tag}** {_text(finding.title)}. {_text(description)}{repeat}"


def _section(title: str, entries: list[str], most: int) -> list[str]:
    rest = (
        [f"- and {counted(len(entries) - most, 'more item')}; see report.html"] if len(entries) > most else []
    )
    return ["", f"### {title}", "", *(f"- {entry}" for entry in entries[:most]), *rest] if entries else []


def _table(rows: list[list[str]]) -> list[str]:
    lines = [f"| {' | '.join(map(_text, row))} |" for row in rows]
    return ["", lines[0], "|---" * len(rows[0]) + "|", *lines[1:]]


def _matrix(verdict: Verdict) -> list[str]:
    matrix = Matrix([verdict.run])
    rows = [["method", *(suite for suite, _ in matrix.columns)]]
    rows += [
        [method or "whole run", *(cell.text for cell in cells)] for method, cells in matrix.rows[:_MOST_ITEMS]
    ]
    return _table(rows) if matrix.columns else []


def _hosts(verdict: Verdict, most: int) -> list[str]:
    rows = [
        [node.host, node.verdict, method, figure(node.sends), figure(node.receives)]
        for method, network in verdict.run.networks.items()
        for node in network.rejected_first
    ]
    headings = ["host", "verdict", "method", "sends (GB/s)", "receives (GB/s)"]
    rest = ["", f"And {counted(len(rows) - most, 'more host')}; see report.html."] * (len(rows) > most)
    return ["", "### Hosts", *_table([headings, *rows[:most]]), *rest] if rows else []


def render_markdown(verdicts: list[Verdict]) -> str:
    lines = [f"# Lockstep: {heading(verdicts)}"]
    most = max(2, _MOST_ITEMS // len(verdicts))
    for verdict in verdicts:
        lines += [
            "",
            f"## {_text(verdict.run.label)}: {verdict.word}",
            "",
            _text(verdict.headline),
            *_matrix(verdict),
        ]
        lines += _section("What failed", [_finding(finding) for finding in verdict.failures], most)
        lines += _section("Wrong but allowed", [_finding(finding) for finding in verdict.known_bugs], most)
        lines += _section("What is missing", [_text(gap) for gap in verdict.run.gaps], most)
        lines += _section("What to do next", [_sentence(step) for step in verdict.next_steps], most)
        lines += _hosts(verdict, most)
        lines += _section("Not tested", [_sentence(line) for line in verdict.not_tested], most)
    return "\n".join(lines) + "\n"
