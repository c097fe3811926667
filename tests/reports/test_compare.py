import itertools
import math
import random
import re
import statistics

import pytest
import sample_logs as logs
from samples import (
    END,
    ENVIRONMENT,
    SIZES,
    accumulation,
    benchmarks,
    check,
    kills,
    library,
    sweep,
    timing,
    trained,
    training,
)

from lockstep.gates.noise import student_tail


@pytest.fixture
def compare(cli, results):
    names = map(str, itertools.count())

    def run(old, new, *flags):
        return cli(
            "compare", *(results([ENVIRONMENT, *side, END], next(names)) for side in (old, new)), *flags
        )

    return run


def verdict(done):
    """The first words of the last line, with the exit status that goes with them."""
    word = re.match(r"[A-Z ]+[A-Z]", done.out.splitlines()[-1])[0]
    assert done.status == (word != "NO REGRESSION")
    return word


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
        (None, "known", 1, "new failure"),
        ("known", "known", 0, "still wrong"),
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
    for ending in ({"kind": "failure", "stage": "train", "message": "crash"}, {**END, "status": "fail"}):
        assert verdict(compare([check()], [check(), ending])) == "REGRESSION"
    killed = cli("compare", results([check(), END], "whole"), results([check()], "killed"))
    assert verdict(killed) == "REGRESSION"
    assert "is incomplete" in killed.out


@pytest.fixture
def repeated(cli, results):
    """Compares sides of several runs, each of which is a list of records."""
    names = itertools.count()

    def run(old, new, *flags):
        folder = next(names)
        for side, runs in {"old": old, "new": new}.items():
            for turn, records in enumerate(runs):
                results([*records, END], f"sides{folder}/{side}/{turn}")
        return cli("compare", f"sides{folder}/old", f"sides{folder}/new", *flags)

    return run


def test_a_slowdown_must_pass_the_threshold(repeated):
    found = [verdict(repeated([sweep()] * 3, [sweep(scale=scale)] * 3)) for scale in (0.5, 1.08, 1.2)]
    assert found == ["NO REGRESSION", "NO REGRESSION", "REGRESSION"]
    assert verdict(repeated([sweep()] * 3, [sweep(scale=1.08)] * 3, "--threshold", "5%")) == "REGRESSION"


@pytest.mark.parametrize("scale", [1.02, 1.2])
def test_noise_that_could_hide_or_explain_a_slowdown_is_not_judged(repeated, scale):
    done = repeated([sweep()] * 5, [sweep(scale=scale * 1.3**step) for step in range(-2, 3)])
    assert verdict(done) == "NOT JUDGED"
    assert "too noisy to tell" in done.out
    assert "Run the two in turns" in done.out


def test_one_run_a_side_proves_only_a_gross_slowdown(compare):
    chance = random.Random(6)
    found = [
        compare(noisy_sweep(chance), noisy_sweep(chance, scale=lambda _, s=s: s)) for s in (1, 1.3, 2, 4)
    ]
    assert list(map(verdict, found)) == ["NO REGRESSION", "NOT JUDGED", "NOT JUDGED", "REGRESSION"]
    assert "the machine may have changed" in found[1].out
    assert "Run the two in turns" in found[1].out


def test_drift_between_single_runs_is_never_a_regression(compare):
    """Simulated: the machine keeps a speed for a whole run, and small sizes feel it most."""
    chance = random.Random(7)

    def run():
        machine = chance.choice([1, 1, 1.2, 1.6, 4])
        return noisy_sweep(chance, scale=lambda size: machine ** (1 if size < 1 << 16 else 0.5))

    assert {verdict(compare(run(), run())) for _ in range(40)} == {"NO REGRESSION", "NOT JUDGED"}


def test_runs_that_did_not_take_turns_count_as_one(repeated):
    def runs(scale, *times):
        return [[{**ENVIRONMENT, "started": f"2026-01-02T{at}:00Z"}, *sweep(scale=scale)] for at in times]

    new = runs(1.3, "09:02", "09:04", "09:06")
    assert verdict(repeated(runs(1, "09:01", "09:03", "09:05"), new)) == "REGRESSION"
    assert verdict(repeated(runs(1, "08:51", "08:52", "08:53"), new)) == "NOT JUDGED"
    assert verdict(repeated(runs(1, "01:00", "04:00", "07:00"), new)) == "REGRESSION"


def test_runs_taken_in_turns_cancel_the_machines_drift(cli, results):
    for turn, machine in enumerate([1, 1, 3.5, 3.4, 1.1, 2, 2, 1]):
        for side, build in {"old": 1, "same": 1 + turn % 3 / 50, "slow": 1.2 + turn % 3 / 50}.items():
            results([*sweep(scale=machine * build), END], f"{side}/{turn}")
    found = [verdict(cli("compare", "old", side)) for side in ("same", "slow")]
    assert found == ["NO REGRESSION", "REGRESSION"]


