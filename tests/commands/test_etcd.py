"""A job's store in a real etcd."""

import contextlib
import re

import pytest
from etcd_servers import Etcd, LossyProxy, make_certificates, until
from launchers import free_port, under


@pytest.fixture
def start_etcd(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(contextlib.closing(Etcd(tmp_path, **settings)))


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with contextlib.closing(Etcd(tmp_path_factory.mktemp("etcd"))) as server:
        server.leader()
        yield server


def run_store_tests(lockstep, url, names):
    variables = {"LOCKSTEP_TEST_ETCD": url, "RC_PARAMS": "seed=1 max_success=10"}
    program = lockstep.build / "bin" / "unit_collectives_stores"
    output = lockstep(f"--gtest_filter={names}", program=program, env=variables).stdout
    assert re.search(r"PASSED +\] [1-9]", output) and "SKIPPED" not in output


def start_rank(lockstep, url, rank, *arguments, size=2, token="a secret of this job", **variables):
    settings = {"RANK": rank, "SIZE": size, "STORE": url, "TOKEN": token, **variables}
    env = {f"LOCKSTEP_{name}": str(value) for name, value in settings.items()}
    return lockstep.start(*arguments, program=lockstep.build / "test-bin" / "foreign_rank", env=env)


def output_of(process):
    return "".join(process.communicate(timeout=100))


def test_it_passes_the_tests_of_every_store_and_leaves_no_keys(lockstep, etcd):
    run_store_tests(lockstep, etcd.url, "*/etcd:Etcd.*")
    assert etcd.contents() == {}


def test_a_write_whose_reply_is_lost_takes_effect_once(lockstep, etcd):
    with contextlib.closing(LossyProxy(etcd.ports[0])) as proxy:
        run_store_tests(lockstep, proxy.url, "*ActsLikeAMap/etcd:*EachSwapTakesEffectOnce/etcd")
    assert proxy.lost > 50
    assert etcd.contents() == {}


def test_two_jobs_never_meet_and_etcd_learns_nothing(lockstep, etcd):
    tokens = {1: "the first job's token", 10: "the second job's token"}
    url = f"{etcd.url}/team/jobs"
    ranks = {
        (v, r): start_rank(lockstep, url, r, v, "hold", token=t) for r in (0, 1) for v, t in tokens.items()
    }
    for (value, rank), process in ranks.items():
        assert process.stdout.readline() == f"rank {rank} of 2 on shm: sum {2 * value}\n"
    contents = etcd.contents()
    assert len({key.split(b"/")[3] for key in contents}) == 2
    assert all(key.startswith(b"/team/jobs/") for key in contents)
    assert not re.search(b"token|roster|built", b" ".join([*contents, *contents.values()]))
    (lockstep.folder / "release").touch()
    assert [process.wait(timeout=100) for process in ranks.values()] == [0] * 4
    assert etcd.contents() == {}


def test_the_keys_of_a_killed_job_expire(lockstep, etcd):
    alone = start_rank(lockstep, f"{etcd.url}?ttl=2", 0)
    until(etcd.contents, "the job's keys")
    alone.kill()
    until(lambda: not etcd.contents(), "the lease to expire")


def test_under_another_launcher_a_new_start_does_not_meet_the_old_keys(lockstep, start_etcd):
    program = lockstep.build / "test-bin" / "foreign_rank"
    variables = {"LOCKSTEP_STORE": start_etcd().url, "LOCKSTEP_TOKEN": "secret"}
    script = """
        "$0" 1 hold | { read -r line; touch "met$PMI_RANK"; } &
        until [ -e met0 ] && [ -e met1 ]; do sleep 0.05; done
        "$0" 2 again
        touch release
        wait"""
    output = under(lockstep, "hydra", 2, "sh", "-ec", script, program, env=variables).stdout
    assert output.count("sum 4") == 4


def test_tls_with_client_certificates(lockstep, start_etcd):
    files = make_certificates(lockstep.folder / "tls")
    url = start_etcd(certificates=files).url
    client = f"cert={files}/client.pem&key={files}/client.key"
    ranks = [start_rank(lockstep, f"{url}?cacert={files}/ca.pem&{client}", rank) for rank in (0, 1)]
    assert all("sum 2" in output_of(process) for process in ranks)
    for settings in (f"cacert={files}/other_ca.pem&{client}", f"tls&{client}", f"cacert={files}/ca.pem"):
        assert "no TLS connection with etcd" in output_of(start_rank(lockstep, f"{url}?{settings}", 0))


def test_an_etcd_that_wants_a_login_is_named_as_that(lockstep, start_etcd):
    server = start_etcd()
    server.ask("auth/user/add", name="root", password="secret")
    server.ask("auth/user/grant", user="root", role="root")
    server.ask("auth/enable")
    assert "has authentication on" in output_of(start_rank(lockstep, server.url, 0))

    # Now its HTTP server answers in plain text, before the gateway is asked.
    files = make_certificates(lockstep.folder / "tls")
    server.restart_with(files)
    url = f"{server.url}?cacert={files}/ca.pem&cert={files}/client.pem&key={files}/client.key"
    said = output_of(start_rank(lockstep, url, 0))
    assert "has authentication on" in said and "CommonName" in said


def test_endpoints_that_are_down_are_passed_over_or_named(lockstep, etcd):
    down = f"127.0.0.1:{free_port()}"
    assert "sum 1" in output_of(start_rank(lockstep, etcd.url.replace("//", f"//{down},"), 0, size=1))
    assert f"etcd did not answer within 0.3 s ({down}" in output_of(
        start_rank(lockstep, f"etcd://{down}", 0, TIMEOUT=0.3)
    )
