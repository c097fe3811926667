"""Training jobs that a test disturbs from outside, knowing only what a user could."""

import contextlib
import json
import os
import random
import signal
import struct
import time
from pathlib import Path

# BatchNorm, momentum and a falling rate, so that all the kinds of state matter.
QUICK = ("--data", "data", "--exact", "--batch", 6, "--micro-batch", 1, "--schedule", "step", "--lr", 0.01)
QUICK += ("--decay-every", 3, "--decay-factor", 0.99, "--model", "resnet20")
ENDLESS = ("--steps", 10**9)


def write_images(folder, samples, side=8):
    folder.mkdir()
    generator = random.Random(samples)
    images = struct.pack(">4I", 0x803, samples, side, side) + generator.randbytes(samples * side * side)
    labels = struct.pack(">2I", 0x801, samples) + bytes(generator.randrange(10) for _ in range(samples))
    for part in ("train", "t10k"):
        (folder / f"{part}-images-idx3-ubyte").write_bytes(images)
        (folder / f"{part}-labels-idx1-ubyte").write_bytes(labels)
    return folder


def descendants(pid):
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in listing.read_text().split():
            yield int(child)
            with contextlib.suppress(OSError):
                yield from descendants(child)


def digest_of(lockstep, out):
    (training,) = lockstep.records(out, "training")
    return training["weights_digest"]


def steps_of(lockstep, out):
    return [step["step"] for step in lockstep.records(out, "step")]


def most_repeated_steps(folder):
    """The most steps that some worker had finished, and that the next generation made again."""
    most = furthest = 0
    for generation in sorted({generation_of(file) for file in folder.glob("history-g*.jsonl")}):
        texts = [file.read_text() for file in folder.glob(f"history-g{generation}-r*.jsonl")]
        lines = [json.loads(line) for text in texts for line in text.split("\n")[:-1]]
        if steps := [line["step"] for line in lines if line["kind"] == "commit"]:
            most = max(most, furthest - min(steps) + 1)
            furthest = max(steps)
    return most


def generation_of(history):
    return int(history.name.split("-")[1][1:])


def assert_ends_undisturbed(lockstep, out, flags=QUICK):
    """Resumes a job that was stopped, and holds all of it to one process that nothing disturbed."""
    lockstep("audit", out, "--unfinished")
    steps = max(checkpoint["step"] for checkpoint in lockstep.records(out, "checkpoint")) + 2
    lockstep("train", "--resume", out, "--steps", steps, "--ranks", 1, "--out", "rest")
    lockstep("train", *flags, "--steps", steps, "--ranks", 1, "--out", "alone")
    assert digest_of(lockstep, "rest") == digest_of(lockstep, "alone")
    lockstep("audit", "rest", "--reference", "alone")
    recorded, expected = (
        [(step["step"], step["loss"]) for run in runs for step in lockstep.records(run, "step")]
        for runs in ((out, "rest"), ("alone",))
    )
    assert recorded == expected


class Run:
    """`lockstep train --out out`, in the background."""

    def __init__(self, lockstep, *flags, **settings):
        self.lockstep = lockstep
        self.out = lockstep.folder / "out"
        self.log = lockstep.folder / "log"
        with self.log.open("w") as log:
            self.launcher = lockstep.start(
                "train", *flags, "--out", "out", stdout=log, stderr=log, **settings
            )

    def until(self, condition):
        deadline = time.monotonic() + 100
        while not (value := condition()):
            assert self.launcher.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.005)
        return value

    def workers(self):
        """Their process ids, by their numbers."""
        found = {}
        for pid in descendants(self.launcher.pid):
            with contextlib.suppress(OSError):
                for variable in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                    name, _, value = variable.partition(b"=")
                    if name in (b"LOCKSTEP_RANK", b"LOCKSTEP_PLUGIN_RANK"):
                        found[int(value)] = pid
        return found

    def latest(self):
        """The header and the last commit in rank 0's history of the latest generation, or empty ones."""
        files = sorted(self.out.glob("history-g*-r0.jsonl"), key=generation_of)
        lines = files[-1].read_text().split("\n")[:-1] if files else []
        commits = [line for line in lines[-2:] if '"commit"' in line]
        return json.loads(lines[0]) if lines else {}, json.loads(commits[-1]) if commits else {}

    def await_training(self, ranks, *, after=-1, steps=1):
        """Returns a generation later than `after`, once it has made so many steps on that many ranks."""

        def is_training():
            header, commit = self.latest()
            is_it = commit and header["ranks"] == ranks and header.get("generation", 0) > after
            return is_it and commit["step"] >= header.get("first_step", 1) + steps - 1 and header

        return self.until(is_training).get("generation", 0)

    def send_signal(self, worker, number=signal.SIGKILL):
        os.kill(self.workers()[worker], number)

    def end(self, status):
        """Returns all that it printed."""
        assert self.launcher.wait(100) == status, self.log.read_text()
        return self.log.read_text()

    def interrupt(self):
        self.launcher.terminate()
        return self.end(1)

    def resets(self):
        return [(r["ranks_before"], r["ranks_after"]) for r in self.lockstep.records("out", "reset")]
