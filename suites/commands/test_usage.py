import re


def test_version(lockstep):
    assert re.fullmatch(r"lockstep \d+\.\d+\.\d+\n", lockstep("--version").stdout)


def test_no_command_is_bad_usage(lockstep):
    assert "Usage: lockstep COMMAND" in lockstep(status=2).stderr


def test_unknown_command_is_refused(lockstep):
    assert "unknown command 'chek'; choose from" in lockstep("chek", status=2).stderr
