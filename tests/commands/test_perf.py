"""all_reduce_perf and its siblings."""

import json
import os
import re
import shutil

import pytest
from built import need_method

PROGRAMS = [
    "all_gather",
    "all_reduce",
    "alltoall",
    "alltoallv",
    "broadcast",
    "gather",
    "reduce",
    "reduce_scatter",
    "scatter",
    "sendrecv",
]
SMALL = ("-b", "1K", "-e", "4K", "-f", 2, "-n", 3, "-w", 1)


@pytest.fixture
def perf(lockstep):
    def run(*arguments, name="all_reduce", env=None, **settings):
        variables = {"LOCKSTEP_METHOD": "" if "--plugin" in arguments else "shm", **(env or {})}
        return lockstep(
            *arguments, program=lockstep.path.with_name(f"{name}_perf"), env=variables, **settings
        )

    return run


def rows_of(output):
    return [line.split() for line in output.splitlines() if line and not line.startswith("#")]


def assert_passed(output, method, ranks):
    assert f" method {method}\n" in output
    assert output.count("#  Rank ") == ranks
    assert [row[0] for row in rows_of(output)] == ["1024", "2048", "4096"]
    assert all(len(row) == 13 and row[8] == row[12] == "0" for row in rows_of(output))
    assert "# Out of bounds values : 0 OK\n" in output


def test_the_table_is_that_of_nccl_tests(perf):
    output = perf(*SMALL, "-g", 1, "-d", "half", "-o", "prod").stdout
    assert_passed(output, "shm", 1)
    assert (
        "# nThread 1 nGpus 1 minBytes 1024 maxBytes 4096 step: 2(factor) warmup iters: 1 iters: 3 " in output
    )
    heading = "#       size         count      type   redop    root" + "     time   algbw   busbw  #wrong" * 2
    assert heading + "\n" in output
    assert "        1024           512      half    prod      -1  " in output
    assert "# Collective test concluded: all_reduce_perf\n" in output


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_sibling_starts_its_own_ranks(perf, name):
    output = perf(*SMALL, "--ngpus", 2, "--method", "tcp", name=name).stdout
    assert_passed(output, "tcp", 2)
    bandwidths = [float(row[column]) for row in rows_of(output) for column in (7, 11)]
    mean = float(output.split("Avg bus bandwidth    :")[1].split()[0])
    assert mean == pytest.approx(sum(bandwidths) / 6, abs=0.01)


@pytest.mark.parametrize("flags", ["-g 8", "-g 1", "--buffers-on host"])
def test_without_gpus_it_times_nothing_unless_a_method_is_named(perf, flags):
    done = perf(*SMALL, *flags.split(), env={"LOCKSTEP_METHOD": "", "CUDA_VISIBLE_DEVICES": ""}, status=77)
    assert "nccl is unavailable" in done.stderr and "--method" in done.stderr and not done.stdout


def test_lockstep_run_names_no_method_by_itself(lockstep):
    program = lockstep.path.with_name("all_reduce_perf")
    done = lockstep("run", "--ranks", 2, "--", program, *SMALL, env={"CUDA_VISIBLE_DEVICES": ""}, status=1)
    assert "nccl is unavailable" in done.stderr and not done.stdout


def test_under_lockstep_run(lockstep):
    program = lockstep.path.with_name("all_reduce_perf")
    output = lockstep("run", "--ranks", 3, "--method", "tcp", "--", program, *SMALL).stdout
    assert_passed(output.replace("[0] ", ""), "tcp", 3)


@pytest.mark.parametrize(
    ("launcher", "engine", "method"),
    [
        ("mpirun.openmpi", "mpi", "mpi"),
        ("mpirun.openmpi", "mpi", "tcp"),
        ("mpirun.mpich", "mpich", "shm"),
        ("mpirun.mpich", "mpich", "mpich"),
    ],
)
def test_under_mpirun(lockstep, launcher, engine, method):
    need_method(engine)
    if not shutil.which(launcher):
        pytest.skip(f"{launcher} is not installed")
    allowances = (
        "OMPI_ALLOW_RUN_AS_ROOT",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
        "OMPI_MCA_rmaps_base_oversubscribe",
    )
    command = (
        "-n",
        2,
        lockstep.path.with_name("all_reduce_perf"),
        *SMALL,
        "--method",
        method,
    )
    output = lockstep(*command, program=launcher, env=dict.fromkeys(allowances, "1")).stdout
    assert_passed(output, method, 2)


