"""The NCCL plug-in against its test double, and on a real GPU wherever there is one."""

import collections
import os
import subprocess

import pytest
from built import has_gpu, need_method
from launchers import under

SOCKETS = {"NCCL_P2P_DISABLE": "1", "NCCL_SHM_DISABLE": "1"}
SHARING = {"LOCKSTEP_NCCL_SHARE_GPU": "1"}
SCENARIOS = ["collectives", "streams", "default_stream", "groups", "graphs", "splits", "registered_buffers"]


class Double:
    """Runs commands on the method nccl-double. Keywords such as `version` set LOCKSTEP_DOUBLE_VERSION."""

    def __init__(self, lockstep):
        self.lockstep = lockstep
        self.plugin = lockstep.build / "suites" / "double" / "nccl-double.so"
        self.runs = 0

    def start(self, command, *arguments, env=None, **script):
        self.runs += 1
        settings = {"trace": self.lockstep.folder / f"trace{self.runs}", **script}
        variables = {f"LOCKSTEP_DOUBLE_{name.upper()}": str(value) for name, value in settings.items()}
        process = self.lockstep.start(
            command, "--plugin", self.plugin, *arguments, env={**variables, **(env or {})}
        )
        process.trace = settings["trace"]
        return process

    def finish(self, process, status=0):
        """Its output, and how often the double saw each event."""
        output = "".join(process.communicate(timeout=200))
        assert process.returncode == status, output
        assert "violation" not in output
        events = process.trace.read_text().splitlines() if process.trace.exists() else []
        return output, collections.Counter(event.rsplit(" ", 1)[0] for event in events)

    def __call__(self, *arguments, status=0, **settings):
        return self.finish(self.start(*arguments, **settings), status)

    def start_scenario(self, scenario, ranks=2, flags=(), **settings):
        program = self.lockstep.build / "bin" / "nccl_double_scenarios"
        return self.start("run", "--ranks", ranks, *flags, "--", program, scenario, **settings)

    def scenario(self, *arguments, status=0, **settings):
        return self.finish(self.start_scenario(*arguments, **settings), status)


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("NCCL_", "LOCKSTEP_NCCL_")):
            monkeypatch.delenv(name)


@pytest.fixture
def double(lockstep, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    found = Double(lockstep)
    if not found.plugin.exists():
        pytest.skip("the double needs the headers of CUDA and NCCL")
    return found


@pytest.mark.parametrize("launcher", ["openmpi", "hydra"])
def test_ranks_form_one_world_under_another_launcher(lockstep, double, launcher):
    env = {"LOCKSTEP_PLUGIN": str(double.plugin), "LOCKSTEP_METHOD": "nccl-double"}
    done = under(lockstep, launcher, 2, lockstep.build / "test-bin" / "foreign_rank", env=env)
    assert done.stdout.count("of 2 on nccl-double: sum 2") == 2
    assert "violation" not in done.stderr


def test_without_a_gpu_the_method_is_unavailable_and_says_why(lockstep):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    listed = lockstep("methods", "--method", "nccl", env=hidden, status=77).stdout
    assert any(reason in listed for reason in ("no NVIDIA driver", "finds no GPU", "was not built"))
    lockstep("check", "--method", "nccl", "--out", "out", env=hidden, status=77)
    assert lockstep.records("out", "check") == []
    assert "NOTHING CHECKED" in lockstep("report", "out", status=1).stderr


def test_the_double_cannot_pose_as_nccl(lockstep, double):
    library = double.plugin.with_name("liblockstep_double.so")
    listed = lockstep("methods", "--method", "nccl", "--library", library, status=77).stdout
    assert "is not NCCL" in listed
    assert "nccl-double" in double("methods")[0]


@pytest.mark.parametrize("how", ["prefix", "environment"])
def test_a_library_is_found_in_a_wheel_and_an_old_one_refused(lockstep, double, how):
    folder = lockstep.folder / "venv/lib/python3.12/site-packages/nvidia/nccl/lib"
    folder.mkdir(parents=True)
    source = "int ncclGetVersion(int* version) { *version = 2708; return 0; }"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libnccl.so.2"],
        input=source,
        text=True,
        check=True,
    )
    choice = (
        {"flags": ["--library", "venv"], "env": {}}
        if how == "prefix"
        else {"flags": [], "env": {"LD_LIBRARY_PATH": str(folder)}}
    )
    listed = lockstep("methods", "--method", "nccl", *choice["flags"], env=choice["env"], status=77).stdout
    assert "NCCL 2.7.8 is too old" in listed


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(double, scenario):
    output, events = double.scenario(scenario, 3)
    assert output.count("played") == 3
    # Those two end with a call that is refused, which aborts.
    ending = "abort" if scenario in ("streams", "groups") else "destroy"
    assert events[ending] >= events["init"] == 3
    assert scenario != "registered_buffers" or (events["register"], events["deregister"]) == (6, 3)


