"""The NumPy recorder, whose histories the real auditor judges. PyTorch's is in frameworks/."""

import json
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
from built import PYTHON_PACKAGE

sys.path.insert(0, str(PYTHON_PACKAGE))

from lockstep.numpy import record

INPUTS = np.random.default_rng(1).normal(size=(50, 3))
TARGETS = INPUTS @ [1.0, -2.0, 0.5] + 1


class Job:
    """Fits a plane. Its ranks take turns in this process, and each is dealt its share of a batch of 12."""

    def __init__(self, folder, ranks=2, fault="", saved=None, skips=(), **settings):
        self.fault, self.skips = fault, skips
        self.steps, self.epoch, self.position, weights, momentum = saved or (
            0,
            0,
            0,
            np.zeros(4),
            np.zeros(4),
        )
        if fault == "optimizer-dropped":
            momentum = np.zeros(4)
        self.position += {"batch-lost": 12, "batch-repeated": -12}.get(fault, 0)
        self.replicas = [({"plane": weights.copy()}, {"momentum": momentum.copy()}) for _ in range(ranks)]
        self.recorders = [
            record(weights, folder, optimizer=moments, rank=rank, ranks=ranks, **settings)
            for rank, (weights, moments) in enumerate(self.replicas)
        ]

    def save(self):
        weights, moments = self.replicas[0]
        return self.steps, self.epoch, self.position, weights["plane"].copy(), moments["momentum"].copy()

    def run(self, last_step):
        while self.steps < last_step:
            if self.position >= len(INPUTS):
                self.epoch, self.position = self.epoch + 1, 0
            self.step(np.random.default_rng(self.epoch).permutation(len(INPUTS))[self.position :][:12])
        return self

    def step(self, batch):
        self.steps, self.position, ranks = self.steps + 1, self.position + 12, len(self.replicas)
        shares = []
        for rank, (weights, _) in enumerate(self.replicas):
            mine = batch[rank::ranks]
            self.recorders[rank].samples(mine, epoch=self.epoch)
            rows = np.column_stack([INPUTS[mine], np.ones(len(mine))])
            shares.append(rows.T @ (rows @ weights["plane"] - TARGETS[mine]) / len(batch))
        for rank, (weights, moments) in enumerate(self.replicas):
            gradient = {"apart": shares[rank], "summed": sum(shares) * ranks}.get(self.fault, sum(shares))
            skipped = self.steps in self.skips
            if not skipped and (self.fault, self.steps, rank) != ("missed", 4, 0):
                moments["momentum"] = 0.9 * moments["momentum"] + gradient
                weights["plane"] -= 0.05 * moments["momentum"]
            self.recorders[rank].step(
                gradients=[gradient], rate=0.05, schedule=self.steps - 1, skipped=skipped
            )

    def end(self, finished=True):
        for recorder in self.recorders:
            recorder.close() if finished else recorder.reset()


def verdicts(lockstep, *arguments, status=0):
    lockstep("audit", "job", *arguments, "--out", "out", status=status)
    return {verdict["check"]: verdict for verdict in lockstep.records("out", "audit")}


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def script(lockstep, text, **settings):
    start = "import numpy as np\nfrom lockstep.numpy import record\nweights = {'w': np.zeros(3)}\n"
    environment = {"PYTHONPATH": str(PYTHON_PACKAGE), **settings.pop("env", {})}
    return lockstep("-B", "-c", start + text, program=sys.executable, env=environment, **settings)


def test_a_correct_job_follows_one_process(lockstep, tmp_path):
    Job(tmp_path / "one", ranks=1).run(12).end()
    Job(tmp_path / "job", ranks=3).run(12).end()
    found = verdicts(lockstep, "--reference", "one")
    assert [check for check, verdict in found.items() if verdict["status"] != "pass"] == ["resets"]