def test_all_means_the_types_and_ops_of_nccl_tests(perf):
    rows = rows_of(perf("-b", 64, "-e", 64, "-d", "all", "-o", "all", "-n", 1, "-c", 0).stdout)
    # Six of the types are floats, which alone have mulsum.
    assert len(rows) == 12 * 5 + 6
    assert {row[3] for row in rows} == {"sum", "prod", "max", "min", "avg", "mulsum"}
    assert {row[8] for row in rows} == {"N/A"}


def test_mulsum_is_verified_in_every_float(perf):
    output = perf(
        "-b", "1K", "-e", "1K", "-n", 2, "-g", 3, "-d", "all", "-o", "mulsum", name="reduce_scatter"
    )
    assert [(row[3], row[8], row[12]) for row in rows_of(output.stdout)] == [("mulsum", "0", "0")] * 6
    assert "# Not timed: mulsum takes only floats\n" in output.stdout


def test_blocks_are_rounded_down_to_16_bytes(perf):
    rows = rows_of(perf("-b", 24, "-e", 216, "-f", 3, "-i", 1, "-n", 1, "-g", 2, name="all_gather").stdout)
    assert [row[:2] for row in rows] == [["0", "0"], ["64", "8"], ["192", "24"]]


def test_a_series_has_its_cycles_before_the_next_and_sendrecv_shows_its_op(perf):
    rows = rows_of(perf("-b", 8, "-e", 8, "-n", 1, "-N", 2, "-o", "sum,max", name="sendrecv").stdout)
    assert [row[3] for row in rows] == ["sum", "sum", "max", "max"]


def test_a_hypercube_gathers_among_a_power_of_two_and_its_log_imports(lockstep, perf):
    output = perf(*SMALL, "-g", 4, name="hypercube").stdout
    # The column of the op is empty.
    assert "        1024            64     float              -1  " in output
    assert [(row[5] == row[6], row[7], row[11]) for row in rows_of(output)] == [(True, "0", "0")] * 3
    (lockstep.folder / "perf.log").write_text(output)
    assert "hypercube, 4 ranks, 6 timings: passed" in lockstep("import", "perf.log", "--out", "out").stdout
    assert "a power of two of ranks, not 3" in perf(*SMALL, "-g", 3, name="hypercube", status=77).stderr


def test_every_program_also_has_the_name_of_a_build_with_mpi(lockstep):
    for name in (*PROGRAMS, "hypercube"):
        assert lockstep.path.with_name(f"{name}_perf_mpi").resolve() == lockstep.path
    program = lockstep.path.with_name("all_reduce_perf_mpi")
    assert_passed(lockstep(*SMALL, "--method", "shm", "-V", 32, program=program).stdout, "shm", 1)


@pytest.mark.parametrize(
    ("blocking", "said"),
    [(0, "pacing back_to_back"), (1, "includes barrier"), (2, "no barrier"), (3, "excludes barrier")],
)
def test_each_iteration_is_timed_in_every_blocking_mode(lockstep, perf, blocking, said):
    # More than one batch.
    flags = ("-b", 64, "-e", 64, "-n", 105, "-m", 2, "-c", 2, "-I", 1, "-K", 100, "-J", "out.json")
    output = perf(*flags, "-z", blocking, "-g", 2).stdout
    assert said in output and "#wrong    i_min    i_max    i_p99    i_cv%     time" in output
    (row,) = rows_of(output)
    (result,) = json.loads((lockstep.folder / "out.json").read_text())["results"]
    spread = result["out_of_place_per_iter"]
    assert len(row) == 21 and len(spread["times_us"]) == 105
    kept = spread["times_us"][100:]
    assert (spread["min_us"], spread["max_us"], spread["p99_us"]) == (min(kept), max(kept), max(kept))
    assert [float(cell) for cell in row[9:11]] == pytest.approx([min(kept), max(kept)], rel=0.05, abs=0.01)