def test_scenarios_on_a_real_gpu(lockstep):
    need_method("nccl")
    if not has_gpu():
        pytest.skip("there is no GPU")
    scenarios = [*SCENARIOS, "launch_order", "borrowing", "abort"]
    flags = [
        "run",
        "--method",
        "nccl",
        "--ranks",
        2,
        "--",
        lockstep.build / "bin" / "nccl_scenarios",
        *scenarios,
    ]
    result = lockstep(*flags, status=None)
    if result.returncode != 0 and "needs a GPU of its own" in result.stderr:
        result = lockstep(*flags, env=SHARING)
    assert result.stdout.count("played") == 2 * len(scenarios), result.stderr


@pytest.mark.parametrize(("ranks", "settings"), [(1, {}), (2, {"env": {"NCCL_COMM_BLOCKING": "1"}})])
def test_collectives_alone_and_on_a_blocking_communicator(double, ranks, settings):
    double.scenario("collectives", ranks, **settings)


def test_a_program_on_one_rank_gets_every_element(double):
    double.scenario("alone", 1)


def test_several_communicators_on_one_thread_suit_an_older_nccl(double):
    double.scenario("splits", 3, version=22105)


def test_ranks_share_a_gpu_in_nccls_own_way_where_it_has_one(double):
    assert double.scenario("placement", gpus=1, env=SHARING, version=23004)[1]["shared GPU"] == 2
    assert double.scenario("placement", gpus=1, env=SHARING, version=22907)[1]["shared GPU"] == 0


def test_features_follow_the_version(double):
    native = ("ncclAlltoAll", "ncclGather", "ncclScatter")
    assert all(double.scenario("collectives")[1][name] for name in native)
    assert not any(double.scenario("collectives", 3, version=21803)[1][name] for name in native)
    assert double.scenario("registered_buffers", version=21803)[1]["register"] == 0
    assert double.scenario("registered_buffers", faults="refuse_register")[1]["deregister"] == 0
    assert (
        "NCCL 2.17.1 is too old" in double("methods", "--method", "nccl-double", version=21701, status=77)[0]
    )
    assert "from 2.24 on" in double.scenario("refusals", version=22304)[0]
    assert "from sm_90 on" in double.scenario("refusals", capability=80)[0]
    newest = double.scenario("refusals")[0]
    assert "8-bit" not in newest
    assert "holds exactly" in newest


def test_a_borrowed_communicator_is_neither_ended_nor_left_with_registrations(double):
    _, events = double.scenario("borrowing")
    assert (events["abort"], events["destroy"], events["register"], events["deregister"]) == (0, 6, 2, 2)


def test_kernels_of_several_communicators_never_overlap(double):
    _, events = double.scenario("launch_order", 3)
    assert events["ncclAllReduce"] > 90
    assert events["overlap"] == 0


def test_ranks_get_the_visible_gpus_by_local_rank(double):
    output, _ = double.scenario("placement", env={"CUDA_VISIBLE_DEVICES": "5,2,3"})
    assert "rank 0 has device 0 at 0000:15:00.0" in output
    assert "rank 1 has device 1 at 0000:12:00.0" in output
    double.scenario("chosen_device")


