import json

import pytest
import sample_logs as logs
from sample_logs import FOOTER, SETTINGS, SIZES, devices, heading, nccl_rows, time_us

READINGS = [(size, time_us(size)) for size in SIZES]
PER_ITERATION = "#wrong i_min i_max i_p99 i_cv%"
ASTERISKS = "# Errors with asterisks mark those above the threshold.\n"
MESSAGE_RATE = logs.osu("MPI Multiple Bandwidth / Message Rate", "MB/s  Messages/s", "{1:20.6f} 1.00")
MESSAGE_RATE = MESSAGE_RATE.replace("# Size", "# [ pairs: 2 ] [ window size: 64 ]\n# Size")
WIDE_NCCOM = [
    {"size(B)": 0, "count(elems)": 0, "total_input_size(B)": 1} | result | {"algorithm": "mesh"}
    for result in logs.nccom_results()
]
STAMPED = nccl_rows().replace("\n", "  2026-01-02 03:04:05\n")


@pytest.mark.parametrize(
    ("log", "method", "collective", "ranks", "status"),
    [
        (logs.nccl(), "nccl", "all_reduce", 4, "pass"),
        (logs.nccl("alltoall_perf_mpi"), "nccl", "all_to_all", 4, "pass"),
        (logs.nccl(rows=STAMPED), "nccl", "all_reduce", 4, "pass"),
        (logs.nccl(rows=nccl_rows(verdict="N/A")), "nccl", "all_reduce", 4, "skip"),
        (SETTINGS + heading(time="cputime") + nccl_rows() + FOOTER, "nccl", None, None, "pass"),
        (
            heading(verdict=PER_ITERATION) + nccl_rows(extra=" 1.0 9.0 8.0 2.5") + FOOTER,
            "nccl",
            None,
            None,
            "pass",
        ),
        (logs.nccl_2019("redop", "float  sum"), "nccl", None, 4, "pass"),
        (logs.nccl_2019("root", "float  0"), "nccl", None, 4, "pass"),
        (logs.nccl_2019("redop root", "float sum 0"), "nccl", None, 4, "pass"),
        ("$ ./build/all_gather_perf -g 4\n" + logs.nccl_2019("", "float"), "nccl", "all_gather", 4, "pass"),
        (nccl_rows() + FOOTER, "nccl", None, None, "pass"),
        (nccl_rows("float", "0e+00") + FOOTER, "nccl", None, None, "pass"),
        (nccl_rows("float 0", "0e+00") + FOOTER, "nccl", None, None, "pass"),
        (
            SETTINGS + "rccl-tests: Version develop:abc\n" + devices() + heading() + nccl_rows() + FOOTER,
            "rccl",
            None,
            4,
            "pass",
        ),
        (heading() + nccl_rows() + ASTERISKS + FOOTER, "rccl", None, None, "pass"),
        ("RCCL version : 2.22.3-HEAD\n" + nccl_rows() + FOOTER, "rccl", None, None, "pass"),
        (
            "$ rccl-tests/build/all_reduce_perf -g 4\n" + nccl_rows() + FOOTER,
            "rccl",
            "all_reduce",
            None,
            "pass",
        ),
        (logs.oneccl(), "oneccl", "all_reduce", 4, "pass"),
        (logs.oneccl(check="off"), "oneccl", "all_reduce", 4, "skip"),
        (logs.oneccl().split("-\n\n")[1], "oneccl", None, None, "skip"),
        (logs.hccl(), "hccl", "all_reduce", None, "skip"),
        (logs.hccl().replace("algo_bw", "algoBW"), "hccl", "all_reduce", None, "skip"),
        (logs.hccl().split("\n\n")[1], "hccl", None, None, "skip"),
        (logs.hccl().split("(GB/s)\n")[1], "hccl", None, None, "skip"),
        (
            "rank=0 size=8 <float> Output Buffer [2 ] which is fine.\n" + logs.hccl(),
            "hccl",
            "all_reduce",
            None,
            "skip",
        ),
        (logs.ucc(), "ucc", "all_reduce", None, "skip"),
        (logs.ucc("Bcast", factor=1, ending=""), "ucc", "broadcast", None, "skip"),
        (logs.ucc(factor=1.5).replace("Bandwidth", "Bus Bandwidth"), "ucc", "all_reduce", None, "skip"),
        (logs.ucc().split("\n\n")[1], "ucc", None, None, "skip"),
        ("Collective: allreduce\n" + logs.nccl(), "nccl", "all_reduce", 4, "pass"),
        (logs.nccom(), "nccom", None, None, "skip"),
        (logs.nccom_json(), "nccom", None, None, "skip"),
        ("+ nccom-test -r 4 -d uint8 --check redsct\n" + logs.nccom(), "nccom", "reduce_scatter", 4, "skip"),
        ("$ nccom-test alltoallv --nworkers=8\n" + logs.nccom(), "nccom", "all_to_all_v", 8, "skip"),
        (
            "nccom-test -r 8 allg --data-parallel-dimension 2\n" + logs.nccom(),
            "nccom",
            "all_gather",
            None,
            "skip",
        ),
        (logs.nccom(logs.nccom_results(["time:p90(us)", "time:p50(us)"])), "nccom", None, None, "skip"),
        (logs.nccom(WIDE_NCCOM), "nccom", None, None, "skip"),
        (logs.ds_bench(), "deepspeed", "all_to_all", 4, "skip"),
        (logs.ds_bench("pt2pt", 2, raw=True), "deepspeed", "pt2pt", 2, "skip"),
        (logs.ds_bench().split("-\n", 1)[1], "deepspeed", None, None, "skip"),
        (MESSAGE_RATE.splitlines()[1] + MESSAGE_RATE, "mpi", "multiple_bandwidth_message_rate", 4, "skip"),
        (logs.nccl_json(), "nccl", "all_reduce", 4, "pass"),
        (json.dumps(json.loads(logs.nccl_json()), indent=1), "nccl", "all_reduce", 4, "pass"),
        (logs.rccl_json(), "rccl", "all_reduce", 4, "pass"),
        (logs.osu(), "mpi", "all_reduce", None, "skip"),
        (logs.osu("MPI-CUDA All-to-All Personalized Exchange Latency"), "mpi", "all_to_all", None, "skip"),
        (logs.osu("NCCL Broadcast Latency"), "nccl", "broadcast", None, "skip"),
        (logs.osu("MPI Latency", "Latency (us)"), "mpi", "ping_pong", None, "skip"),
        (logs.osu("MPI Bandwidth", "Bandwidth (MB/s)", "{1:20.6f}"), "mpi", "bandwidth", None, "skip"),
        (
            logs.osu(
                columns="Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations",
                cells=" {0:.2f} 1.00 999.00 100",
            ),
            "mpi",
            "all_reduce",
            None,
            "skip",
        ),
        (
            logs.osu(
                "MPI Non-blocking Allreduce Latency",
                "Overall(us) Compute(us) Pure Comm.(us) Overlap(%)",
                " 1.00 2.00 {0:.2f} 3.00",
            ),
            "mpi",
            "iallreduce",
            None,
            "skip",
        ),
        (
            logs.osu(columns="Avg Latency(us)   Validation", cells=" {0:.2f} Pass"),
            "mpi",
            "all_reduce",
            None,
            "pass",
        ),
        (logs.osu().split("v7.4")[1], "mpi", None, None, "skip"),
        (logs.imb(), "mpi", "all_reduce", 4, "skip"),
        (logs.imb("Bcast", defects="  0.00"), "mpi", "broadcast", 4, "pass"),
        (logs.google_benchmark(), "benchmark", "sum/float32", None, "skip"),
        (
            "Running ./kernels\nLoad Average: 1.0\n" + logs.google_benchmark(),
            "benchmark",
            "sum/float32",
            None,
            "skip",
        ),
    ],
    ids=lambda value: "log" if "\n" in str(value) else None,
)
def test_each_layout_gives_its_readings_and_no_more(imported, log, method, collective, ranks, status):
    run = imported(log)
    assert run.status == 0
    assert [(size, round(time, 2)) for size, time in run.readings("bytes", "time_us")] == READINGS
    assert set(run.readings("method", "collective", "ranks")) == {(method, collective, ranks)}
    assert [check["status"] for check in run.of("check")] == [status]