def test_rows_can_show_the_cpus_time_and_the_time_of_day(perf):
    output = perf(*SMALL, "-C", 1, "-S", 1).stdout
    assert "  cputime   algbw" in output and "#wrong            timestamp\n" in output
    assert len(re.findall(r" 0  \d{4}-\d\d-\d\d \d\d:\d\d:\d\d\n", output)) == 3


def test_a_skip_of_every_iteration_is_left_out_with_a_warning(perf):
    done = perf(*SMALL, "-I", 1, "-K", 3)
    assert "-K is left out" in done.stderr and "skips the first 0" in done.stdout


def test_a_wrong_timed_call_fails_and_voids_its_bandwidth(perf, unreliable):
    output = perf(*SMALL, *unreliable[:2], env={"UNRELIABLE": "flip 3"}, status=1).stdout
    first, second, _ = rows_of(output)
    assert (first[6], first[8], first[12], second[8]) == ("0.00", "1", "0", "0")
    assert "# Out of bounds values : 1 FAILED" in output


def test_a_least_bandwidth_can_fail_the_run(perf):
    assert "FAILED" in perf(*SMALL, env={"NCCL_TESTS_MIN_BW": "1e9"}, status=1).stdout


def test_json_overwrites_nothing_and_holds_no_environment(lockstep, perf):
    (lockstep.folder / "out.json").write_text("mine")
    perf(*SMALL, "-J", "out.json", env={"SOME_SECRET": "hunter2"})
    assert (lockstep.folder / "out.json").read_text() == "mine"
    text = (lockstep.folder / "out.json.0").read_text()
    assert "hunter2" not in text and os.environ["PATH"] not in text
    assert [(row["size"], row["in_place"]["nwrong"]) for row in json.loads(text)["results"]] == [
        (1024, 0),
        (2048, 0),
        (4096, 0),
    ]


@pytest.mark.parametrize("ranks", [1, 2])
def test_output_that_cannot_be_written_fails_the_run(lockstep, perf, ranks):
    (lockstep.folder / "full.json").symlink_to("/dev/full")
    done = perf(*SMALL, "-g", ranks, "-J", "full.json", status=1)
    assert "cannot write full.json: No space left" in done.stderr and " OK" not in done.stdout
    with (lockstep.folder / "full.json").open("w") as full:
        assert "cannot write the table" in perf(*SMALL, "-g", ranks, stdout=full, status=1).stderr
    assert [file.name for file in lockstep.folder.iterdir()] == ["full.json"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-G 2", "--cudagraph"),
        ("-y 1", "--stream_null"),
        ("-Q 1", "unknown flag '-Q'"),
        ("-o median", "unknown op"),
        ("-z 4", "--blocking"),
        ("-V 0", "--device_cta_count"),
        ("-D 1", "Only 0"),
        ("-b 64M -e 8", "above the last"),
        ("-b 8 -e 64 -i 0", "never advances"),
        ("-b 4096T", "does not fit in memory"),
        ("-J no/such/folder.json", "cannot write"),
        ("-J .", "Is a directory"),
    ],
)
def test_what_cannot_be_honoured_is_refused(perf, arguments, message):
    result = perf(*arguments.split(), status=2)
    assert message in result.stderr and not result.stdout


@pytest.mark.parametrize("name", ["SPLIT", "SPLIT_MASK", "DEVICE"])
def test_a_variable_that_means_nothing_is_refused(perf, name):
    assert f"NCCL_TESTS_{name} is 'x', but must be" in perf(env={f"NCCL_TESTS_{name}": "x"}, status=2).stderr


@pytest.mark.parametrize(
    ("flags", "heading"), [(SMALL, "ONE RANK ONLY"), (("-g", 2, "-b", 0, "-e", 0), "EMPTY CALLS ONLY")]
)
def test_a_run_in_which_no_data_crossed_says_so(perf, flags, heading):
    assert f"# {heading}: shm; no data crossed between ranks\n" in perf(*flags).stdout


def test_a_run_that_verified_nothing_says_so(perf):
    assert "# NOT VERIFIED" in perf(*SMALL, "-c", 0).stdout
    assert "NOT VERIFIED" not in perf(*SMALL).stdout
