"""`lockstep train` as a user runs it."""

import os
import signal
from pathlib import Path

import pytest
from built import HAS_MODELS
from training_runs import write_images

FASHION = Path("/usr/share/datasets/fashion-mnist")
SYNTHETIC = ("--data", "synthetic", "--no-evaluate")

pytestmark = pytest.mark.skipif(not HAS_MODELS, reason="built without the models")


def losses(lockstep, out):
    return [step["loss"] for step in lockstep.records(out, "step")]


@pytest.mark.skipif(not FASHION.is_dir(), reason="dataset-fashion-mnist is not installed")
def test_the_defaults_learn_fashion_mnist(lockstep):
    lockstep("train", "--out", "out")
    (training,) = lockstep.records("out", "training")
    assert training["accuracy"] >= 0.85
    assert training["replicas_equal"] is True
    assert training["samples_per_second"] > 0
    assert [step["step"] for step in lockstep.records("out", "step")] == list(range(1, 3 * 469 + 1))


def test_the_seed_decides_the_weights_and_synthetic_data_is_labelled(lockstep):
    digests = []
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        shown = lockstep("train", *SYNTHETIC, "--steps", 3, "--seed", seed, "--out", out).stdout
        (training,) = lockstep.records(out, "training")
        assert "synthetic" in shown
        assert training["data"] == "synthetic"
        digests.append(training["weights_digest"])
    assert digests[0] == digests[1] != digests[2]