@pytest.mark.parametrize(
    ("log", "status"),
    [
        (logs.nccl_1(), "skip"),
        (
            logs.nccl_1(verdict="delta", device="#   Rank  {0} uses device  {0} [0x0a] GPU\n") + FOOTER[1:],
            "pass",
        ),
        (
            SETTINGS
            + logs.nccl_1("root", "float 0", groups=1, device="#   Rank  {0} on h device  {0} [0x0a] GPU\n")
            + FOOTER[1:],
            "pass",
        ),
    ],
    ids=["first", "delta", "broadcast"],
)
def test_nccl_1_gives_milliseconds(imported, log, status):
    run = imported(log)
    assert run.readings("bytes", "time_us", "ranks") == [(size, round(time), 4) for size, time in READINGS]
    assert (run.status, run.of("check")[0]["status"]) == (0, status)


def test_a_row_keeps_its_labels_and_both_placements(imported):
    row = "  8589934592  1073741824  double  prod  -1  1.6e+07  0.54  0.81  0  1.7e+07  0.51  0.76  N/A\n"
    fields = ("in_place", "time_us", "busbw", "dtype", "op", "wrong", "pacing", "source")
    assert [
        tuple(timing[field] for field in fields) for timing in imported(logs.nccl(rows=row)).of("timing")
    ] == [
        (False, 16e6, 0.81, "float64", "prod", 0, "back_to_back", "job.log:13"),
        (True, 17e6, 0.76, "float64", "prod", None, "back_to_back", "job.log:13"),
    ]