@pytest.mark.parametrize(
    ("fault", "check", "step", "cause"),
    [
        ("apart", "replicas", 1, "train apart"),
        ("missed", "replicas", 4, "missed the optimizer step"),
        ("summed", "reference", 1, "2 times too large"),
    ],
)
def test_a_fault_is_named_here_and_in_the_report(lockstep, tmp_path, fault, check, step, cause):
    Job(tmp_path / "one", ranks=1).run(8).end()
    Job(tmp_path / "job", fault=fault).run(8).end()
    found = verdicts(lockstep, "--reference", "one", status=1)[check]
    assert (found["status"], found["step"]) == ("fail", step)
    assert cause in found["cause"]
    if fault == "missed":
        assert (found["rank"], found["tensor"]) == (0, "plane")
        lockstep("report", "out", status=1)
        page = (tmp_path / "out/report.html").read_text()
        assert all(words in page for words in (found["cause"], found["message"], "plane"))


@pytest.mark.parametrize(
    ("fault", "saved_at", "died_at", "every", "check", "step", "cause"),
    [
        ("optimizer-dropped", 7, 9, 1, "resets", 8, "state was dropped"),
        ("batch-repeated", 7, 7, 1, "samples", 8, "position in the data"),
        ("batch-lost", 2, 4, 1, "samples", 3, "skipped across the restart"),
        ("batch-lost", 2, 2, 1, "samples", 4, "skipped across the restart"),
        ("batch-lost", 11, 11, 4, "samples", 14, "skipped across the restart"),
    ],
)
def test_a_fault_at_a_restart(lockstep, tmp_path, fault, saved_at, died_at, every, check, step, cause):
    first = Job(tmp_path / "job", every=every)
    saved = first.run(saved_at).save()
    first.run(died_at).end(finished=False)
    Job(tmp_path / "job", fault=fault, saved=saved, every=every).run(14).end()
    found = verdicts(lockstep, status=1)[check]
    assert (found["status"], found["step"]) == ("fail", step)
    assert cause in found["cause"]


@pytest.mark.parametrize("seed", range(30))
def test_every_restart_finds_its_step(lockstep, tmp_path, seed):
    chance = random.Random(seed)
    ranks, saved, steps = chance.randint(1, 4), None, 0
    # After a skipped step the weights fit two steps, and only a job of the same size can tell which.
    skips = chance.sample(range(1, 30), 6) if seed % 2 else ()
    settings = {"every": chance.choice([1, 1, 4]), "skips": skips}
    for generation in range(4):
        job = Job(tmp_path / "job", ranks if skips else chance.randint(1, 4), saved=saved, **settings)
        first_step, steps = steps + 1, steps + chance.randint(1, 7)
        saved = job.run(steps).save()
        job.run(steps + chance.randint(0, 3)).end(finished=generation == 3)
        assert lines_of(tmp_path / f"job/history-g{generation}-r0.jsonl")[0]["first_step"] == first_step
    assert "in 4 generations" in verdicts(lockstep)["evidence"]["message"]


def test_a_torn_line_hinders_neither_restart_nor_audit(lockstep, tmp_path):
    first = Job(tmp_path / "job")
    saved = first.run(6).save()
    first.end(finished=False)
    lowest = tmp_path / "job/history-g0-r0.jsonl"
    lowest.write_bytes(lowest.read_bytes()[:-30])
    Job(tmp_path / "job", saved=saved).run(9).end()
    assert verdicts(lockstep)["resets"]["status"] == "pass"


def test_a_used_folder_keeps_the_old_run_and_judges_the_new(lockstep, tmp_path, caplog):
    Job(tmp_path / "job", fault="apart").run(5).end()
    old = (tmp_path / "job/history-g0-r0.jsonl").read_bytes()
    Job(tmp_path / "job").run(3).end()
    assert "began anew" in verdicts(lockstep, "--unfinished")["evidence"]["message"]
    assert (tmp_path / "job/history-g0-r0.jsonl").read_bytes() == old
    assert "give a new job a new folder" in caplog.text


@pytest.mark.parametrize("finished", [False, True])
def test_a_restart_that_lost_all_its_state_is_inconclusive(lockstep, tmp_path, finished):
    Job(tmp_path / "job").run(5).end(finished)
    again = Job(tmp_path / "job")
    saved = again.run(7).save()
    again.end(finished=False)
    Job(tmp_path / "job", saved=saved).run(9).end()
    evidence = verdicts(lockstep, status=1)["evidence"]
    assert evidence["status"] == "inconclusive"
    assert f"ranks 0-1 {'finished' if finished else 'stopped'} after step 5" in evidence["message"]