def test_uneven_shares_follow_the_one_process_run(lockstep):
    # Each epoch is batches of 20, 20 and 3, so the last leaves two ranks without a sample.
    data = write_images(lockstep.folder / "data", 43, side=28)
    common = ("train", "--data", data, "--batch", 20, "--epochs", 2)
    lockstep(*common, "--ranks", 1, "--out", "one")
    lockstep(*common, "--ranks", 3, "--micro-batch", 6, "--method", "tcp", "--out", "three")
    assert len(losses(lockstep, "one")) == 6
    assert losses(lockstep, "three") == pytest.approx(losses(lockstep, "one"), abs=1e-4)
    one, three = (lockstep.records(out, "training")[0]["accuracy"] for out in ("one", "three"))
    assert three == pytest.approx(one, abs=1.5 / 43)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--model", "vgg"), "mlp"),
        (("--strategy", "gossip"), "allreduce"),
        (("--method", "pigeon"), "shm"),
        (("--ranks", 0), "--ranks"),
        (("--batch", 0), "--batch"),
        (("--batch", 10**12), "--batch"),
        (("--batch", 8, "--micro-batch", 9), "--micro-batch"),
        (("--steps", -1), "--steps"),
        (("--lr", "nan"), "--lr"),
        (("--momentum", 1), "--momentum"),
        (("--nesterov", "--momentum", 0), "--nesterov"),
        (("--exact", "--sync-bn"), "--sync-bn"),
        (("--density", 0.5), "--strategy dgc"),
        (("--strategy", "dgc", "--density", 0), "--density"),
        (("--strategy", "local_sgd", "--exact"), "lossless"),
        (("--init", "absent.safetensors"), "absent.safetensors"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(lockstep, flags, words):
    assert words in lockstep("train", *SYNTHETIC, *flags, "--out", "out", status=2).stderr
    assert not (lockstep.folder / "out").exists()


def test_weights_in_the_out_folder_are_never_overwritten(lockstep):
    (lockstep.folder / "out").mkdir()
    weights = lockstep.folder / "out" / "weights.safetensors"
    weights.write_text("earlier")
    assert "earlier run" in lockstep("train", *SYNTHETIC, "--steps", 1, "--out", "out", status=2).stderr
    assert weights.read_text() == "earlier"


def test_missing_and_cut_off_data_is_refused(lockstep):
    assert "nowhere" in lockstep("train", "--data", "nowhere", "--out", "out", status=2).stderr
    images = write_images(lockstep.folder / "data", 10) / "train-images-idx3-ubyte"
    images.write_bytes(images.read_bytes()[:-1])
    assert images.name in lockstep("train", "--data", "data", "--out", "out", status=2).stderr
    assert not (lockstep.folder / "out").exists()


@pytest.mark.parametrize("mode", [(), ("--exact",)])
def test_a_run_that_diverges_fails(lockstep, mode):
    result = lockstep("train", *SYNTHETIC, *mode, "--lr", 1e20, "--steps", 1000, "--out", "out", status=1)
    assert "training diverged" in result.stderr
    assert not lockstep.records("out", "training")


def test_it_shows_progress_and_an_interrupted_run_says_so(lockstep):
    process = lockstep.start("train", *SYNTHETIC, "--steps", 10**7, "--out", "out")
    line = process.stderr.readline()
    assert "loss" in line
    assert "left" in line
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert process.returncode == 1
    assert lockstep.records("out", "end")[0]["status"] == "interrupted"


def test_exact_runs_agree_and_their_histories_pass_the_audit(lockstep):
    common = ("train", *SYNTHETIC, "--model", "lenet", "--exact", "--batch", 24, "--steps", 4)
    lockstep(*common, "--ranks", 1, "--out", "one")
    lockstep(*common, "--ranks", 3, "--method", "tcp:ring", "--strategy", "sharded", "--out", "three")
    lockstep(*common, "--lr", 0.021, "--out", "other")
    one, three, other = (lockstep.records(out, "training")[0] for out in ("one", "three", "other"))
    assert one["weights_digest"] == three["weights_digest"] != other["weights_digest"]
    assert losses(lockstep, "one") == losses(lockstep, "three")
    lockstep("audit", "three", "--reference", "one")
    lockstep("audit", "other", "--reference", "one", status=1)


def test_a_run_starts_from_the_weights_that_another_left(lockstep):
    common = ("train", *SYNTHETIC, "--batch", 16)
    lockstep(*common, "--steps", 3, "--out", "first")
    init = ("--init", "first/weights.safetensors")
    lockstep(*common, *init, "--steps", 1, "--lr", 0, "--seed", 7, "--ranks", 3, "--out", "second")
    first, second = (lockstep.records(out, "training")[0] for out in ("first", "second"))
    assert second["weights_digest"] == first["weights_digest"]
    refusal = lockstep(*common, *init, "--model", "lenet", "--out", "third", status=2).stderr
    assert "weights.safetensors" in refusal
    assert not (lockstep.folder / "third").exists()


def test_memory_grows_with_neither_the_passes_nor_the_steps(lockstep):
    def peak(out, *flags):
        lockstep("train", *SYNTHETIC, "--micro-batch", 2, *flags, "--out", out)
        return lockstep.records(out, "training")[0]["peak_memory_bytes"]

    # One more copy of the mlp's gradient would be 2.7 MB.
    few = peak("few", "--batch", 8, "--steps", 2)
    assert 2**20 < peak("many", "--batch", 400, "--steps", 2) < few + 2**20
    short = peak("short", "--model", "lenet", "--batch", 4, "--lr", 0.001, "--steps", 500)
    assert peak("long", "--model", "lenet", "--batch", 4, "--lr", 0.001, "--steps", 3000) < short + 2**20


def test_a_rank_that_stops_ends_the_run_in_bounded_time(lockstep):
    process = lockstep.start("train", *SYNTHETIC, "--steps", 10**7, "--timeout", 5, "--out", "out")
    assert "loss" in process.stderr.readline()
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    (second,) = (c for c in children if b"LOCKSTEP_RANK=1\0" in Path(f"/proc/{c}/environ").read_bytes())
    os.kill(int(second), signal.SIGSTOP)
    process.communicate(timeout=100)
    assert process.returncode == 1
    assert "rank 1" in lockstep.records("out", "failure")[0]["message"]


def test_bench_accumulation_times_each_method_window_and_bucket(lockstep):
    sizes = ("--passes", "1,3", "--bucket-size", "4K,1M", "--micro-batch", 4, "--steps", 2, "--launches", 1)
    flags = ("--method", "shm,tcp", "--model", "lenet", *sizes)
    shown = lockstep("bench", "accumulation", *flags, "--out", "out").stdout
    points = lockstep.records("out", "accumulation")
    assert [(p["method"], p["passes"], p["bucket_bytes"]) for p in points] == [
        (m, k, b) for m in ("shm", "tcp") for k in (1, 3) for b in (4096, 2**20)
    ]
    assert all(0 < p["exposed_us"] < p["step_us"] and p["alone_samples_per_second"] > 0 for p in points)
    assert "synthetic" in shown
    assert "--passes" in lockstep("bench", "accumulation", "--passes", 0, status=2).stderr
    assert "batch" in lockstep("bench", "accumulation", "--passes", 10**6, status=2).stderr
