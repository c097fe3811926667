"""Where an import keeps its rows until it writes them, and the limits that hold it under 1 GB of memory."""

import array
import contextlib
import marshal
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from lockstep.results.fields import Record
from lockstep.support.errors import BadInput

LIMITS = {
    "timings": 2_500_000,
    "runs": 50_000,
    "checks and tests": 100_000,
    "names of hosts, devices and transports": 1_000_000,
}
MOST_TIMINGS_HELD_TO_EXPECTATIONS = 500_000


@dataclass(slots=True)
class Row:
    """One time at one size."""

    line: int
    bytes: int
    time_us: float
    in_place: bool = False
    dtype: str | None = None
    op: str | None = None
    algbw: float | None = None
    busbw: float | None = None
    wrong: int | None = None
    """Wrong values, or 1 where the tool only says that some were. None where it did not look."""
    extra: Record = field(default_factory=dict)
    """Further fields of the timing record."""


def _no_room(error: OSError) -> BadInput:
    return BadInput(f"cannot write a temporary file: {error.strerror}; name another folder in TMPDIR")


class Storage:
    """A temporary file for an import's rows, since a run's last lines can change what they mean."""

    def __init__(self, has_expectations: bool) -> None:
        self._limits = LIMITS | ({"timings": MOST_TIMINGS_HELD_TO_EXPECTATIONS} if has_expectations else {})
        self._counts: Counter[str] = Counter()
        try:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        except OSError as error:
            raise _no_room(error) from None
        self._end = 0

    def close(self) -> None:
        with contextlib.suppress(OSError):  # nobody needs what a full disk did not take
            self._file.close()

    def count(self, what: str) -> None:
        self._counts[what] += 1
        if self._counts[what] > self._limits[what]:
            raise BadInput(f"the logs hold more than {self._limits[what]:,} {what}; import them in parts")

    def put(self, row: Row) -> int:
        """Returns where it is."""
        self.count("timings")
        packed = marshal.dumps([getattr(row, name) for name in Row.__slots__])
        start = self._end
        try:
            self._end += self._file.write(len(packed).to_bytes(4, "little") + packed)
        except OSError as error:
            raise _no_room(error) from None
        return start

    def get(self, start: int) -> Row:
        """Only once every row has been put."""
        self._file.seek(start)
        return Row(*marshal.loads(self._file.read(int.from_bytes(self._file.read(4), "little"))))


class Rows:
    """The rows of one run. Only what its verdict needs stays in memory."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._starts = array.array("Q")
        self._tolerates_errors = False
        self.last: Row | None = None
        self.first_wrong: Row | None = None
        self.wrong_by_case: dict[tuple[str | None, str | None], int | None] = {}
        """By type and op: the most wrong values in a row, or None if no row was checked."""
        self.crossed_a_link: bool | None = None
        """Whether a fast row has a bus bandwidth. None if no row is fast enough to tell."""

    def add(self, *rows: Row) -> None:
        for row in rows:
            self._starts.append(self._storage.put(row))
            self.last, case = row, (row.dtype, row.op)
            if case not in self.wrong_by_case:
                self._storage.count("checks and tests")
                self.wrong_by_case[case] = None
            if row.wrong is not None:
                self.wrong_by_case[case] = max(self.wrong_by_case[case] or 0, row.wrong)
            if row.wrong and not self.first_wrong:
                self.first_wrong = row
            if (row.algbw or 0) > 1:
                self.crossed_a_link = self.crossed_a_link or row.busbw != 0

    def tolerate_errors(self) -> None:
        """The tool has said that the errors in these rows are within its tolerance."""
        self._tolerates_errors, self.first_wrong = True, None
        self.wrong_by_case = {case: wrong and 0 for case, wrong in self.wrong_by_case.items()}

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Row]:
        for row in map(self._storage.get, self._starts):
            if row.wrong and self._tolerates_errors:
                row.wrong = 0
                row.extra.pop("detail", None)
            yield row