@pytest.mark.parametrize(("start", "status"), [(0, 0), (7, 1)])
def test_a_reset_may_go_back_to_the_start_but_not_to_other_weights(lockstep, tmp_path, start, status):
    weights = {"w": np.zeros(3)}
    recorder = record(weights, tmp_path / "job", rank=0, ranks=1)
    for step in range(4):
        if step == 2:
            weights["w"][:] = start
            recorder.reset()
        weights["w"] += 1
        recorder.step()
    recorder.close()
    assert ("began anew" in verdicts(lockstep, status=status)["evidence"]["message"]) == bool(status)


def test_a_second_run_is_a_reference_and_a_copy_is_not(lockstep, tmp_path):
    for name in ("job", "again"):
        Job(tmp_path / name).run(4).end()
    lockstep("audit", "job", "--reference", "again")
    shutil.copytree(tmp_path / "job", tmp_path / "copy")
    assert verdicts(lockstep, "--reference", "copy", status=1)["reference"]["status"] == "inconclusive"


@pytest.mark.parametrize(("first", "later", "status"), [(0, "nan", 1), (0, "inf", 1), ("-inf", "-inf", 0)])
def test_weights_that_cease_to_be_finite_fail(lockstep, tmp_path, first, later, status):
    weights = {"w": np.zeros(3), "mask": np.array([0, float(first)])}
    recorder = record(weights, tmp_path / "job", rank=0, ranks=1)
    for step in range(1, 6):
        weights["w"] += 1
        weights["mask"][1] = float(later if step == 5 else first)
        recorder.step()
    recorder.close()
    found = verdicts(lockstep, status=status)["windows"]
    assert (found.get("step"), found.get("tensor")) == ((5, "mask") if status else (None, None))


def test_a_weight_that_cannot_be_read_is_inconclusive_and_printed_safely(lockstep, tmp_path, caplog):
    for rank in range(2):
        recorder = record({"w": np.zeros(3), "a\x1b[2J": object()}, tmp_path / "job", rank=rank, ranks=2)
        recorder.step()
        recorder.close()
    assert verdicts(lockstep, status=1)["replicas"]["tensor"] == "a\x1b[2J"
    assert "[2J: it holds Python objects" in caplog.text
    assert "\x1b" not in "".join(caplog.messages)


def test_ranks_agree_on_the_generation_after_a_death_at_the_start(lockstep):
    def rank(number, ending=""):
        text = f"recorder = record(weights, 'job')\nweights['w'] += 1\nrecorder.step()\n{ending}"
        script(lockstep, text, env={"RANK": str(number), "WORLD_SIZE": "2"})

    rank(0, "import os\nos.utime('job/history-g0-r0.jsonl', (0, 0))\nos._exit(0)")
    rank(1)
    rank(0)
    assert verdicts(lockstep)["replicas"]["status"] == "pass"


@pytest.mark.parametrize(("losses", "status"), [((np.nan, np.nan), 1), ((np.nan, 1.0), 0)])
def test_a_step_without_a_finite_loss_is_no_pass(lockstep, tmp_path, losses, status):
    for rank, loss in enumerate(losses):
        weights = {"w": np.zeros(3)}
        recorder = record(weights, tmp_path / "job", rank=rank, ranks=2)
        weights["w"] += 1
        recorder.step(loss=loss)
        recorder.close()
    assert (verdicts(lockstep, status=status)["windows"]["status"] == "inconclusive") == bool(status)


def test_sampled_steps_have_no_digests(tmp_path):
    Job(tmp_path / "job", every=5).run(11).end()
    lines = lines_of(tmp_path / "job/history-g0-r1.jsonl")
    assert [line["step"] for line in lines[1:] if "weights" in line] == [1, 2, 3, 5, 10]


TRAIN = "def train(ending):\n    recorder = record(weights, 'job')\n    recorder.step()\n    exec(ending)\n"
PREEMPTED = "import signal, sys\nsignal.signal(15, {})\ntrain('signal.raise_signal(15)')"
FORK = "import multiprocessing as mp\nmp.get_context('fork').Process(target=train, args=[{!r}]).start()"


