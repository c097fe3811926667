"""The default launcher, with a real ssh and an sshd in each network namespace. The keys and the settings are
the test's own: neither reads ~/.ssh or /etc/ssh."""

import os
import shlex
import shutil
import signal
import subprocess

import pytest
from built import need_method
from networks import run
from test_run import cause, program, wait_until

SERVER = """HostKey {folder}/host_key
AuthorizedKeysFile {folder}/user_key.pub
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
PermitUserRC no
SetEnv HOME={folder} TMPDIR={private}
"""
CLIENT = """IdentityFile {folder}/user_key
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile {folder}/known_hosts
GlobalKnownHostsFile none
UpdateHostKeys no
"""
# sshd insists on /run/sshd. The mount is the host's own.
SERVE = 'mount -t tmpfs none /run; mkdir /run/sshd; exec "$0" -D -e -f "$1"'


class Cluster:
    """node2 and node3 run an sshd. Commands run on node1."""

    def __init__(self, lockstep, network, ssh, sshd):
        self.lockstep, self.network = lockstep, network
        self.folder = folder = lockstep.folder / "ssh"
        (folder / "bin").mkdir(parents=True)
        for key in ("host_key", "user_key"):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        for name, text in (("sshd_config", SERVER), ("ssh_config", CLIENT)):
            (folder / name).write_text(text.format(folder=folder, private=network.private))
        # The template stays the default one, and finds this first.
        wrapper = folder / "bin" / "ssh"
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([ssh, "-F", str(folder / "ssh_config")])} "$@"\n')
        wrapper.chmod(0o755)
        self.servers = {host: self._serve(host, sshd) for host in network.add_hosts(3)[1:]}
        self.trust("node2", "node3")

    def _serve(self, host, sshd):
        log = self.folder / f"{host}.log"
        with log.open("w") as file:
            words = (host, "sh", "-ec", SERVE, sshd, self.folder / "sshd_config")
            server = self.lockstep.start(
                *words, program=self.network.enter, stdout=file, stderr=subprocess.STDOUT
            )
        wait_until(lambda: "Server listening on 0.0.0.0" in log.read_text() or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        return server

    def trust(self, *hosts):
        (self.folder / "known_hosts").write_text(
            f"{','.join(hosts)} {(self.folder / 'host_key.pub').read_text()}"
        )

    def await_only_the_servers(self):
        wait_until(lambda: all(self.network.pids(host) == [sshd.pid] for host, sshd in self.servers.items()))

    def __call__(self, *arguments, path=None, start=False, **settings):
        env = {"PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}"}
        call = self.lockstep.start if start else self.lockstep
        words = ("node1", path or self.lockstep.path, *arguments)
        return call(*words, program=self.network.enter, env=env, **settings)


@pytest.fixture
def cluster(lockstep, network):
    ssh, sshd = shutil.which("ssh"), shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not ssh or not sshd:
        pytest.skip("needs openssh-client and openssh-server; run ci/setup test")
    return Cluster(lockstep, network, ssh, sshd)


def test_arguments_and_the_programs_own_path_arrive_as_text(lockstep, cluster):
    copy = lockstep.folder / 'it\'s $(touch ran) "here"' / "lockstep"
    copy.parent.mkdir()
    shutil.copy(lockstep.path, copy)
    words = ["", "a  b", "it's", '"quoted"', "$(touch ran)", "`touch ran`", "; touch ran", "$HOME *", "\\"]
    script = 'printf "<%s>" "$(hostname)" "${SSH_CONNECTION%% *}" "$@"'
    done = cluster("run", "--hosts", "node2,root@node3", "--", "sh", "-c", script, "sh", *words, path=copy)
    assert sorted(done.stdout.splitlines()) == [
        f"[{rank}] " + "".join(f"<{word}>" for word in (host, "10.77.0.1", *words))
        for rank, host in enumerate(("node2", "node3"))
    ]
    assert not list(lockstep.folder.rglob("ran"))
    cluster.await_only_the_servers()


@pytest.mark.parametrize("method", ["tcp", "mpi"])
def test_ranks_form_one_world(lockstep, cluster, method):
    need_method(method)
    done = cluster("run", "--hosts", "node[1-3]", "--method", method, "--", program(lockstep), "none")
    assert sorted(done.stdout.splitlines()) == [f"[{rank}] sum 6 on {method}" for rank in range(3)]


def test_a_host_whose_key_is_unknown_is_named_and_nobody_is_asked(cluster):
    cluster.trust("node2")
    said = cause(cluster("run", "--hosts", "node2,node3", "--", "true", status=1))
    assert said.endswith(
        "host node3 never started: ssh exited with status 255: Host key verification failed."
    )


def test_a_launcher_that_is_killed_leaves_no_rank_on_any_host(cluster):
    words = ("--time-limit", 90, "--", "sh", "-c", "echo up; exec sleep 600")
    launcher = cluster("run", "--hosts", "node2,node3", *words, start=True)
    assert sorted(launcher.stdout.readline() for _ in range(2)) == ["[0] up\n", "[1] up\n"]
    launcher.send_signal(signal.SIGKILL)
    cluster.await_only_the_servers()
