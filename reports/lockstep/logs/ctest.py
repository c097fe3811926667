"""Test shards: durations from `ctest --output-junit`, and timeouts from `ctest --show-only=json-v1`."""

import math
import re
import shlex
from xml.etree import ElementTree

from lockstep.logs.documents import Document
from lockstep.logs.model import Log, excerpt
from lockstep.results.fields import Record, as_positive, children, items, name, positive
from lockstep.support.errors import BadInput

XML_START = re.compile(r"<\?xml|<testsuites?\b")


def _status(case: ElementTree.Element) -> tuple[str, str]:
    """ctest also calls a test skipped when it could not start it, and counts that as a failure."""
    problem, skip = next(iter([*case.findall("failure"), *case.findall("error")]), None), case.find("skipped")
    if problem is not None or case.get("status") == "fail":
        return "fail", "" if problem is None else problem.get("message", "")
    if skip is not None:
        message = skip.get("message", "")
        could_not_start = case.get("status") == "notrun" and not message.startswith("SKIP_")
        return ("fail", message) if could_not_start else ("skip", "skipped")
    return ("skip", "disabled") if case.get("status") in ("disabled", "notrun") else ("pass", "")


def read_junit(text: str, log: Log) -> None:
    try:
        cases = list(ElementTree.fromstring(text).iter("testcase"))
        seconds = [float(case.get("time", 0)) for case in cases]
    except (ElementTree.ParseError, ValueError) as error:
        raise BadInput(f"'{log.name}' is not whole JUnit XML: {error}") from None
    for case, duration in zip(cases, seconds, strict=True):
        (status, detail), title = _status(case), case.get("name", "")[:300]
        shard: Record = {
            "kind": "shard",
            "name": title,
            "status": status,
            "seconds": as_positive(duration) or 0,
        }
        if status != "pass":
            shard["detail"] = excerpt(f"{title}: {detail}" if status == "skip" else detail)
            shard["repeat"] = shlex.join(
                ["ctest", "--test-dir", "build", "--output-on-failure", "-R", f"^{re.escape(title)}$"]
            )
        log.storage.count("checks and tests")
        log.shards.append(shard)


def with_settings(shard: Record, settings: Record) -> Record:
    """ctest's JUnit does not tell a timeout from another failure."""
    is_timeout = shard["status"] == "fail" and shard["seconds"] >= (
        settings.get("timeout_seconds") or math.inf
    )
    return shard | settings | ({"status": "timeout"} if is_timeout else {})


def read_test_list(document: Document, log: Log) -> bool:
    if not isinstance(document.value, dict) or document.value.get("kind") != "ctestInfo":
        return False
    for test in children(document.value, "tests"):
        properties = {name(each, "name"): each.get("value") for each in children(test, "properties")}
        settings: Record = {"timeout_seconds": positive(properties, "TIMEOUT")}
        # A shard is named <suite>.<method>[.<part>], and carries its method as a label.
        for method in name(test, "name").split(".")[1:2]:
            if method in items(properties, "LABELS"):
                settings["method"] = method
        log.storage.count("checks and tests")
        log.shard_settings[str(test.get("name"))[:300]] = settings
    return True