def test_our_own_drop_in_is_never_taken_for_nccl(imported):
    opening = (
        "# Lockstep 0.1.0 method shm\n" + SETTINGS + "# Host memory, fresh and private; pacing barrier\n"
    )
    run = imported(
        opening + devices().replace("Synthetic GPU", "AMD EPYC") + heading() + nccl_rows() + FOOTER
    )
    assert set(run.readings("method", "buffers", "pacing")) == {("shm", "fresh", "barrier")}
    document = json.dumps({**json.loads(logs.nccl_json()), "lockstep_version": "0.1.0", "method": "tcp"})
    assert set(imported(document).readings("method")) == {("tcp",)}


def test_runs_on_unlike_memory_are_not_repeats(imported):
    def ping_pong(send, receive):
        line = f"# Send Buffer on {send} ({send[0]}) and Receive Buffer on {receive} ({receive[0]})\n"
        return logs.osu("MPI-CUDA Latency", "Latency (us)").replace("# Size", line + "# Size")

    titles = ("MPI", "MPI-CUDA", "MPI-CUDA MANAGED", "MPI-ROCM", "MPI")
    run = imported(
        "".join(logs.osu(f"{title} Allreduce Latency") for title in titles)
        + ping_pong("HOST", "HOST")
        + ping_pong("DEVICE", "HOST")
        + logs.oneccl(backend="sycl")
    )
    firsts = run.of("timing")[:: len(SIZES)]
    memory = [None, "device", "managed", "device", None, None, "device to host", "device"]
    assert [timing.get("memory") for timing in firsts] == memory
    assert {timing["collective"] for timing in firsts[:5]} == {"all_reduce"}


def test_hccl_demo_at_one_size_a_run(imported):
    run = imported("".join(map(logs.hccl_one_size, SIZES)))
    assert [(size, round(time, 2)) for size, time in run.readings("bytes", "time_us")] == READINGS
    assert set(run.readings("method", "collective", "op")) == {("hccl", "all_reduce", "sum")}


def test_hccl_demo_counts_one_share_of_an_all_gather(imported):
    log = logs.hccl_one_size(1 << 20, factor=3).replace("AllReduce", "AllGather")
    share = (1 << 20) / time_us(1 << 20) / 1e3
    assert imported(log).readings("algbw", "busbw") == [(None, pytest.approx(3 * share))]
    assert imported(log, "--ranks", 4).readings("algbw") == [(pytest.approx(4 * share),)]


def test_the_first_hccl_demo_gives_no_time(imported):
    run = imported(logs.hccl_one_size(1024).replace("NW ", "").rsplit("[", 1)[0])
    assert (run.status, run.of("timing")) == (0, [])
    assert "only the network's bandwidth" in run.out


def test_a_library_is_named_only_for_its_own_run_and_a_guess_is_said(imported):
    bare = heading() + nccl_rows()
    run = imported(bare + ASTERISKS + FOOTER + bare + FOOTER + "HIP version  : 6.2\n" + bare + FOOTER)
    assert [method["method"] for method in run.of("method")] == ["rccl", "nccl", "rccl"]
    assert run.out.count("the log does not name its library") == 1
    assert "does not name" not in imported(logs.nccl()).out


