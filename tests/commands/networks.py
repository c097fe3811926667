"""Several hosts on this machine: network namespaces on a bridge, which reach each other and nothing else."""

import contextlib
import os
import secrets
import shlex
import shutil
import signal
import subprocess

# A host has its own name, its own /etc/hosts and its own `private` folder. `ip netns exec` would hide the
# cgroup mounts, which Slurm needs.
ENTER = """#!/bin/sh
[ -e /run/netns/{prefix}"$1" ] || {{ echo "no such host: $1" >&2; exit 255; }}
exec nsenter --net=/run/netns/{prefix}"$1" unshare --uts --mount sh -ec '
  hostname "$2"
  mount --bind "$1/hosts" /etc/hosts
  mount --bind "$1/disks/$2" "$1/private"
  shift 2
  exec "$@"' enter {folder} "$@"
"""


def run(*words):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, f"{done.args}: {done.stderr}"
    return done.stdout


def why_unavailable():
    """Why no network can be made here, or None."""
    if os.geteuid() != 0:
        return "network namespaces need root"
    for tool in ("ip", "tc", "nsenter", "unshare"):
        if not shutil.which(tool):
            return f"network namespaces need {tool}"
    probe = subprocess.run(["unshare", "--net", "--uts", "--mount", "true"], capture_output=True, text=True)
    return f"cannot make namespaces: {probe.stderr.strip()}" if probe.returncode else None


class Network:
    """Host i is `node<i>`, from 1. Its `eth0` has 10.77.0.<i> and fd77::<i>."""

    def __init__(self, folder):
        self.hosts = []
        self.folder = folder / "network"
        # Each host sees other files here, as on a disk of its own; see disk().
        self.private = self.folder / "private"
        self.private.mkdir(parents=True)
        self._prefix = f"lockstep-{secrets.token_hex(4)}-"
        self._namespaces = []
        # `enter HOST PROGRAM...` stands for ssh.
        self.enter = self.folder / "enter"
        self.enter.write_text(ENTER.format(prefix=self._prefix, folder=shlex.quote(str(self.folder))))
        self.enter.chmod(0o755)
        self.launcher = f"{shlex.quote(str(self.enter))} {{host}}"

    def _ip(self, name, *commands):
        batch = self.folder / "batch"
        batch.write_text("\n".join(commands) + "\n")
        run("ip", "-n", self._prefix + name, "-batch", batch)

    def _add_namespace(self, name):
        run("ip", "netns", "add", self._prefix + name)
        self._namespaces.append(self._prefix + name)

    def add_hosts(self, count, ipv4=True, ipv6=False):
        """Returns their names."""
        if not self.hosts:
            self._add_namespace("switch")
            self._ip("switch", "link add name switch up type bridge")
            (self.folder / "hosts").write_text("127.0.0.1 localhost\n")
        for number in range(len(self.hosts) + 1, len(self.hosts) + count + 1):
            host = f"node{number}"
            self._add_namespace(host)
            self.disk(host).mkdir(parents=True)
            peer = f"peer name eth0 netns {self._prefix}{host}"
            self._ip("switch", f"link add {host} type veth {peer}", f"link set {host} master switch up")
            addresses = [f"10.77.0.{number}/24"] * ipv4 + [f"fd77::{number}/64 nodad"] * ipv6
            additions = [f"address add {address} dev eth0" for address in addresses]
            self._ip(host, "link set lo up", *additions, "link set eth0 up")
            with (self.folder / "hosts").open("a") as names:
                names.writelines(f"{address.split('/')[0]} {host}\n" for address in addresses)
            self.hosts.append(host)
        return self.hosts[-count:]

    def address(self, host):
        return f"10.77.0.{self.hosts.index(host) + 1}"

    def disk(self, host):
        """What that host sees as `private`."""
        return self.folder / "disks" / host

    def on(self, host, lockstep, *arguments, start=False, **settings):
        """Runs `lockstep` on a host, or with `start` only starts it."""
        call = lockstep.start if start else lockstep
        return call(host, lockstep.path, *arguments, program=self.enter, **settings)

    def _tc(self, name, *words):
        run("tc", "-n", self._prefix + name, *words)

    def limit_host(self, host, rate):
        """Limits all that it sends and receives, each to a rate such as "100mbit"."""
        for name, device in ((host, "eth0"), ("switch", host)):
            bucket = ("tbf", "rate", rate, "burst", "256kb", "latency", "50ms")
            self._tc(name, "qdisc", "replace", "dev", device, "root", *bucket)

    def limit_links(self, rate_of):
        """Limits each IPv4 link to rate_of(sender, receiver). Not with limit_host()."""
        for sender in self.hosts:
            commands = ["qdisc add dev eth0 root handle 1: htb"]
            for number, receiver in enumerate(self.hosts, 1):
                rate = f"htb rate {rate_of(sender, receiver)} quantum 1514"
                match = f"u32 match ip dst {self.address(receiver)}"
                commands.append(f"class add dev eth0 parent 1: classid 1:{number} {rate}")
                commands.append(f"filter add dev eth0 parent 1: protocol ip {match} flowid 1:{number}")
            (self.folder / "batch").write_text("\n".join(commands) + "\n")
            self._tc(sender, "-batch", self.folder / "batch")

    def drop(self, source, target):
        """Silently loses what `source` sends to `target` over IPv4."""
        nobody = "lladdr 02:00:00:00:00:00 nud permanent"
        self._ip(source, f"neighbour replace {self.address(target)} dev eth0 {nobody}")

    def partition(self, side, other_side):
        for one in side:
            for other in other_side:
                self.drop(one, other)
                self.drop(other, one)

    def pids(self, host):
        return [int(pid) for pid in run("ip", "netns", "pids", self._prefix + host).split()]

    def power_off(self, host):
        """Its processes die, and nobody hears of it."""
        self._ip("switch", f"link set {host} nomaster")
        self._kill_all_in(self._prefix + host)

    def _kill_all_in(self, namespace):
        for pid in run("ip", "netns", "pids", namespace).split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)

    def close(self):
        for namespace in self._namespaces:
            self._kill_all_in(namespace)
            run("ip", "netns", "delete", namespace)
