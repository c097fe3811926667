"""Splits the tests into shards of about equal duration, and records those durations.

shards.py vet I/N     refuses a bad shard, before anything is built
shards.py pick I/N    prints what shard I of N runs: "ctest" with its -I argument, "pytest", or both
shards.py record      rewrites durations.tsv from the JUnit files of the last run
"""

import json
import re
import statistics
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

DURATIONS = Path(__file__).with_name("durations.tsv")
BUILD = Path(__file__).resolve().parents[1] / "build"
MOST_SHARDS = 256
# The tests in tests/reports/ are dealt as one.
PYTEST = "pytest"


def read_durations() -> dict[str, float]:
    rows = (line.split() for line in DURATIONS.read_text(encoding="utf-8-sig").splitlines())
    return {row[0]: float(row[1]) for row in rows if row and not row[0].startswith("#")}


def deal(tests: list[str], durations: dict[str, float], count: int) -> list[list[str]]:
    """Gives each test, longest first, to the shard with the least so far. A new test counts as typical."""
    typical = statistics.median(durations.values()) if durations else 1.0
    shards: list[list[str]] = [[] for _ in range(count)]
    loads = [0.0] * count
    for test in sorted(tests, key=lambda name: (-durations.get(name, typical), name)):
        lightest = min(range(count), key=lambda index: (loads[index], len(shards[index])))
        shards[lightest].append(test)
        loads[lightest] += durations.get(test, typical)
    return shards


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,3})/([0-9]{1,3})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MOST_SHARDS:
        raise ValueError(f"'{text}' is not a shard; give I/N with 1 <= I <= N <= {MOST_SHARDS}, such as 2/4")
    return int(match[1]), int(match[2])


def pick(shard: str) -> str:
    index, count = parse_shard(shard)
    listing = subprocess.check_output(["ctest", "--test-dir", str(BUILD), "--show-only=json-v1"], timeout=300)
    tests = [test["name"] for test in json.loads(listing)["tests"]] + [PYTEST]
    if count > len(tests):
        raise ValueError(f"there are only {len(tests)} tests for {count} shards")
    chosen = deal(tests, read_durations(), count)[index - 1]
    numbers = [str(tests.index(test) + 1) for test in chosen if test != PYTEST]
    # The first three numbers are a range, which is empty here.
    runs = ["ctest 0,0,0," + ",".join(numbers)] if numbers else []
    return "\n".join([*runs, PYTEST] if PYTEST in chosen else runs)


def record() -> None:
    cases = ElementTree.parse(BUILD / "ctest.xml").iter("testcase")
    times = {case.attrib["name"]: float(case.attrib["time"]) for case in cases}
    suites = ElementTree.parse(BUILD / "pytest.xml").iter("testsuite")
    times[PYTEST] = sum(float(suite.attrib["time"]) for suite in suites)
    rows = (f"{name}\t{seconds:.1f}\n" for name, seconds in sorted(times.items()))
    DURATIONS.write_text("# Seconds for each test, from `ci/test --record`.\n" + "".join(rows))


def main(arguments: list[str]) -> int:
    try:
        match arguments:
            case ["vet", shard]:
                parse_shard(shard)
            case ["pick", shard]:
                print(pick(shard))
            case ["record"]:
                record()
            case _:
                raise ValueError(__doc__)
    except ValueError as error:
        print(f"ci/test: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