def test_another_tools_table_with_the_same_first_columns_is_refused(imported):
    assert imported("size count type redop seconds rate\n" + nccl_rows()).status == 2


def test_a_wrong_row_names_the_command_that_repeats_it(imported):
    run = imported(logs.nccl(rows=nccl_rows(verdict="96")))
    assert run.of("timing")[0]["repeat"] == "all_reduce_perf -b 1024 -e 1024 -d float -o sum"


def test_flags_supply_only_what_the_log_does_not_say(imported):
    assert set(imported(logs.osu()).readings("ranks", "busbw")) == {(None, None)}
    run = imported(
        logs.osu() + logs.nccl_2019("redop", "float sum"), "--ranks", 8, "--collective", "allgather"
    )
    assert set(run.readings("collective", "ranks")) == {("all_reduce", 8), ("all_gather", 4)}
    assert run.readings("busbw")[0] == (pytest.approx(1.75 * 1024 / time_us(1024) / 1e3),)
    assert "--ranks 8 is not used: the log says 4" in run.out


def test_alltoallv_perf_keeps_its_bus_bandwidth(imported):
    run = imported(logs.nccl("alltoallv_perf", nccl_rows("float none -1", verdict="96")))
    assert run.readings("collective", "bytes", "busbw")[-1] == ("all_to_all_v", 1 << 20, 12.59)
    assert run.of("timing")[0]["repeat"].startswith("alltoallv_perf ")


@pytest.mark.parametrize(
    ("log", "collective"),
    [
        (logs.osu("MPI All-to-Allv Personalized Exchange Latency"), "all_to_all_v"),
        (logs.imb("Alltoallv"), "all_to_all_v"),
        (logs.oneccl().replace("allreduce", "allgatherv"), "all_gather_v"),
    ],
    ids=["osu", "imb", "oneccl"],
)
def test_the_size_of_uneven_blocks_is_one_ranks_share(imported, log, collective):
    busbw = pytest.approx(3 * 1024 / time_us(1024) / 1e3)
    assert imported(log, "--ranks", 4).readings("collective", "busbw")[0] == (collective, busbw)


def test_several_runs_of_several_tools_in_one_file(imported):
    run = imported(
        logs.nccl()
        + logs.osu("MPI Reduce Latency")
        + logs.nccl("sendrecv_perf")
        + logs.imb("Gather")
        + logs.hccl()
        + logs.oneccl()
        + logs.nccl("broadcast_perf")
        + logs.nccl_json()
    )
    names = ["all_reduce", "reduce", "send_receive", "gather", *["all_reduce"] * 2, "broadcast", "all_reduce"]
    assert run.readings("collective", "bytes") == [(name, size) for name in names for size in SIZES]
    assert run.status == 0


def test_repetitions_of_a_benchmark_become_its_spread(imported):
    assert imported(logs.google_benchmark()).of("timing")[0]["launches_us"] == pytest.approx(
        [10.05, 20.1, 40.2]
    )


def test_shards_come_from_ctest_with_their_timeouts(cli, tmp_path):
    cases = {
        "check.shm": 'status="run">',
        "check.tcp": 'status="fail"><failure message=""/>',
        "check.nccl": 'status="notrun"><skipped message="SKIP_RETURN_CODE=77"/>',
        "unit": 'status="notrun"><skipped message="Unable to find executable"/>',
    }
    xml = "".join(f'<testcase name="{name}" time="2.5" {rest}</testcase>\n' for name, rest in cases.items())
    (tmp_path / "junit.xml").write_text(
        f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuite>\n{xml}</testsuite>'
    )
    properties = [{"name": "TIMEOUT", "value": 2.5}, {"name": "LABELS", "value": ["check", "shm"]}]
    (tmp_path / "list.json").write_text(
        json.dumps(
            {
                "kind": "ctestInfo",
                "tests": [{"name": name, "properties": properties} for name in list(cases)[:2]],
            }
        )
    )
    assert cli("import", "junit.xml", "list.json", "--out", "tests").status == 1
    shards = [json.loads(line) for line in (tmp_path / "tests/results.jsonl").read_text().splitlines()][1:-1]
    assert [shard["status"] for shard in shards] == ["pass", "timeout", "skip", "fail"]
    assert (shards[0]["seconds"], shards[0]["timeout_seconds"], shards[0]["method"]) == (2.5, 2.5, "shm")
