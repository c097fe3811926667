"""What `lockstep links` found on one method."""

import sys
from dataclasses import dataclass, field
from typing import NamedTuple

from lockstep.results.fields import Record, items, name, names, positive
from lockstep.results.findings import HARMLESS
from lockstep.support.text import show

NETWORK_KINDS = ("link", "node", "bad_link", "network")
_MOST_HOSTS = 8192


class Node(NamedTuple):
    """The verdict on one host."""

    host: str
    status: str
    verdict: str
    sends: float | None
    receives: float | None
    latency_us: float | None
    message: str

    @property
    def is_rejected(self) -> bool:
        return self.status not in HARMLESS


@dataclass
class Network:
    """The hosts and links of one method, or of one GPU's rail."""

    nodes: dict[str, Node] = field(default_factory=dict)
    speeds: dict[str, dict[str, float]] = field(default_factory=dict)
    """By sender and receiver: the best of its timings, in GB/s."""
    faults: dict[tuple[str, str], str] = field(default_factory=dict)
    """By sender and receiver: "wrong" or "failed"."""
    bad_links: list[str] = field(default_factory=list)
    usual: float | None = None
    slow_below: float | None = None
    summary: str = ""

    @property
    def hosts(self) -> list[str]:
        """In the order of the host list. A run that was cut short has only its links to name them."""
        return list(self.nodes) or sorted(self.speeds)

    @property
    def rejected_first(self) -> list[Node]:
        return sorted(self.nodes.values(), key=lambda node: not node.is_rejected)

    def add(self, kind: str, record: Record) -> None:
        if kind == "link":
            self._add_link(record)
        elif kind == "network":
            self.usual, self.slow_below = positive(record, "usual_bandwidth"), positive(record, "slow_below")
            self.summary = show(record.get("message"), 300)
        elif kind == "bad_link":
            ends = " and ".join(show(host, 120) for host in items(record, "hosts")[:2])
            self.bad_links.append(f"{ends} ({name(record, 'verdict')})")
        elif len(self.nodes) < _MOST_HOSTS:
            host, status, verdict = names(record, ("host", "status", "verdict"))
            sends, receives, latency = (positive(record, key) for key in ("sends", "receives", "latency_us"))
            message = show(record.get("message"), 600)
            self.nodes[host] = Node(host, status or "note", verdict, sends, receives, latency, message)

    def _add_link(self, record: Record) -> None:
        sender, receiver = name(record, "from"), name(record, "to")
        speeds = self.speeds.setdefault(sender, {})
        if positive(record, "wrong_bytes"):
            self.faults[sender, receiver] = "wrong"
        elif record.get("error"):
            self.faults.setdefault((sender, receiver), "failed")
        if speed := positive(record, "bandwidth"):
            speeds[sys.intern(receiver)] = max(speed, speeds.get(receiver, 0))
