"""Follows a page of the manual as its reader would."""

import os
import re
import shlex
from pathlib import Path

BLOCK = re.compile(r"^(?:`(?P<file>[\w.]+)`:\n\n)?```(?P<kind>\w+)\n(?P<text>.*?)^```", re.S | re.M)


def follow(program, prefix, name, env=None):
    """Runs the installed page's `sh` blocks in one shell, whose home holds the installation as ~/lockstep.

    A block under a line like "`NAME`:" is saved as that file. Each command must exit 0, or 1 if its comment
    says "exits 1", and together they must print each `text` block. Returns what they printed.
    """
    (program.folder / "lockstep").symlink_to(prefix)
    script, shown = ["set -ex"], []
    for block in BLOCK.finditer(Path(prefix, "share/doc/lockstep/docs", name).read_text()):
        if block["file"]:
            script.append(f"printf %s {shlex.quote(block['text'])} >{block['file']}")
        elif block["kind"] == "sh":
            script.append(re.sub(r" +# exits 1$", " && exit 1 || test $? = 1", block["text"], flags=re.M))
        elif block["kind"] == "text":
            shown.append(block["text"].rstrip())
    assert len(script) > 1, f"{name} has no commands"
    variables = {"HOME": str(program.folder), "PYTHONPATH": "", **(env or {})}
    # The new home has no cache of fonts, which takes matplotlib seconds to make.
    variables["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    printed = program("-c", "\n".join(script), program="bash", env=variables, timeout=600).stdout
    for text in shown:
        assert text in printed, printed
    return printed