def test_the_figure_is_the_time_and_the_launches_give_only_its_noise(compare):
    old = noisy_sweep(random.Random(5))
    assert compare(old, [{**record, "time_us": 1.2 * record["time_us"]} for record in old]).status == 1


def test_a_cliff_at_one_size_is_found(compare):
    chance = random.Random(3)
    done = compare(noisy_sweep(chance), noisy_sweep(chance, scale=lambda size: 2 if size == 8192 else 1))
    assert verdict(done) == "REGRESSION"
    assert "time at 8 KiB" in done.out


def test_power_on_simulated_noise(repeated):
    chance = random.Random(4)

    def runs(slowdown):
        def run(method, scale):
            machine = scale * math.exp(chance.gauss(0, 0.03) + (chance.random() < 0.05) * 0.7)
            return [timing(method, size, machine * math.exp(chance.gauss(0, 0.08))) for size in SIZES]

        return [run("mpi", 1) + run("shm", slowdown) for _ in range(10)]

    assert [verdict(repeated(runs(1), runs(1))) for _ in range(20)].count("NO REGRESSION") >= 19
    assert [verdict(repeated(runs(1), runs(1.2))) for _ in range(20)].count("REGRESSION") >= 19


def test_slower_training_in_one_run_a_side_is_not_judged(compare):
    found = [compare(training()[-1:], training(samples_per_second=rate)[-1:]) for rate in (8900, 3000)]
    assert list(map(verdict, found)) == ["NO REGRESSION", "NOT JUDGED"]


def test_repeated_runs_measure_the_noise_of_training(cli, results, tmp_path):
    for side, rates in {
        "old": (9000, 9050, 8950),
        "same": (9020, 8900, 9100),
        "slow": (7000, 7040, 6950),
    }.items():
        for rate in rates:
            results([ENVIRONMENT, training(samples_per_second=rate)[-1], END], f"{side}/{rate}")
    found = [verdict(cli("compare", "old", side)) for side in ("same", "slow")]
    assert found == ["NO REGRESSION", "REGRESSION"]


def test_only_training_for_throughput_is_held_to_its_speed(compare):
    def side(**rates):
        return [trained("shm", rates.get(it, 900), purpose=it) for it in ("throughput", "exact", "accuracy")]

    assert verdict(compare(side(), side(exact=90, accuracy=90))) == "NO REGRESSION"
    assert "for throughput: +50.0% time per sample" in compare(side(), side(throughput=600)).out
    assert "absent now: train shm resnet20 (exact)" in compare(side(), side()[::2]).out


def goodput(share, rate):
    job = {"method": "shm", "model": "mlp", "ranks": 4, "kills_per_minute": 6, "verified": True}
    return {"kind": "goodput", **job, "share": share, "samples_per_second": rate}


@pytest.mark.parametrize(
    "run",
    [
        lambda slowdown: [accumulation("shm", 9000 / slowdown, verified=True)],
        lambda slowdown: [accumulation("shm", 9000 / slowdown)],
        lambda slowdown: kills("shm", 20 * slowdown),
        lambda slowdown: [goodput(0.9 / slowdown, 9000)],
        lambda slowdown: [goodput(0.9, 9000 / slowdown)],
    ],
)
def test_accumulation_recovery_and_goodput_are_judged_like_training(compare, repeated, run):
    same, once = compare(run(1), run(1.05)), compare(run(1), run(10))
    assert (verdict(same), verdict(once)) == ("NO REGRESSION", "NOT JUDGED")
    assert re.search(r"0 timing curves and \d other figure", same.out)
    assert "+900.0% time" in once.out
    old = [run(each) for each in (1, 1.01, 0.99)]
    found = [verdict(repeated(old, [run(scale * each) for each in (1, 0.99, 1)])) for scale in (0.5, 1.5)]
    assert found == ["NO REGRESSION", "REGRESSION"]


def test_figures_at_another_setting_are_not_judged(compare):
    done = compare(*([accumulation("shm", 9000, passes, verified=True)] for passes in (1, 4)))
    assert verdict(done) == "NOT JUDGED"
    assert "measured before, and not now: shm accumulation mlp, 2 ranks, 1 pass," in done.out
    assert verdict(compare(kills("shm", 20), kills("shm", 20, recovery="restart"))) == "NOT JUDGED"


def test_a_method_that_is_absent_takes_one_line(compare):
    checks = [check(method, ranks=ranks) for method in ("shm", "tcp") for ranks in range(2, 12)]
    done = compare([*checks, *benchmarks("tcp", 1)], checks[:1])
    assert verdict(done) == "REGRESSION"
    (line,) = (line for line in done.out.splitlines() if "tcp" in line)
    assert re.fullmatch(r"  passed before, absent now: tcp, with \d+ checks", line)
    assert "5 ranks; and 6 more" in done.out