@pytest.mark.parametrize(
    ("text", "finished"),
    [
        ("train('')", True),
        ("import sys\nsys.exit(train(''))", True),
        ("import sys\nsys.exit(train('') or 1)", False),
        ("import sys\ntry: train('1 / 0')\nexcept Exception: sys.exit(1)", False),
        ("import sys\ntry: sys.exit(2)\nexcept SystemExit: train('')", True),
        ("train('raise SystemExit(1)')", False),
        (PREEMPTED.format("lambda *_: sys.exit(0)"), False),
        (PREEMPTED.format("lambda number, frame: (lambda: sys.exit())()"), False),
        ("train('recorder.close(); raise SystemExit')", True),
        ("train('try: 1 / 0\\nfinally: recorder.close()')", False),
        ("train('1 / 0')", False),
        ("train('import os, sys; os.wait() if os.fork() else sys.exit()')", True),
        (FORK.format(""), True),
        (FORK.format("1 / 0"), False),
    ],
)
def test_only_a_normal_end_is_recorded_as_one(lockstep, tmp_path, text, finished):
    script(lockstep, TRAIN + text, status=None)
    kinds = [line["kind"] for line in lines_of(tmp_path / "job/history-g0-r0.jsonl")]
    assert kinds == ["history", "intent", "commit"] + ["end"] * finished


def test_a_full_disk_ends_the_recording_and_not_the_job(lockstep):
    text = """import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
recorder = record(weights, 'job')
for step in range(100):
    weights['w'] += 1
    recorder.samples([step], epoch=0)
    recorder.step()
"""
    assert script(lockstep, text).stderr.count("recording stops here") == 1
    assert "has not finished" in verdicts(lockstep, status=1)["evidence"]["message"]


def test_a_folder_that_cannot_be_made(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert Job(tmp_path / "file/job").run(3).steps == 3
    assert "NotADirectoryError" in caplog.text


@pytest.mark.parametrize("indices", [["cat.png"], [-1], [1 << 32], np.array([0.5]), None])
def test_odd_arrays_and_indices_are_left_out(lockstep, tmp_path, caplog, indices):
    grid = np.arange(12.0).reshape(3, 4)
    weights = {"layers": [{"w": grid.T}], "empty": np.zeros((0, 2)), "count": 3, "odd": object(), "no": None}
    recorder = record(lambda: weights, tmp_path / "job", rank=0, ranks=1)
    recorder.samples(indices, epoch=0)
    weights["layers"][0]["w"] = grid.T.copy()
    recorder.step()
    recorder.close()
    header, _, commit, _ = lines_of(tmp_path / "job/history-g0-r0.jsonl")
    assert list(commit["weights"]) == ["layers.0.w", "empty", "count"]
    assert commit["weights"] == header["weights"]
    assert "odd: it holds Python objects" in caplog.text
    assert "samples are left out" in caplog.text
    assert verdicts(lockstep)["samples"]["status"] == "skip"


@pytest.mark.parametrize("wrong", [{"every": 0}, {"every": 1.5}, {"rank": 1}, {"rank": 2, "ranks": 2}])
def test_wrong_settings_are_refused_at_once(tmp_path, wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        record({}, tmp_path / "job", **wrong)
    assert not (tmp_path / "job").exists()


def test_a_recorder_imports_nothing_heavy():
    text = "import sys, lockstep.numpy; assert not {'matplotlib', 'jinja2', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-B", "-c", text], cwd=PYTHON_PACKAGE, check=True, timeout=200)


def test_no_module_of_a_recorder_evaluates_its_annotations():
    """The recorders run on Python 3.9, where `float | None` raises."""
    listing = [sys.executable, "-B", "-c", "import sys, lockstep.numpy; print(*sys.modules)"]
    names = subprocess.check_output(listing, cwd=PYTHON_PACKAGE, text=True, timeout=200).split()
    modules = [name.replace(".", "/") for name in names if name.startswith("lockstep.")]
    modules += ["lockstep/__init__", "lockstep/torch/__init__", "lockstep/torch/recorder"]
    files = {
        *(PYTHON_PACKAGE / f"{it}.py" for it in modules),
        *PYTHON_PACKAGE.glob("lockstep/recording/[a-z]*.py"),
    }
    texts = {file.name: file.read_text() for file in files if file.is_file()}
    assert "text.py" in texts
    assert [name for name, text in texts.items() if "from __future__ import annotations" not in text] == []
