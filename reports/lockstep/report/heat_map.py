"""The bandwidth between hosts as a table of colours, in which names and figures stay text."""

import math
from typing import NamedTuple

from lockstep.results.network import Network
from lockstep.results.run import Run
from lockstep.support.text import clip, figure

_MOST_MAPS = 4
_MOST_ROWS = 48
_MOST_WITH_FIGURES = 16
_LONGEST_LABEL = 40
_SHADE_ENDS = (0.25, 0.5, 0.75, 1, 1.4)
"""Where each of the page's shades ends, as a multiple of the speed below which a link is slow."""


class Square(NamedTuple):
    """One cell of a heat map."""

    css_class: str = "none"
    """Its class on the page."""
    text: str = ""
    description: str = ""


_FAULTS = (Square("wrong", "✕", "wrong data"), Square("failed", "!", "failed"))
"""The worst first. Each class is named after its fault."""


class Band(NamedTuple):
    """One host, or several neighbours."""

    label: str
    hosts: list[str]
    is_rejected: bool


class HeatMap:
    """What the template needs to draw one heat map."""

    def __init__(self, title: str, network: Network) -> None:
        self.title = title
        self.bands = bands = _bands(network)
        self.has_figures = len(bands) <= _MOST_WITH_FIGURES
        fastest = max((speed for row in network.speeds.values() for speed in row.values()), default=0)
        least = (network.usual or fastest) * (network.slow_below or 0.6)
        self.rows = [
            [_square(network, senders, receivers, least) for receivers in bands] for senders in bands
        ]
        limits = [f"below {figure(end * least)}" for end in _SHADE_ENDS] + ["more GB/s"]
        shades = [Square(f"shade{shade}", "", limit) for shade, limit in enumerate(limits) if least]
        self.legend = [*shades, *_FAULTS, Square(description="not measured")]
        notes = (
            "Each row sends to each column.",
            "A square shows the worst link between two groups of hosts." * (len(bands[0].hosts) > 1),
            network.summary and f"{network.summary}.",
        )
        self.caption = " ".join(filter(None, notes))


def heat_maps(runs: list[Run]) -> list[HeatMap]:
    found = [(run, *each) for run in runs for each in run.networks.items() if each[1].speeds]
    return [
        HeatMap(run.title(f"Bandwidth on {run.named(method)}"), network)
        for run, method, network in found[:_MOST_MAPS]
    ]


def _bands(network: Network) -> list[Band]:
    hosts = network.hosts
    width = math.ceil(len(hosts) / _MOST_ROWS)
    groups = [hosts[start : start + width] for start in range(0, len(hosts), width)]
    return [
        Band(
            " to ".join(clip(host, _LONGEST_LABEL) for host in dict.fromkeys((group[0], group[-1]))),
            group,
            any(network.nodes[host].is_rejected for host in group if host in network.nodes),
        )
        for group in groups
    ]


def _square(network: Network, senders: Band, receivers: Band, least: float) -> Square:
    """The worst of the links that it stands for."""
    faults = {network.faults.get((one, other)) for one in senders.hosts for other in receivers.hosts}
    for square in _FAULTS:
        if square.css_class in faults:
            return square
    rows = [network.speeds.get(host, {}) for host in senders.hosts]
    speed = min((row[host] for row in rows for host in receivers.hosts if host in row), default=None)
    if speed is None:
        return Square()
    shade = sum(speed >= end * least for end in _SHADE_ENDS)
    return Square(f"shade{shade}", figure(speed), f"{figure(speed)} GB/s")
