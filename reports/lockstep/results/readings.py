"""The benchmarks' figures in one shape, each with the setting at which it may be compared."""

import statistics
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from lockstep.results.fields import Record, as_positive, child, items, name, names, positive
from lockstep.results.run import Run, records_of
from lockstep.support.text import figure, size

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")

RESTART = "restart"


class Setting(NamedTuple):
    """Figures are alike only if their settings are equal. 0 means unknown."""

    subject: str
    amount: float
    """What the benchmark varies: bytes, passes, samples in a batch, or kills a minute."""
    ranks: int
    details: str = ""
    is_plain_training: bool = False
    """Whether it is a run of `lockstep train`, and no benchmark."""


class Reading(NamedTuple):
    """One record's figure."""

    run: Run
    method: str
    """The label of its stack."""
    setting: Setting
    value: float
    launches: tuple[float, ...] = ()
    verified: bool | None = None
    """None if the benchmark leaves that to the checks."""
    note: str = ""
    """How the method went about it, where that is not the usual way."""


def grouped(found: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in found:
        groups.setdefault(key(item), []).append(item)
    return groups


def median_of(readings: list[Reading]) -> float:
    return statistics.median(reading.value for reading in readings)


def launches_of(readings: list[Reading]) -> list[float]:
    return [value for reading in readings for value in reading.launches or (reading.value,)]


def too_few_cores(readings: list[Reading]) -> int:
    """The fewest cores on which any was measured with more ranks than cores. 0 if none was."""
    by_run = grouped(readings, lambda reading: reading.run).items()
    return min(
        (run.cores for run, its in by_run if 0 < run.cores < max(it.setting.ranks for it in its)), default=0
    )


def is_benchmarks(reset: Record) -> bool:
    """A drill's reset has a round, and a training job's a generation."""
    return "state_bytes" in reset and "generation" not in reset and "round" not in reset


def _readings(
    runs: list[Run], kind: str, key: str, setting_of: Callable[[Record], Setting | None]
) -> Iterator[Reading]:
    for run, record in records_of(runs, kind):
        # Nothing kept, and no communication exposed, are figures too.
        value = 0.0 if key in ("share", "exposed_us") and record.get(key) == 0 else positive(record, key)
        setting, verified = setting_of(record), record.get("verified")
        if value is None or not setting or record.get("replicas_equal") is False:
            continue
        way = (RESTART if record.get("recovery") == RESTART else "", name(record, "memory"))
        yield Reading(
            run,
            run.named(name(record, "method")),
            setting,
            float(value),
            tuple(map(float, filter(as_positive, items(record, f"launches_{key}")))),
            verified if isinstance(verified, bool) else None,
            ", ".join(word for word in way if word not in ("", "private", "host")),
        )


def _setting(record: Record, subject: str, amount: float | None, *details: str) -> Setting:
    ranks = positive(record, "ranks_before") or positive(record, "ranks") or 0
    return Setting(subject, float(amount or 0), int(ranks), ", ".join(filter(None, details)))


def _job(record: Record, amount: float | None, settings: Record) -> Setting:
    model, data, strategy = names(record, ("model", "data", "strategy"))
    micro_batch, bucket = positive(settings, "micro_batch"), positive(settings, "bucket_bytes")
    is_plain_training = record["kind"] == "training" and not record.get("purpose")
    setting = _setting(
        record,
        model,
        amount,
        f"micro-batches of {figure(micro_batch)}" if micro_batch else "",
        f"buckets of {size(bucket)}" if bucket else "",
        data and f"{data} data",
        "" if strategy == "allreduce" else strategy,
        name(settings, "optimizer"),
        *(key for key in ("exact", "overlap", "sync_bn") if True in (record.get(key), settings.get(key))),
        "a plain training run" if is_plain_training else "",
    )
    return setting._replace(is_plain_training=is_plain_training)


def accumulations(runs: list[Run], key: str = "samples_per_second") -> list[Reading]:
    def setting(record: Record) -> Setting | None:
        passes = positive(record, "passes")
        return _job(record, passes, record) if passes else None

    return list(_readings(runs, "accumulation", key, setting))


def throughputs(runs: list[Run]) -> list[Reading]:
    """Not of the runs that are there for their digest or their accuracy."""

    def setting(record: Record) -> Setting | None:
        settings = child(record, "settings")
        is_timed = name(record, "purpose") in ("", "throughput")
        return _job(record, positive(settings, "batch"), settings) if is_timed else None

    return list(_readings(runs, "training", "samples_per_second", setting))


def recoveries(runs: list[Run]) -> list[Reading]:
    def setting(record: Record) -> Setting | None:
        return _setting(record, "", positive(record, "state_bytes")) if is_benchmarks(record) else None

    return list(_readings(runs, "reset", "recovery_ms", setting))


def goodputs(runs: list[Run], key: str = "share") -> list[Reading]:
    def setting(record: Record) -> Setting:
        return _setting(record, name(record, "model"), positive(record, "kills_per_minute"))

    return list(_readings(runs, "goodput", key, setting))
