"""The manual's links lead somewhere, and the flags that it shows exist."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
PAGES = [SOURCE / "README.md", SOURCE / "CHANGELOG.md", *sorted((SOURCE / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)
SPAN = re.compile(r"`([^`]+)`")
# The words of one command, up to where the shell or another program takes over.
COMMAND = re.compile(r"(?<![\w~/.-])(?:\S*bin/)?lockstep ([a-z]+)((?: +(?!-- |[#|&>])\S+)*)")


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = SPAN.sub("", BLOCK.sub("", page.read_text()))
    broken = []
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def commands_in(text):
    """Each `lockstep` command that a page tells its reader to type, as its name and its other words."""
    typed = [" ".join(span.split()) for span in SPAN.findall(BLOCK.sub("", text))]
    for kind, block in BLOCK.findall(text):
        lines = block.replace("\\\n", "").splitlines()
        typed += [line for line in lines if kind == "sh" or (kind == "console" and line[:2] in ("$ ", "> "))]
    return [(name, words.split()) for line in typed for name, words in COMMAND.findall(line)]


def unknown_flags(lockstep, text):
    helps, unknown = {}, []
    workloads = re.search(r"WORKLOAD is one of: (.*)", lockstep("bench", "--help").stdout)[1].split(", ")
    for name, words in commands_in(text):
        flags = [flag[0] for word in words if (flag := re.match(r"--?[A-Za-z][\w-]*", word))]
        if not flags:
            continue
        command = (name, words[0]) if name == "bench" and words[0] in workloads else (name,)
        if command not in helps:
            helps[command] = lockstep(*command, "--help", status=None)
        # A build without the models has no help for the commands that train.
        if helps[command].returncode != 77:
            lines = re.findall(r"^  (-\S+)", helps[command].stdout, re.M)
            unknown += [f"{name} {flag}" for flag in flags if flag not in ",".join(lines).split(",")]
    return unknown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(SOURCE)))
def test_every_link_leads_somewhere(page):
    assert broken_links(page) == []


def test_the_index_lists_every_page():
    index = SOURCE / "docs/README.md"
    listed = {index.parent / path for path in re.findall(r"\]\(([^)#]+)", index.read_text())}
    assert set(index.parent.rglob("*.md")) - listed == {index}


def test_every_page_that_the_source_names_exists():
    # The samples of earlier releases are never edited.
    skipped = re.compile(r"\.|build|lockstep-results|tests/release/")
    tops = [top for top in SOURCE.iterdir() if not skipped.match(top.name)]
    files = [path for top in tops for path in (top, *top.rglob("*")) if path.is_file()]
    named = {
        (name, page)
        for path in files
        if path.suffix != ".pyc" and not skipped.match(name := str(path.relative_to(SOURCE)))
        for page in re.findall(r"\bdocs/[\w/-]+\.\w+", path.read_text(errors="replace"))
    }
    assert named
    assert sorted((name, page) for name, page in named if not (SOURCE / page).exists()) == []


def test_every_flag_is_in_its_commands_help(lockstep):
    text = "\n".join(page.read_text() for page in PAGES)
    assert len(commands_in(text)) > 100
    assert unknown_flags(lockstep, text) == []


def test_planted_mistakes_are_found(lockstep, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`\n[good](#a-title) [bad](#other) [gone](gone.md) `lockstep check --rank 2`\n"
        "```sh\nlockstep run --pin \\\n  --fast -- program --its-own\n```\n"
        "```console\n$ lockstep bench reset --state 1K -b 8\nlockstep check --only-printed\n```\n"
    )
    assert broken_links(page) == ["#other", "gone.md"]
    assert unknown_flags(lockstep, page.read_text()) == ["check --rank", "run --fast", "bench -b"]
