"""`lockstep train --checkpoint-every` and `--resume`."""

import json
import shutil
import struct
import subprocess

import pytest
from training_runs import ENDLESS, QUICK, Run, assert_ends_undisturbed, digest_of, steps_of, write_images

pytestmark = pytest.mark.usefixtures("training_data")


def first_part(lockstep, *flags):
    """Leaves checkpoints of steps 3 and 5."""
    lockstep("train", *QUICK, "--steps", 5, "--checkpoint-every", 3, *flags, "--out", "first")
    return lockstep.folder / "first" / "checkpoints"


def test_a_resumed_run_has_the_same_bits_on_other_ranks_methods_and_strategies(lockstep):
    lockstep("train", *QUICK, "--steps", 16, "--ranks", 1, "--out", "alone")
    first_part(lockstep)
    other = ("--ranks", 3, "--method", "tcp", "--strategy", "reduce_broadcast")
    lockstep("train", "--resume", "first", "--steps", 7, *other, "--out", "second")
    (lockstep.folder / "data").rename(lockstep.folder / "moved")
    same_flags = (*QUICK[2:], "--data", "moved")
    lockstep("train", "--resume", "second", *same_flags, "--steps", 16, "--min-ranks", 1, "--out", "third")
    assert digest_of(lockstep, "third") == digest_of(lockstep, "alone")
    assert steps_of(lockstep, "third") == list(range(8, 17))
    assert "through 2 resets" in lockstep("audit", "third", "--reference", "alone").stdout
    weights = [(lockstep.folder / out / "weights.safetensors").read_bytes() for out in ("third", "alone")]
    assert weights[0] == weights[1]
    # With nothing left to do it evaluates and saves.
    lockstep("train", "--resume", "third", "--out", "again")
    assert digest_of(lockstep, "again") == digest_of(lockstep, "alone")


def test_an_interrupted_run_that_is_not_elastic_saves_too(lockstep):
    run = Run(lockstep, *QUICK, *ENDLESS, "--checkpoint-every", 10**6)
    run.await_training(2, steps=3)
    assert "--resume out" in run.interrupt()
    assert_ends_undisturbed(lockstep, "out")


def test_what_would_change_the_result_is_refused_by_name(lockstep):
    first_part(lockstep)
    write_images(lockstep.folder / "other", 41)
    lockstep(
        "train",
        "--data",
        "data",
        "--steps",
        2,
        "--schedule",
        "cosine",
        "--checkpoint-every",
        1,
        "--out",
        "cos",
    )
    for source, flags in [
        *(
            ("first", flags)
            for flags in [("--micro-batch", 2), ("--batch", 12), ("--seed", 2), ("--lr", 0.5)]
        ),
        *(("first", flags) for flags in [("--no-shuffle",), ("--optimizer", "adamw"), ("--model", "mlp")]),
        *(("first", flags) for flags in [("--data", "other"), ("--steps", 4), ("--strategy", "sharded")]),
        ("cos", ("--steps", 3)),
        ("cos", ("--exact",)),
    ]:
        assert flags[0] in lockstep("train", "--resume", source, *flags, "--out", "out", status=2).stderr
    for source, words in [
        ("data", "no checkpoint"),
        ("absent", "absent"),
        ("first/weights.safetensors", "--init"),
    ]:
        assert words in lockstep("train", "--resume", source, "--out", "out", status=2).stderr
    assert not (lockstep.folder / "out").exists()
    assert "earlier run" in lockstep("train", "--resume", "first", "--out", "first", status=2).stderr


def test_a_damaged_file_costs_only_itself(lockstep):
    latest = first_part(lockstep) / "g0-step5.safetensors"
    content = bytearray(latest.read_bytes())
    (length,) = struct.unpack("<Q", content[:8])
    assert json.loads(json.loads(content[8 : 8 + length])["__metadata__"]["run"])["steps"] == 5
    content[-100] ^= 1
    latest.write_bytes(content)
    damaged, used = lockstep("train", "--resume", "first", "--out", "second").stderr.splitlines()[:2]
    assert "g0-step5" in damaged
    assert "checksum" in damaged
    assert "g0-step3" in used
    assert digest_of(lockstep, "second") == digest_of(lockstep, "first")
    lockstep("audit", "second")
    assert "checksum" in lockstep("train", "--resume", latest, status=2).stderr


def test_a_full_disk_keeps_the_last_good_one_and_the_run_goes_on(lockstep):
    alone = ("unshare", "--user", "--map-root-user", "--mount")
    if not shutil.which("unshare") or subprocess.run([*alone, "true"], check=False).returncode != 0:
        pytest.skip("needs a mount namespace")
    (lockstep.folder / "out" / "checkpoints").mkdir(parents=True)
    # Room for one checkpoint of 2.2 MB, and not for two.
    script = 'mount -t tmpfs -o size=3m none out/checkpoints && "$@" && cp -r out/checkpoints kept'
    train = (lockstep.path, "train", *QUICK, "--steps", 5, "--checkpoint-every", 3, "--out", "out")
    assert "No space left" in lockstep(*alone[1:], "sh", "-c", script, "sh", *train, program="unshare").stderr
    assert [file.name for file in (lockstep.folder / "kept").iterdir()] == ["g0-step3.safetensors"]
    lockstep("train", "--resume", "kept", "--out", "rest")
    assert digest_of(lockstep, "rest") == digest_of(lockstep, "out")
