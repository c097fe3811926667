import itertools
import math
import random
import statistics

import pytest
import sample_logs as logs
from samples import END, ENVIRONMENT, SIZES, check, sweep, timing, training

from lockstep.gates.noise import student_tail


@pytest.fixture
def compare(cli, results):
    names = map(str, itertools.count())

    def run(old, new, *flags):
        return cli(
            "compare", *(results([ENVIRONMENT, *side, END], next(names)) for side in (old, new)), *flags
        )

    return run


def noisy_sweep(chance, method="shm", scale=lambda size: 1, launch_noise=0.03):
    """Simulated: each launch is slow or fast as a whole, each size varies, and one launch in ten stalls."""
    launches = [chance.gauss(0, launch_noise) + (chance.random() < 0.1) * 0.7 for _ in range(15)]
    records = []
    for size in SIZES:
        times = [
            scale(size) * (1 + size / 4000) * math.exp(launch + chance.gauss(0, 0.08)) for launch in launches
        ]
        records.append(timing(method, size, statistics.median(times), launches_us=times))
    return records


@pytest.mark.parametrize(
    ("before", "now", "status", "shown"),
    [
        ("pass", "pass", 0, "NO REGRESSION"),
        ("pass", "fail", 1, "new failure"),
        ("pass", "timeout", 1, "new failure"),
        ("known", "fail", 1, "new failure"),
        (None, "fail", 1, "new failure"),
        ("pass", "skip", 1, "skipped now"),
        ("pass", "known", 1, "known now"),
        ("pass", None, 1, "absent now"),
        ("fail", "fail", 0, "still failing"),
        ("fail", "pass", 0, "fixed"),
        ("skip", None, 0, "NO REGRESSION"),
    ],
)
def test_a_check_that_got_worse_is_a_regression(compare, before, now, status, shown):
    done = compare(*([check(), *([check("mpi", each)] if each else [])] for each in (before, now)))
    assert done.status == status
    assert shown in done.out


def test_a_crash_and_a_killed_run_are_regressions(compare, cli, results):
    assert (
        compare([check()], [check(), {"kind": "failure", "stage": "train", "message": "crash"}]).status == 1
    )
    assert compare([check()], [check(), {**END, "status": "fail"}]).status == 1
    assert (
        "is incomplete" in cli("compare", results([check(), END], "whole"), results([check()], "killed")).out
    )


def test_a_slowdown_must_pass_the_threshold(compare):
    assert [compare(sweep(), sweep(scale=scale)).status for scale in (0.5, 1.08, 1.2)] == [0, 0, 1]
    assert compare(sweep(), sweep(scale=1.08), "--threshold", "5%").status == 1


def test_a_slowdown_must_pass_the_noise(compare):
    def launches(scale, spread):
        times = [scale * spread**step for step in range(-3, 4)]
        return [timing(size=size, time_us=scale, launches_us=times) for size in SIZES]

    assert compare(launches(1, 1.01), launches(1.2, 1.01)).status == 1
    doubtful = compare(launches(1, 1.2), launches(1.2, 1 / 1.2))
    assert doubtful.status == 0
    assert "too noisy to tell" in doubtful.out


def test_runs_taken_in_turns_cancel_the_machines_drift(cli, results):
    for turn, machine in enumerate([1, 1, 3.5, 3.4, 1.1, 2, 2, 1]):
        for side, build in {"old": 1, "same": 1 + turn % 3 / 50, "slow": 1.2 + turn % 3 / 50}.items():
            results([*sweep(scale=machine * build), END], f"{side}/{turn}")
    assert [cli("compare", "old", side).status for side in ("same", "slow")] == [0, 1]


def test_the_figure_is_the_time_and_the_launches_give_only_its_noise(compare):
    old = noisy_sweep(random.Random(5))
    assert compare(old, [{**record, "time_us": 1.2 * record["time_us"]} for record in old]).status == 1


def test_a_cliff_at_one_size_is_found(compare):
    chance = random.Random(3)
    done = compare(noisy_sweep(chance), noisy_sweep(chance, scale=lambda size: 2 if size == 8192 else 1))
    assert done.status == 1
    assert "time at 8 KiB" in done.out


def test_power_on_simulated_noise(compare):
    chance = random.Random(4)

    def run(slowdown):
        return (
            noisy_sweep(chance, "mpi")
            + noisy_sweep(chance, "tcp")
            + noisy_sweep(chance, scale=lambda _: slowdown)
        )

    assert sum(compare(run(1), run(1)).status for _ in range(40)) <= 2
    assert sum(compare(run(1), run(1.2)).status for _ in range(40)) >= 38


def test_repeated_runs_measure_the_noise_of_training(cli, results, tmp_path):
    for side, rates in {
        "old": (9000, 9050, 8950),
        "same": (9020, 8900, 9100),
        "slow": (7000, 7040, 6950),
    }.items():
        for rate in rates:
            results([ENVIRONMENT, training(samples_per_second=rate)[-1], END], f"{side}/{rate}")
    assert [cli("compare", "old", side).status for side in ("same", "slow")] == [0, 1]


def test_other_hardware_is_named(compare):
    done = compare([check()], [{**ENVIRONMENT, "cpu": "Other CPU"}, check()])
    assert done.status == 0
    assert "hardware (cpu): Synthetic CPU before; Other CPU now" in done.out


def test_a_change_in_the_machines_own_speed_is_named(compare):
    done = compare(*([check(), {"kind": "limit", "name": "memory copy", "time_us": time}] for time in (1, 3)))
    assert "the machine's own speed (memory copy): +200% time" in done.out


def test_a_slower_workload_is_a_regression(compare):
    workload = {"kind": "workload", "method": "shm", "workload": "overlap", "case": "both", "verified": True}
    done = compare([{**workload, "time_us": 100}], [{**workload, "time_us": 130}])
    assert done.status == 1
    assert "slower: shm overlap: both" in done.out


def test_unlike_timing_modes_are_not_compared(compare):
    done = compare([check(), *sweep()], [check(), *sweep(scale=0.5, pacing="back_to_back")])
    assert done.status == 1
    assert "the timing mode differs" in done.out
    assert "NOT JUDGED" in done.out


def test_nothing_in_common_is_not_a_pass(compare):
    assert compare([], [check()]).status == 1


def test_imported_logs_compare(cli, imported):
    old, slow = imported(logs.osu()), imported(logs.osu(cells=" 1{0:06.2f}"))
    assert [cli("compare", old.folder, new.folder).status for new in (old, slow)] == [0, 1]


@pytest.mark.parametrize(
    ("t", "degrees", "tail"), [(6.314, 1, 0.05), (4.303, 2, 0.025), (4.032, 5, 0.005), (1.812, 10, 0.05)]
)
def test_students_distribution_matches_its_tables(t, degrees, tail):
    assert student_tail(t, degrees) == pytest.approx(tail, rel=1e-3)
