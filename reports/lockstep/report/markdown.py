"""The verdict as a Markdown summary for CI."""

import re

from lockstep.report.choice import Choice
from lockstep.report.matrix import Matrix
from lockstep.report.summary import Summary
from lockstep.results.findings import Finding
from lockstep.results.verdict import Verdict
from lockstep.support.text import clip, counted, figure, listed, words_of

_MOST_ITEMS = 40
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
# An underscore inside a word is plain text already.
_SPECIAL = re.compile(
    r"[\\`*\[\]|~#!$<>&]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[-+=]|(?<=^\d)[.)](?!\d)|:(?=//)"
)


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
    where = f" (in {listed(finding.runs, 3)})" if finding.runs else ""
    return f"**{tag}** {_text(finding.title + where)}. {_text(description)}{repeat}"


def _section(title: str, entries: list[str], most: int) -> list[str]:
    rest = (
        [f"- and {counted(len(entries) - most, 'more item')}; see report.html"] if len(entries) > most else []
    )
    return ["", f"### {title}", "", *(f"- {entry}" for entry in entries[:most]), *rest] if entries else []


def _table(rows: list[list[str]]) -> list[str]:
    lines = [f"| {' | '.join(map(_text, row))} |" for row in rows]
    return ["", lines[0], "|---" * len(rows[0]) + "|", *lines[1:]]


def _choice(choice: Choice) -> list[str]:
    rows = [["method", "verdict", *(f"{it.title} ({it.unit}): {', '.join(it.at)}" for it in choice.columns)]]
    rows += [
        [row.stack.title, row.tag, *(words_of(it.note, it.text, it.mark) for it in choice.cells(row))]
        for row in choice.rows
    ]
    unavailable = choice.unavailable and f"Unavailable: {choice.unavailable}."
    notes = filter(None, ("; ".join(choice.legend), unavailable, *choice.warnings))
    table = _table(rows) if choice.rows else []
    return table + [line for note in notes for line in ("", _text(note))]


def _matrix(verdict: Verdict) -> list[str]:
    matrix = Matrix(verdict.run)
    rows = [["method", *matrix.columns]]
    rows += [
        [method or "whole run", *(cell.text for cell in cells)] for method, cells in matrix.rows[:_MOST_ITEMS]
    ]
    return ["", "### Methods and suites", *_table(rows)] if matrix.columns else []


def _hosts(verdict: Verdict, most: int) -> list[str]:
    rows = [
        [node.host, node.verdict, method, figure(node.sends), figure(node.receives)]
        for method, network in verdict.run.networks.items()
        for node in network.rejected_first
    ]
    headings = ["host", "verdict", "method", "sends (GB/s)", "receives (GB/s)"]
    rest = ["", f"And {counted(len(rows) - most, 'more host')}; see report.html."] * (len(rows) > most)
    return ["", "### Hosts", *_table([headings, *rows[:most]]), *rest] if rows else []


def render_markdown(summary: Summary) -> str:
    whole, most = summary.whole, _MOST_ITEMS
    lines = [f"# Lockstep: {whole.heading}", "", f"## {_text(whole.run.label)}: {whole.word}"]
    lines += ["", _text(whole.headline), *_choice(summary.choice)]
    lines += _section("What failed", [_finding(finding) for finding in whole.failures], most)
    lines += _section("Wrong but allowed", [_finding(finding) for finding in whole.known_bugs], most)
    lines += _section("What is missing", [_text(gap) for gap in whole.run.gaps], most)
    lines += _section("What to do next", [_sentence(step) for step in whole.next_steps], most)
    lines += _matrix(whole) + _hosts(whole, most)
    lines += _section("Not tested", [_sentence(line) for line in whole.not_tested], most)
    return "\n".join(lines) + "\n"
