"""The figures of training, accumulation, recovery and goodput, as samples to compare."""

import math
from collections.abc import Callable
from typing import NamedTuple

from lockstep.results.fields import names, positive
from lockstep.results.readings import Reading, accumulations, goodputs, grouped, median_of, recoveries
from lockstep.results.run import Run, records_of
from lockstep.support.text import counted, figure, passes, size, words_of

_PER_SAMPLE = "time per sample"


class Figure(NamedTuple):
    """What was measured, named so that another run's can be matched with it."""

    method: str
    job: str
    quantity: str

    def __str__(self) -> str:
        return words_of(self.method, self.job)


Samples = dict[Figure, list[float]]
"""The logarithm of a time, or of the inverse of a rate, from each run."""


def _job(benchmark: str, reading: Reading, amount: str) -> str:
    setting = reading.setting
    ranks = counted(setting.ranks, "rank") if setting.ranks else ""
    parts = (words_of(benchmark, setting.subject), ranks, amount, setting.details, reading.note)
    return ", ".join(filter(None, parts))


def _training(runs: list[Run]) -> Samples:
    samples: Samples = {}
    for run, record in records_of(runs, "training"):
        method, model, ranks, purpose = names(record, ("method", "model", "ranks", "purpose"))
        # The speed of a run for its digest or its accuracy is no benchmark's figure.
        if purpose in ("", "throughput") and (rate := positive(record, "samples_per_second")):
            job = f"training {model} on {ranks} ranks" + (purpose and f" for {purpose}")
            samples.setdefault(Figure(run.named(method), job, _PER_SAMPLE), []).append(-math.log(rate))
    return samples


def samples_of(runs: list[Run]) -> Samples:
    samples = _training(runs)

    def add(
        benchmark: str, readings: list[Reading], quantity: str, amount: Callable[[float], str], is_rate: bool
    ) -> None:
        # The kills of one run share the machine's state, so together they are one sample.
        for its in grouped(readings, lambda each: (each.run, each.method, each.setting, each.note)).values():
            if value := median_of(its):
                key = Figure(its[0].method, _job(benchmark, its[0], amount(its[0].setting.amount)), quantity)
                samples.setdefault(key, []).append(math.log(1 / value if is_rate else value))

    def kill_rate(kills: float) -> str:
        return f"{figure(kills)} kills a minute"

    add("accumulation", accumulations(runs), _PER_SAMPLE, passes, is_rate=True)
    add(
        "recovery",
        recoveries(runs),
        "time from a kill",
        lambda state: f"{size(state)} of state",
        is_rate=False,
    )
    add("goodput", goodputs(runs, "samples_per_second"), _PER_SAMPLE, kill_rate, is_rate=True)
    add("goodput's share", goodputs(runs), f"{_PER_SAMPLE}, relative to no kills", kill_rate, is_rate=True)
    return samples