def test_more_ranks_than_gpus_are_refused_unless_they_may_share(double):
    flags = ["train", "--model", "mlp", "--data", "synthetic", "--steps", 1, "--ranks", 3]
    output, events = double(*flags, gpus=2, status=77)
    assert "needs a GPU of its own" in output
    assert not events
    assert "rank 2 has device 0" in double.scenario("placement", 3, gpus=1, env=SHARING)[0]
    assert (
        "must be 0 or 1"
        in double("methods", "--method", "nccl-double", env={"LOCKSTEP_NCCL_SHARE_GPU": "yes"}, status=77)[0]
    )


def test_every_wait_has_a_deadline(double):
    cases = [
        ("absent_rank", "", 22809, "rank 1 did not come"),
        (
            "blocking_calls",
            "stall_init:1",
            22809,
            "rank 0: timeout: cannot start nccl-double: NCCL's start-up",
        ),
        (
            "blocking_calls",
            "stall_init:1",
            21803,
            "rank 0: timeout: cannot start nccl-double: NCCL's start-up",
        ),
        (
            "blocking_calls",
            "stall_launch:1:2",
            22809,
            "rank 1: timeout: all_reduce on nccl-double: NCCL's launch",
        ),
        ("blocking_calls", "stall_kernel:1:2", 22809, "rank 0: timeout: all_reduce on nccl-double: the call"),
        (
            "asynchronous_calls",
            "stall_kernel:1:2",
            22809,
            "rank 0: timeout: all_reduce on nccl-double did not",
        ),
        (
            "stream_calls",
            "stall_kernel:1:2,stall_abort",
            22809,
            "rank 0: timeout: synchronize on nccl-double",
        ),
        ("blocking_calls", "stall_finalize", 22809, "rank 0: no error"),
    ]
    # They only wait, so they do it together.
    jobs = [
        double.start_scenario(case[0], flags=["--timeout", 4], faults=case[1], version=case[2])
        for case in cases
    ]
    for job, case in zip(jobs, cases, strict=True):
        output, events = double.finish(job)
        assert case[3] in output, case
        assert events["abort"] == events["init"], case


@pytest.mark.parametrize(
    ("scenario", "faults", "message"),
    [
        ("blocking_calls", "fail_init", "aborted: cannot start nccl-double: "),
        (
            "blocking_calls",
            "refuse_call",
            "invalid_argument: all_reduce on nccl-double: ncclAllReduce failed",
        ),
        ("blocking_calls", "async_error", "aborted: all_reduce on nccl-double: "),
        ("asynchronous_calls", "async_error", "aborted: all_reduce on nccl-double: "),
        ("stream_calls", "async_error", "aborted: "),
    ],
)
def test_nccls_errors_become_ours(double, scenario, faults, message):
    output, events = double.scenario(scenario, faults=faults)
    assert output.count(message) == output.count("NCCL's last warning was: a scripted fault") == 2
    assert events["abort"] == 2


def test_a_death_that_the_network_reports_is_a_lost_peer(double):
    assert "Connection closed by remote peer" in double.scenario("death", env=SOCKETS)[0]


def test_abort_from_another_thread_ends_the_wait_and_the_kernel(double):
    output, events = double.scenario("abort")
    assert "rank 0: aborted: abort() was called" in output
    assert events["abort"] == 1


@pytest.mark.parametrize(
    ("settings", "shrinks", "inits"),
    [
        ({}, 2, 3),
        ({"faults": "fail_shrink:0"}, None, 5),
        ({"version": 22606}, 0, 5),
        ({"version": 22705}, None, None),
        ({"env": SOCKETS}, None, None),
    ],
    ids=["revoke_and_shrink", "shrink_fails", "too_old_to_shrink", "no_revoke", "network_error"],
)
def test_a_reset_shrinks_or_else_starts_afresh(double, settings, shrinks, inits):
    """Where the count is None, either way is right: it depends on who notices the death first."""
    output, events = double.scenario("elastic", 3, flags=["--min-ranks", 2], **settings)
    assert "6 steps, on device 0 of 2 ranks" in output
    assert "6 steps, on device 2 of 2 ranks" in output
    assert shrinks in (None, events["shrink"])
    assert inits in (None, events["init"])