def test_two_builds_are_compared_under_the_names_that_were_typed(compare):
    def side(method, version, status="pass"):
        return [library(method, "Open MPI", version), check(method, status), *sweep(method)]

    done = compare(side("mpi@/a", "4"), side("mpi@/b", "5"))
    assert "NO REGRESSION in 1 check and 1 timing curve" in done.out
    assert "mpi's version: 4 before; 5 now" in done.out
    assert verdict(compare(side("mpi", "4"), side("mpi@/b", "5", "fail"))) == "REGRESSION"
    assert (
        "no method in common" in compare(side("mpi@/a", "4"), side("mpi@/b", "5") + side("mpi@/c", "6")).out
    )


def test_the_page_overlays_each_methods_sides_and_pools_their_runs(cli, results, tmp_path):
    for side, scales in {"old": (1, 2, 9), "new": (3, 4, 5)}.items():
        tuned = library("mpi", "Open MPI", "5", variables={"OMPI_MCA_btl": side})
        for scale in scales:
            results([ENVIRONMENT, tuned, *sweep("mpi", scale), *sweep("shm", 7), END], f"{side}/{scale}")
    done = cli("compare", "old", "new", "--out", "page")
    assert done.out.splitlines()[-2] == str(tmp_path / "page/compare.html")
    page = (tmp_path / "page/compare.html").read_text()
    assert f"<h1>{verdict(done)}</h1>" in page
    assert "OMPI_MCA_btl</th><td>old</td><td>new</td>" in page.partition("What is the same")[0]
    assert "mpi in new is 0.50 times as fast as mpi in old" in page
    assert "shm in new is 1.00 times as fast as shm in old" in page


def test_other_hardware_is_named(compare):
    done = compare([check()], [{**ENVIRONMENT, "cpu": "Other CPU"}, check()])
    assert done.status == 0
    assert "hardware (cpu): Synthetic CPU before; Other CPU now" in done.out


def test_a_change_in_the_machines_own_speed_is_named(compare):
    done = compare(
        *([*sweep(scale=time), {"kind": "limit", "name": "memory copy", "time_us": time}] for time in (1, 3))
    )
    assert "the machine's own speed (memory copy): +200% time" in done.out
    assert verdict(done) == "NOT JUDGED"


def test_a_slower_workload_is_a_regression(compare, repeated):
    workload = {"kind": "workload", "method": "shm", "workload": "overlap", "case": "both", "verified": True}
    old, slow, stalled = ([{**workload, "time_us": time}] for time in (100, 130, 400))
    assert "slower: shm overlap: both" in repeated([old] * 3, [slow] * 3).out
    assert verdict(compare(old, stalled)) == "NOT JUDGED"


def test_sizes_that_are_no_longer_timed_are_not_judged(compare):
    assert verdict(compare(sweep(), sweep()[:4])) == "NOT JUDGED"


def test_unlike_timing_modes_are_not_compared(compare):
    done = compare([check(), *sweep()], [check(), *sweep(scale=0.5, pacing="back_to_back")])
    assert done.status == 1
    assert "the timing mode differs" in done.out
    assert "NOT JUDGED" in done.out


def test_nothing_in_common_is_not_a_pass(compare):
    assert verdict(compare([], [check()])) == "NOT JUDGED"
    assert verdict(compare([check()], [check(collective="gather")])) == "NOT JUDGED"
    done = compare([check("shm"), *sweep("shm")], [check("tcp"), check("mpi", "fail"), *sweep("tcp")])
    assert verdict(done) == "NOT JUDGED"
    assert "no method in common: shm before; mpi, tcp now" in done.out
    assert "absent now" not in done.out


@pytest.mark.parametrize(
    "now",
    [
        {"kind": "failure", "stage": "bench", "method": "shm", "message": "crash"},
        {"kind": "method", "method": "shm", "available": False},
    ],
)
def test_a_method_that_no_longer_starts_is_a_regression(compare, now):
    assert verdict(compare([check()], [now])) == "REGRESSION"


def test_a_curve_past_the_limit_is_refused(compare, monkeypatch):
    monkeypatch.setattr("lockstep.gates.compare._MOST_TIMINGS_OF_A_CURVE", len(SIZES))
    assert compare(sweep(), sweep()).status == 0
    done = compare(sweep(), sweep() * 2)
    assert done.status == 2
    assert "more than 12 timings of shm all_reduce" in done.err


def test_imported_logs_compare(cli, imported):
    old, slow = imported(logs.osu()), imported(logs.osu(cells=" 1{0:06.2f}"))
    found = [verdict(cli("compare", old.folder, new.folder)) for new in (imported(logs.osu()), slow, old)]
    assert found == ["NO REGRESSION", "REGRESSION", "NOT JUDGED"]


@pytest.mark.parametrize(
    ("t", "degrees", "tail"), [(6.314, 1, 0.05), (4.303, 2, 0.025), (4.032, 5, 0.005), (1.812, 10, 0.05)]
)
def test_students_distribution_matches_its_tables(t, degrees, tail):
    assert student_tail(t, degrees) == pytest.approx(tail, rel=1e-3)
