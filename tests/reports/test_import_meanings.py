"""Tools whose tables look alike, and whose sizes and units mean different things."""

import random

import pytest
import sample_logs as logs
from sample_logs import FOOTER, SIZES, heading, nccl_rows, time_us


def test_ucc_perftest_keeps_its_settings(imported):
    log = logs.ucc(memory="cuda").replace(f"{'Inplace:':24}0", "Inplace: 1")
    first_version = log.replace("Datatype", "Data type").replace("Reduction", "Operation type")
    fields = ("dtype", "op", "in_place", "memory", "pacing", "count", "bytes", "time_low_us", "time_high_us")
    for run in map(imported, (log, first_version)):
        readings = [run.of("timing")[0][field] for field in fields]
        assert readings == ["float32", "sum", True, "device", "barrier", 256, 1024, 10.05, 40.2]
    barrier = logs.ucc("Barrier", factor=1).split("         256")[0] + "N/A N/A 3.25 3.00 4.00 N/A N/A N/A\n"
    assert imported(barrier).readings("collective", "bytes", "time_us") == [("barrier", 0, 3.25)]


@pytest.mark.parametrize("collective", ["Alltoall", "Alltoallv", "Reduce_scatter", "Scatter"])
def test_ucc_perftest_gets_no_bandwidth_where_its_versions_differ_on_the_size(imported, collective):
    run = imported(logs.ucc(collective, ending=""), "--ranks", 4)
    assert set(run.readings("algbw", "busbw")) == {(None, None)}


@pytest.mark.parametrize("seed", range(20))
def test_every_tool_gives_the_same_figures_for_the_same_run(imported, seed):
    chance = random.Random(seed)
    ranks, time = chance.randint(2, 64), round(chance.choice([20, 1000]) * chance.uniform(1, 2))
    collective = chance.choice(["all_reduce", "all_gather", "all_to_all"])
    factor = (ranks - 1) / ranks * (2 if collective == "all_reduce" else 1)
    shares = ranks if collective == "all_gather" else 1  # nccom-test alone prints the size of them all
    name, column = collective.replace("_", "").title(), chance.choice(["time(us)", "time:avg(us)"])

    def times(_):
        return time

    cases = [
        (logs.ucc(name, times=times), shares),
        (logs.ucc(name, factor * shares, ending="", times=times), shares),
        *((logs.nccom(logs.nccom_results([column], giga, factor, times)), 1) for giga in (1e9, 2**30)),
        *(
            (logs.ds_bench(collective, ranks, raw, unit, times), shares)
            for raw in (False, True)
            for unit in ("Gbps", "GBps")
        ),
    ]
    for log, blocks in cases:
        run = imported(log, "--ranks", ranks, "--collective", collective)
        algbw = blocks * SIZES[-1] / time / 1e3
        figures = [run.of("timing")[-1][field] for field in ("bytes", "time_us", "algbw", "busbw")]
        assert figures == pytest.approx([SIZES[-1], time, algbw, factor * algbw], abs=0.011), log
        assert "unreadable" not in run.out


def test_the_bandwidth_of_a_gather_in_ucc_perftest_is_brought_to_the_average_time(imported):
    busbw = 3 * SIZES[-1] / time_us(SIZES[-1]) / 1e3
    assert imported(logs.ucc("Gather", 3)).readings("busbw")[-1] == (pytest.approx(busbw, abs=0.011),)


def test_nccom_test_without_a_usable_time_or_its_headings(imported):
    run = imported(logs.nccom(logs.nccom_results(["time:p99(us)"])))
    assert (run.status, run.of("timing")) == (0, [])
    assert "add avg to --stats" in run.out
    bare = imported(logs.nccom().split("\n", 1)[1])
    assert (bare.status, "needs its column headings" in bare.err) == (2, True)


def test_ds_bench_reduces_in_place_and_may_run_out_of_memory(imported):
    launcher = "[2026-01-02 03:04:05,678] [INFO] [launch.py:1:main] Process 7 exits successfully.\n"
    run = imported(logs.ds_bench("all_reduce") + "WARNING: Ran out of GPU memory.\n" + launcher)
    assert {(timing["in_place"], timing["op"]) for timing in run.of("timing")} == {(True, "sum")}
    assert (run.status, len(run.of("not_tested")), "unreadable" in run.out) == (0, 1, False)


@pytest.mark.parametrize("seed", range(10))
def test_no_tool_is_taken_for_another_in_any_order(imported, seed):
    tools = [
        ("nccl", logs.nccl()),
        ("nccl", heading() + nccl_rows() + FOOTER),
        ("mpi", logs.osu()),
        ("mpi", logs.imb()),
        ("oneccl", logs.oneccl()),
        ("hccl", logs.hccl()),
        ("ucc", logs.ucc()),
        ("ucc", logs.ucc(factor=1.5, ending="")),
        ("nccom", logs.nccom()),
        ("nccom", logs.nccom_json()),
        ("deepspeed", logs.ds_bench()),
        ("deepspeed", logs.ds_bench(raw=True)),
    ]
    order = random.Random(seed).choices(tools, k=40)
    run = imported("".join(log for _, log in order))
    assert run.readings("method", "bytes") == [(method, size) for method, _ in order for size in SIZES]
    assert run.status == 0
