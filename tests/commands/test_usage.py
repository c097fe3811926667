import re

import pytest
from built import HAS_MODELS


def test_version(lockstep):
    assert re.fullmatch(r"lockstep \d+\.\d+\.\d+\n", lockstep("--version").stdout)


def test_no_command_is_bad_usage(lockstep):
    assert "Usage: lockstep COMMAND" in lockstep(status=2).stderr


def test_unknown_command_is_refused(lockstep):
    assert "unknown command 'chek'; choose from" in lockstep("chek", status=2).stderr


def test_every_command_has_the_same_kind_of_help_and_refusal(lockstep):
    commands = re.findall(r"^  (\w+) ", lockstep("--help").stdout, re.MULTILINE)
    assert {"qualify", "bench", "report"} <= set(commands)
    for command in commands:
        if command == "train" and not HAS_MODELS:
            continue
        page = lockstep(command, "--help")
        assert re.match(rf"Usage: lockstep {command} \[FLAGS\].*\n\n[A-Z]", page.stdout)
        assert re.search(r"^Flags:\n(  .*\n)+  -h,--help ", page.stdout, re.MULTILINE), page.stdout
        assert max(map(len, page.stdout.splitlines())) <= 100, page.stdout
        refusal = lockstep(command, "--no-such-flag", status=2).stderr
        assert refusal.startswith("lockstep: unknown flag '--no-such-flag'; choose from --"), refusal


def test_a_time_may_have_a_unit(lockstep):
    assert "0.06 s" in lockstep("run", "--time-limit", "0.001m", "--", "sleep", 100, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--rank", 2), "unknown flag '--rank'; choose from --help, --ranks,"),
        (("stray",), "unexpected argument 'stray'"),
        (("--ranks", 0), "--ranks: give a whole number of at least 1"),
        (("--ranks", -1), "--ranks: give a whole number of at least 1"),
        (("--ranks", "2x"), "not '2x'"),
        (("--ranks",), "--ranks needs a value"),
        (("--method", ",", "shm"), "--method: the list is empty"),
        (("--out", "--full"), "a value is missing"),
        (("--timeout", 0), "above 0"),
        (("--timeout", "nan"), "not 'nan'"),
        (("--method", "smh"), "unknown method 'smh'; the methods are shm,"),
        (("--plugin", "none.so"), "'none.so' does not exist"),
        (("--data", "nowhere"), "--data|nowhere"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(lockstep, arguments, message):
    assert re.search(message, lockstep("qualify", *arguments, status=2).stderr)
    assert not list(lockstep.folder.iterdir())


def test_out_never_overwrites_a_run(lockstep):
    arguments = ("bench", "barrier", "--ranks", 1, "-n", 1, "-N", 1)
    lockstep(*arguments, "--out", "out")
    before = lockstep.records("out")
    assert "earlier run" in lockstep(*arguments, "--out", "out", status=2).stderr
    assert lockstep.records("out") == before
    lockstep(*arguments)
    lockstep(*arguments)
    assert len(list(lockstep.folder.glob("lockstep-results/*/results.jsonl"))) == 2
