"""The vendor plug-ins, under the programs in tests/plugins/."""

import pytest
from built import need_method

MPIS = ["mpi", "mpich"]
GLOO_CLASSES = ["gloo:ring", "gloo:ring_chunked", "gloo:halving_doubling", "gloo:bcube"]
COLLECTIVES = {
    *("all_reduce", "reduce", "reduce_scatter", "broadcast", "all_gather", "gather", "scatter", "all_to_all"),
    *("all_gather_v", "all_to_all_v", "send_receive", "barrier"),
}


def play(lockstep, method, ranks, scenario, *, program="vendor_scenarios", flags=(), before=(), status=0):
    need_method(method)
    command = [*before, lockstep.build / "bin" / program, scenario]
    result = lockstep(
        "run", "--method", method, "--ranks", ranks, *flags, "--", *command, status=status, timeout=100
    )
    output = result.stdout + result.stderr
    assert status != 0 or output.count("played") == ranks, output
    return output


def profiler(lockstep, method, name="profile"):
    need_method(method)
    (tool,) = lockstep.build.glob(f"lib*/**/lib{name}_{method}.so")
    return {"LD_PRELOAD": str(tool), "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0"}


def profiled(lockstep, method, scenario, **settings):
    before = ["env", *(f"{name}={value}" for name, value in profiler(lockstep, method).items())]
    return play(lockstep, method, 2, scenario, before=before, **settings)


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("method", [*MPIS, "gloo", *GLOO_CLASSES])
def test_each_method_has_the_collectives_that_its_vendor_has(lockstep, method, ranks):
    output = play(lockstep, method, ranks, "collectives")
    lacking = set() if method in MPIS else {"reduce_scatter"} | ({"send_receive"} if ranks == 1 else set())
    assert {name for name in COLLECTIVES if output.count(f"has {name}\n") == 2} == COLLECTIVES - lacking


@pytest.mark.parametrize("method", [*MPIS, "gloo"])
def test_all_to_all_v_works_in_place_beside_a_rank_with_only_empty_blocks(lockstep, method):
    play(lockstep, method, 3, "empty_rank")


@pytest.mark.parametrize("method", MPIS)
def test_each_rank_chooses_for_itself_whether_to_work_in_place(lockstep, method):
    strict = ["env", *(f"{name}={value}" for name, value in profiler(lockstep, method, "strict").items())]
    play(lockstep, method, 3, "some_in_place", before=strict)


@pytest.mark.parametrize("method", [*MPIS, "gloo", "gloo:ring"])
def test_split(lockstep, method):
    play(lockstep, method, 3, "split")


@pytest.mark.parametrize(
    ("method", "takes"), [("mpi", False), ("mpich", True), ("gloo", True), ("gloo:ring", False)]
)
def test_counts_past_an_int_are_taken_or_declared(lockstep, method, takes):
    assert ("objection: []" if takes else "at most 2147483647") in play(lockstep, method, 1, "large")


def test_a_worker_that_hangs_in_mpi_finalize_is_ended_and_named(lockstep):
    env = {**profiler(lockstep, "mpich"), "HANG_IN_FINALIZE": "1"}
    flags = ("--method", "mpich", "-b", 8, "-e", 8, "-n", 3, "-N", 1, "--timeout", 9)
    done = lockstep("bench", "all_reduce", *flags, env=env, status=1)
    assert "stuck for 10 s at the exit" in done.stdout + done.stderr


@pytest.mark.parametrize("method", MPIS)
def test_a_profiling_tool_sees_each_call_in_the_form_that_was_made(lockstep, method):
    output = profiled(lockstep, method, "both_ways")
    for call in ("MPI_Init_thread multiple", "MPI_Allreduce 11", "MPI_Iallreduce 22", "MPI_Finalize"):
        assert output.count(f"saw {call}") == 2, output
    assert "saw MPI_Init_thread single" in profiled(lockstep, method, "one_thread")


@pytest.mark.parametrize("method", MPIS)
def test_a_rank_that_fails_does_not_wait_in_finalize(lockstep, method):
    output = profiled(lockstep, method, "fail", status=1)
    assert "rank 0 to give up" in output
    assert "saw MPI_Init_thread" in output and "saw MPI_Finalize" not in output


@pytest.mark.parametrize("method", MPIS)
def test_an_asynchronous_call_has_a_deadline(lockstep, method):
    # Without a rank it joins no store, so the short timeout bounds only the call.
    impatient = ["env", "-u", "LOCKSTEP_PLUGIN_RANK", "LOCKSTEP_TIMEOUT=0.2"]
    output = play(lockstep, method, 2, "timeout", before=impatient, status=1)
    assert "rank 0 to give up" in output


@pytest.mark.parametrize("method", MPIS)
def test_a_short_message_is_a_mismatch(lockstep, method):
    assert "rank 0 sent fewer than the 4 elements" in play(lockstep, method, 2, "short", status=1)


@pytest.mark.parametrize("method", MPIS)
def test_a_program_that_owns_mpi_keeps_it(lockstep, method):
    play(lockstep, method, 3, "borrow", program=f"own_{method}")
    play(lockstep, method, 2, "apart", program=f"own_{method}")


def test_ranks_that_another_mpi_started_are_refused(lockstep):
    need_method("mpich")
    output = play(lockstep, "mpi", 2, "collectives", before=["env", "LOCKSTEP_METHOD=mpich"], status=1)
    assert "the launcher started 2 ranks, but the library of mpich sees a world of 1" in output


def test_a_program_linked_to_one_mpi_cannot_use_the_other(lockstep):
    for method in MPIS:
        need_method(method)
    program = lockstep.build / "bin" / "own_mpi"
    result = lockstep("borrow", program=program, env={"LOCKSTEP_METHOD": "mpich"}, status=1)
    assert "does not have the ABI that mpich needs" in result.stdout


def test_gloo_peers_learn_of_an_abort(lockstep):
    play(lockstep, "gloo", 3, "abort")