def test_a_communicator_that_is_still_launching_is_aborted_and_not_revoked(double):
    output, events = double.scenario(
        "elastic", 3, flags=["--min-ranks", 2, "--timeout", 3], faults="stall_launch:0:2"
    )
    assert output.count("6 steps") == 3
    assert events["init"] >= 6


def test_a_call_that_is_aborted_does_not_leave_nccl_using_the_callers_stream(double):
    assert "played" in double.scenario("abort_in_launch", 1, faults="slow_launch")[0]


@pytest.mark.parametrize(
    ("env", "transport"), [({}, "P2P"), ({"NCCL_P2P_DISABLE": "1"}, "SHM"), (SOCKETS, "NET/Socket")]
)
def test_results_show_what_nccl_used(lockstep, double, env, transport):
    (lockstep.folder / "site.toml").write_text('[transport]\nnccl-double = "P2P"\n')
    flags = [
        "--ranks",
        2,
        "--buffers-on",
        "host",
        "-e",
        8,
        "-N",
        1,
        "--time",
        0.01,
        "--expect",
        "site.toml",
        "--out",
        "out",
    ]
    output, _ = double("bench", "all_reduce", *flags, env=env, status=0 if transport == "P2P" else 1)
    assert "NCCL INFO" not in output
    [method] = lockstep.records("out", "method")
    assert (method["method"], method["library"], method["version"]) == (
        "nccl-double",
        "NCCL's test double",
        "2.28.9",
    )
    [group] = lockstep.records("out", "group")
    assert group["transports"] == [transport]
    assert [device.split(" on ")[0] for device in group["devices"]] == [
        f"Simulated GPU at 0000:{bus}:00.0" for bus in (10, 11)
    ]
    assert group["facts"]["driver"]


ONE_SIZE = (
    "bench",
    "all_reduce",
    "--ranks",
    2,
    "--buffers-on",
    "host",
    "-e",
    8,
    "-N",
    1,
    "-n",
    1,
    "--out",
    "out",
)


@pytest.mark.parametrize("file", [None, "", "log.%p", "/dev/stdout", "/dev/stderr"])
def test_the_log_that_the_user_asked_for_is_kept(lockstep, double, file):
    env = {"NCCL_DEBUG": "INFO", **({} if file is None else {"NCCL_DEBUG_FILE": file})}
    output, _ = double(*ONE_SIZE, env=env)
    logs = "".join(path.read_text() for path in lockstep.folder.glob("log.*")) if file == "log.%p" else output
    assert logs.count("via P2P") == 2
    assert lockstep.records("out", "group")[0]["transports"] == ["P2P"]


def test_a_log_that_an_earlier_job_left_names_no_transport(lockstep, double):
    """Without NCCL_DEBUG, NCCL does not open the file."""
    (lockstep.folder / "log").write_text(
        "a:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0\n"
    )
    double(*ONE_SIZE, env={"NCCL_DEBUG_FILE": "log", **SOCKETS})
    assert not lockstep.records("out", "group")[0].get("transports")


@pytest.mark.parametrize(
    "asked", [{"NCCL_DEBUG": "warn"}, {"NCCL_DEBUG": "ATTN"}, {"NCCL_DEBUG_LEVELS": "WARN"}]
)
def test_the_warnings_that_the_user_asked_for_are_printed_and_no_more(double, asked):
    output, _ = double(*ONE_SIZE, env=asked, faults="refuse_call", status=1)
    assert "NCCL WARN a scripted fault" in output
    assert "NCCL INFO" not in output
