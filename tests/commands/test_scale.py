"""Many ranks on this machine."""

import os
import resource
import signal
from pathlib import Path

from test_elastic import SCRIPT, program

RANKS = 128


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


def descriptors_of(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def test_128_ranks_start_sum_and_reset_with_1024_descriptors(lockstep):
    words = (
        "--ranks",
        RANKS,
        "--min-ranks",
        1,
        "--method",
        "tcp",
        "--",
        "sh",
        "-c",
        SCRIPT,
        program(lockstep),
    )
    launcher = lockstep.start("run", *words, 10**15, preexec_fn=few_descriptors)
    pids = [int(launcher.stdout.readline().split()[1]) for _ in range(RANKS)]
    assert f"training on {RANKS} ranks" in launcher.stderr.readline()
    # A rank talks to log2(N) peers, over two connections if both dialled at once. To all it would take 127.
    assert max(map(descriptors_of, pids)) < 40

    os.kill(pids.pop(), signal.SIGKILL)
    assert any(f"training on {RANKS - 1} ranks" in line for line in launcher.stderr)
    launcher.terminate()
    stdout, stderr = launcher.communicate(timeout=200)
    assert stderr.endswith("interrupted by SIGTERM\n"), stderr
    result = stdout.split("] ")[1]
    assert result == lockstep(result.split()[1], program=program(lockstep)).stdout


def test_more_ranks_than_the_limit_allows_are_refused(lockstep):
    said = lockstep("run", "--ranks", 200, "--", "true", status=2, preexec_fn=few_descriptors).stderr
    assert "200 ranks need 1464 open files, and the limit is 1024" in said
