import json
import re

import pytest
import sample_logs as logs
from samples import END, ENVIRONMENT, check, passing, qualified, sweep, timing


@pytest.fixture
def site(tmp_path):
    def write(text):
        (tmp_path / "site.toml").write_text(text)
        return "site.toml"

    return write


@pytest.mark.parametrize(
    ("text", "missed"),
    [
        ('methods = ["shm", "mpi"]', ""),
        ('methods = ["shm", "nccl"]', "nccl: required method"),
        ('[[timing]]\nmethod = "shm"\ncollective = "AllReduce"\nmin_size = "1 MiB"\nmin_busbw = 3.9', ""),
        ('[[timing]]\nmethod = "shm"\nmin_size = "1M"\nmin_busbw = 4.1', "The worst is 3.997 GB/s (shm"),
        ('[[timing]]\nmethod = "shm"\nsize = 8\nmax_time_us = 1', ""),
        ("[[timing]]\nmax_size = 32\nmax_time_us = 1", "The worst is 3.264 µs (tcp"),
        ("[[timing]]\nsize = 9\nmax_time_us = 1000", "No timing matches"),
        ("[[timing]]\nranks = 16\nmax_time_us = 1e9", "No timing matches ranks 16"),
        ('[transport]\nmpi = "IB"', "No transport was recorded"),
    ],
)
def test_a_run_is_held_to_each_kind_of_figure(cli, results, site, text, missed):
    done = cli("expect", site(text), results(passing()))
    assert done.status == (1 if missed else 0)
    assert missed in done.out if missed else re.search(r"^([1-9]) of \1 expectations? met", done.out)


@pytest.mark.parametrize(
    ("networks", "status"), [(["IB"], 0), (["Socket"], 1), (["IB", "Socket"], 1), ([], 1)]
)
def test_a_fall_back_to_sockets_fails(imported, site, networks, status):
    debug = "".join(
        f"gpu00:1:2 [0] NCCL INFO Channel 00 : 0 -> 2 [send] via NET/{each}/0\n" for each in networks
    )
    run = imported(logs.nccl(rows=debug + logs.nccl_rows()), "--expect", site('transport = { nccl = "IB" }'))
    assert (run.status, run.of("expectation")[0]["status"]) == (status, "fail" if status else "pass")


@pytest.mark.parametrize(
    ("messages", "transports"),
    [
        (["NVLS comm 0x55d0c8 headRank 3", "Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM"], ["NVLS", "P2P"]),
        (["NVLS comm 0x55d0c8 headRank 3", "Using network IB"], ["NET/IB", "NVLS"]),
        (["NVLS multicast support is available on dev 3", "Using network IB"], ["NET/IB"]),
    ],
)
def test_nvls_is_a_transport_where_it_was_set_up_as_for_the_plugin(imported, site, messages, transports):
    debug = "".join(f"gpu00:1:2 [0] NCCL INFO {message}\n" for message in messages)
    run = imported(
        logs.nccl(rows=debug + logs.nccl_rows()), "--expect", site('transport = { nccl = "NVLS" }')
    )
    assert run.of("method")[0]["transports"] == transports
    assert run.status == (0 if "NVLS" in transports else 1)


def test_one_slow_run_among_many_is_found(imported, site):
    slow = logs.nccl().replace("20.10", "99.00")
    run = imported(
        logs.nccl() * 2 + slow + logs.nccl(), "--expect", site('[[timing]]\nsize = "1K"\nmax_time_us = 30')
    )
    assert run.status == 1
    assert "99 µs (nccl, all_reduce, float32 sum, 4 ranks, 1 KiB, job.log:55)" in run.out


def test_an_unknown_bandwidth_meets_nothing(imported, site):
    file = site("[[timing]]\nmin_busbw = 0.001")
    assert imported(logs.osu(), "--expect", file).status == 1
    assert imported(logs.osu(), "--expect", file, "--ranks", 4).status == 0


def test_a_passing_run_writes_a_file_that_it_meets_and_a_slower_run_does_not(cli, results):
    runs = {
        scale: results([ENVIRONMENT, check(), *sweep(scale=scale), END], str(scale))
        for scale in (1, 1.2, 1.3)
    }
    assert cli("expect", "site.toml", runs[1], "--write").status == 0
    assert [cli("expect", "site.toml", run).status for run in runs.values()] == [0, 0, 1]
    assert "never overwritten" in cli("expect", "site.toml", runs[1.3], "--write").err
    assert cli("expect", "wide.toml", runs[1], "--write", "--margin", 40).status == 0
    assert cli("expect", "wide.toml", runs[1.3]).status == 0


