"""A real etcd on loopback or on a host of a test's network, and a proxy in front of it that loses replies."""

import base64
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.request

import pytest
from built import BUILD
from launchers import free_port

UNPACKED = BUILD / "etcd" / "usr" / "bin"
POST = """
import sys, urllib.request as web
print(web.build_opener(web.ProxyHandler({})).open(sys.argv[1], sys.argv[2].encode(), 5).read().decode())
"""


def until(condition, what):
    deadline = time.monotonic() + 100
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return value


def make_certificates(folder):
    """An authority `ca`, `server` and `client` signed by it, and `other_ca`."""
    folder.mkdir()
    new = ("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
    signed = ("-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1")
    signed += ("-addext", "basicConstraints=CA:FALSE")
    for name in ("ca", "other_ca", "server", "client"):
        files = ("-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem")
        words = (*new, *files, *(() if name.endswith("ca") else signed))
        subprocess.run(words, cwd=folder, check=True, capture_output=True, timeout=60)
    return folder


class Etcd:
    """An etcd cluster of a test's own."""

    def __init__(self, folder, members=1, certificates=None, network=None):
        """With a network, it gets a new host there."""
        self._program = shutil.which("etcd", path=f"{UNPACKED}:{os.environ['PATH']}")
        if not self._program:
            pytest.skip("etcd is not installed (ci/setup-etcd unpacks it)")
        self._folder = folder
        self._certificates = certificates
        self._address, self._enter = "127.0.0.1", ()
        if network:
            (self.host,) = network.add_hosts(1)
            self._address, self._enter = network.address(self.host), (network.enter, self.host)
        ports = set()
        while len(ports) < 2 * members:
            ports.add(free_port())
        self.ports, self._peer_ports = sorted(ports)[:members], sorted(ports)[members:]
        self.url = "etcd://" + ",".join(f"{self._address}:{port}" for port in self.ports)
        self.processes = {}
        for member in range(members):
            self.start(member)

    def start(self, member):
        peers = [f"http://127.0.0.1:{port}" for port in self._peer_ports]
        own = f"{'https' if self._certificates else 'http'}://{self._address}:{self.ports[member]}"
        flags = {
            "name": f"m{member}",
            "data-dir": self._folder / f"etcd{member}",
            "listen-client-urls": own,
            "advertise-client-urls": own,
            "listen-peer-urls": peers[member],
            "initial-advertise-peer-urls": peers[member],
            "initial-cluster": ",".join(f"m{number}={peer}" for number, peer in enumerate(peers)),
        }
        if self._certificates:
            files = {"cert-file": "server.pem", "key-file": "server.key", "trusted-ca-file": "ca.pem"}
            flags |= {name: self._certificates / file for name, file in files.items()}
            flags["client-cert-auth"] = "true"
        with (self._folder / f"etcd{member}.log").open("a") as log:
            words = [*self._enter, self._program, *(f"--{name}={value}" for name, value in flags.items())]
            self.processes[member] = subprocess.Popen(words, stdout=log, stderr=log)

    def kill(self, member):
        process = self.processes.pop(member)
        process.kill()
        process.wait()

    def restart_with(self, certificates):
        self.close()
        self._certificates = certificates
        for member in range(len(self.ports)):
            self.start(member)

    def close(self):
        for member in list(self.processes):
            self.kill(member)

    def ask(self, path, member=None, **request):
        """Asks a live member until it answers. Not over TLS."""
        port = self.ports[min(self.processes) if member is None else member]
        url, body = f"http://{self._address}:{port}/v3/{path}", json.dumps(request)

        def attempt():
            if self._enter:
                done = subprocess.run(
                    [*self._enter, sys.executable, "-c", POST, url, body], capture_output=True
                )
                return done.returncode == 0 and json.loads(done.stdout)
            with contextlib.suppress(OSError):
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                return json.load(opener.open(url, body.encode(), 5))

        return until(attempt, "etcd")

    def contents(self):
        everything = self.ask("kv/range", key="AA==", range_end="AA==").get("kvs", [])
        return {base64.b64decode(kv["key"]): base64.b64decode(kv.get("value", "")) for kv in everything}

    def leader(self):
        def find():
            reports = {member: self.ask("maintenance/status", member) for member in self.processes}
            return [
                m for m, report in reports.items() if report.get("leader") == report["header"]["member_id"]
            ]

        return until(find, "a leader")[0]


class LossyProxy:
    """Hangs up in place of every third reply, after etcd has acted on the request."""

    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"etcd://127.0.0.1:{self._listener.getsockname()[1]}"
        self.replies = self.lost = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(self._target)
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, target):
        with contextlib.suppress(OSError), source:
            while data := source.recv(1 << 16):
                self.replies += data.startswith(b"HTTP/1.1")
                if data.startswith(b"HTTP/1.1") and self.replies % 3 == 0:
                    self.lost += 1
                    break
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
