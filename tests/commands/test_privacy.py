"""What someone who records the network learns of a job."""

import subprocess
import sys

# Keeps every packet of its host's interface until its input ends, and then writes them to a file.
RECORDER = """
import contextlib, socket, sys
ALL_PROTOCOLS, SO_RCVBUFFORCE = 3, 33
tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
tap.bind(("eth0", ALL_PROTOCOLS))
print("ready", flush=True)
sys.stdin.read()
with open("packets", "wb") as file, contextlib.suppress(BlockingIOError):
    while True:
        file.write(tap.recv(1 << 17))
"""
VALUE = int.from_bytes(b"dat\x01", "little")


def test_only_the_data_of_collectives_can_be_read(lockstep, network):
    network.add_hosts(2)
    recorder = lockstep.start(
        "node2", sys.executable, "-c", RECORDER, program=network.enter, stdin=subprocess.PIPE
    )
    assert recorder.stdout.readline() == "ready\n"
    # So many ranks also pass their requests to join from rank to rank.
    flags = ("--hosts", "node1:1,node2:8", "--launcher", network.launcher, "--method", "tcp:ring")
    script = f'echo "printed $NCCL_API_TOKEN"; exec "$0" {VALUE}'
    command = ("sh", "-c", script, lockstep.build / "test-bin" / "foreign_rank")
    done = network.on("node1", lockstep, "run", *flags, "--", *command, env={"NCCL_API_TOKEN": "hunter2"})
    assert done.stdout.count("printed hunter2") == done.stdout.count(f"sum {9 * VALUE}") == 9
    recorder.communicate(timeout=100)

    packets = (lockstep.folder / "packets").read_bytes()
    # A variable, an order, a rank's output, a key of the store, and the method in a request to join.
    private = (b"hunter2", b"foreign_rank", b"printed", b"rank/", b"tcp:ring")
    assert [text for text in private if text in packets] == []
    assert b"dat\x01" * 100 in packets