def test_a_failed_run_neither_writes_nor_meets_expectations(cli, results, site, tmp_path):
    run = results([ENVIRONMENT, check(), check("mpi", "fail"), *sweep(), END])
    assert cli("expect", "new.toml", run, "--write").status == 1
    assert not (tmp_path / "new.toml").exists()
    assert cli("expect", site('methods = "shm"'), run).status == 1


@pytest.mark.parametrize(
    ("key", "typed", "recorded"),
    [
        ("method", "NCCL", "nccl"),
        ("method", "Open MPI", "mpi"),
        ("method", " Gloo:Halving-Doubling", "gloo:halving_doubling"),
        ("method", "mine", "Mine"),
        ("collective", "MPI_Allgatherv", "all_gather_v"),
        ("collective", "ncclAllReduce", "all_reduce"),
        ("dtype", "BF16", "bfloat16"),
        ("dtype", "ncclFloat", "float32"),
        ("op", "MPI_PROD", "product"),
        ("op", "average", "avg"),
        ("pacing", "Back-to-back", "back_to_back"),
    ],
)
def test_names_match_as_people_type_them(cli, results, site, key, typed, recorded):
    file = site(f'[[timing]]\n{key} = "{typed}"\nmax_time_us = 9')
    assert cli("expect", file, results([{**timing(), key: recorded}, END])).status == 0
    assert (
        cli("expect", file, results([timing("tcp", collective="gather", dtype="int8"), END], "b")).status == 1
    )


def test_methods_and_transports_match_in_any_case(cli, results, site):
    run = results([{"kind": "method", "method": "shm", "available": True}, check(), END])
    assert "2 of 2" in cli("expect", site('methods = ["SHM"]\ntransport = { Shm = "SHM" }'), run).out


@pytest.mark.parametrize(
    ("allow", "other", "status"),
    [('"known"', "pass", 0), ('["a", "b"]', "pass", 0), ('["a"]', "pass", 1), ('"known"', "fail", 1)],
)
def test_allow_accepts_known_bugs_and_nothing_else(cli, results, site, allow, other, status):
    bugs = [check("mpi", "fail", known_bug=bug) for bug in "aab"]
    run = results([check(), *bugs, check("mpi", other), {**END, "status": "fail"}])
    done = cli("expect", site(f'methods = "mpi"\nallow = {allow}'), run)
    assert done.status == status
    assert ("WRONG BUT ALLOWED: Right: shm. Wrong but allowed: mpi." in done.out) == (status == 0)


def test_a_written_file_allows_the_bugs_that_its_run_did(cli, results, tmp_path):
    assert (
        cli("expect", "new.toml", results([check("mpi", "known", known_bug="a"), END]), "--write").status == 0
    )
    assert 'allow = ["a"]' in (tmp_path / "new.toml").read_text()


def test_a_run_in_progress_gets_the_records(cli, results, site):
    run = results([ENVIRONMENT, check()])
    assert cli("expect", site('methods = ["shm", "tcp"]'), run, "--record").status == 1
    added = [json.loads(line) for line in (run / "results.jsonl").read_text().splitlines()[2:]]
    assert [(record["method"], record["status"]) for record in added] == [("shm", "pass"), ("tcp", "fail")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "expects nothing"),
        ("methods = [", "not valid TOML"),
        ("version = 2", "newer Lockstep"),
        ('method = "shm"', "the keys are version, methods"),
        ("methods = [1]", "in quotes"),
        ("[[timing]]\nsize = 8", "timing 1 expects nothing"),
        ("[[timing]]\nmin_bw = 8", "unknown key 'min_bw'"),
        ("[[timing]]\nmin_busbw = nan", "a number above 0"),
        ('[[timing]]\nsize = "1 MB"\nmin_busbw = 1', "powers of 1024"),
        ("[[timing]]\nmin_size = 9\nmax_size = 8\nmin_busbw = 1", "not above max_size"),
        ('[[timing]]\nranks = "2"\nmin_busbw = 1', "a whole number"),
    ],
)
def test_a_bad_file_is_refused(cli, site, text, cause):
    done = cli("expect", site(text))
    assert done.status == 2
    assert cause in done.err


def test_a_run_of_several_builds_meets_its_own_expectations(cli, results, tmp_path):
    run = results([*qualified()[:-2], END])
    assert cli("expect", "site.toml", run, "--write").status == 0
    assert 'method = "mpi@/opt/ompi5"' in (tmp_path / "site.toml").read_text()
    assert cli("expect", "site.toml", run).status == 0
