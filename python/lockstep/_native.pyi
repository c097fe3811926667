"""The binding of the C++ library, whose source is in python/binding/."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, Protocol, TypeAlias, TypedDict, TypeVar, final, type_check_only

from typing_extensions import Buffer, Self, Unpack

@type_check_only
class _HasDLPack(Protocol):
    def __dlpack__(self) -> Any: ...

_Array: TypeAlias = _HasDLPack | Buffer
_Op: TypeAlias = Literal["sum", "product", "min", "max", "average", "bit_and", "bit_or", "bit_xor"]
_Compression: TypeAlias = Literal["none", "float16", "bfloat16"]
_Window: TypeAlias = Literal["open", "update", "skipped", "finished"]
_Ending: TypeAlias = Literal["finished", "left", "gave_up"]
_Result = TypeVar("_Result")
_Received = TypeVar("_Received")

@type_check_only
class _Options(TypedDict, total=False):
    """Those of <lockstep/options.hpp>. The timeout is in seconds."""

    method: str
    timeout: float
    address: str
    plugin: str
    library: str
    host: str
    tuning: str
    device: int

@type_check_only
class _Store(Protocol):
    """Where ranks meet: a table that all of them reach, and that strangers do not."""

    def set(self, key: str, value: bytes, /) -> None: ...
    def wait(self, key: str, timeout: float, /) -> bytes | None:
        """The key's value as soon as it has one, or None after `timeout` seconds."""
    def compare_and_swap(self, key: str, expected: bytes, desired: bytes, /) -> bytes:
        """Sets the key if it holds `expected`, where a new key holds b"". Returns what it then holds."""

@type_check_only
class _Calls(Generic[_Result, _Received]):
    """Arrays are contiguous in C order, and are never copied. A block is one rank's share of an array."""

    def all_reduce(
        self,
        array: _Array,
        op: _Op = "sum",
        *,
        out: _Array | None = None,
        prescale: float = 1.0,
        postscale: float = 1.0,
        compression: _Compression = "none",
    ) -> _Result:
        """Every rank gets the element-wise reduction of all arrays: in place, or in `out`."""
    def reduce(
        self,
        array: _Array,
        root: int,
        op: _Op = "sum",
        *,
        out: _Array | None = None,
        prescale: float = 1.0,
        postscale: float = 1.0,
    ) -> _Result:
        """Only the root gets it."""
    def reduce_scatter(
        self, array: _Array, out: _Array, op: _Op = "sum", *, prescale: float = 1.0, postscale: float = 1.0
    ) -> _Result:
        """Each rank gets its block of it."""
    def broadcast(self, array: _Array, root: int) -> _Result:
        """Every rank's array gets the root's values."""
    def all_gather(self, array: _Array, out: _Array) -> _Result:
        """Block r of `out` is rank r's array."""
    def gather(self, array: _Array, out: _Array | None, root: int) -> _Result:
        """The same on the root alone."""
    def scatter(self, array: _Array | None, out: _Array, root: int) -> _Result:
        """Rank r gets block r of the root's array."""
    def all_to_all(self, array: _Array, out: _Array) -> _Result:
        """Block r of the array goes to rank r, and block r of `out` comes from it."""
    def all_gather_v(self, array: _Array, out: _Array, counts: Sequence[int]) -> _Result:
        """As all_gather, with blocks of these numbers of elements."""
    def all_to_all_v(
        self, array: _Array, in_counts: Sequence[int], out: _Array, out_counts: Sequence[int]
    ) -> _Result:
        """As all_to_all, with blocks of these numbers of elements."""
    def barrier(self) -> _Result: ...
    def send(self, array: _Array, receiver: int, tag: int = 0) -> _Result:
        """May wait until its receive has begun. Messages with one tag arrive in order."""
    def receive(self, out: _Array, sender: int | None, tag: int = 0) -> _Received:
        """From any rank if `sender` is None. A blocking call returns the sender."""
    def send_receive(self, array: _Array, receiver: int, out: _Array, sender: int) -> _Result:
        """Both at once, so that ranks can exchange without waiting for each other."""

class Request:
    """An asynchronous call. Leave its arrays alone until it has finished."""

    def wait(self, timeout: float | None = None) -> bool:
        """Raises the call's error. Returns False if the call goes on after `timeout` seconds."""
    def done(self) -> bool:
        """Whether wait() would return or raise at once."""
    @property
    def sender(self) -> int | None:
        """The rank that a finished receive took from."""

class AsynchronousCalls(_Calls[Request, Request]): ...

class Communicator(_Calls[None, int]):
    """One rank's handle on a group. It takes one call at a time, from any thread."""

    def __init__(self, rank: int, size: int, store: _Store | None, **options: Unpack[_Options]) -> None: ...
    @staticmethod
    def from_environment(**options: Unpack[_Options]) -> Communicator:
        """Joins the job that a launcher started, or makes a group of one."""
    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def method(self) -> str: ...
    @property
    def asynchronous(self) -> AsynchronousCalls:
        """The same calls, returning at once. A thread of the library's runs them in order."""
    def split(self, color: int, key: int = 0) -> Communicator | None:
        """Ranks with one color form a new communicator, ordered by key. A negative color gets None."""
    def set_timeout(self, seconds: float) -> None: ...
    def abort(self) -> None:
        """Even during a call: makes that and all later calls fail, on every rank."""
    def close(self) -> None:
        """Leaves the group. It aborts if a call has not finished."""
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

# The rest serves lockstep.torch, and may change. The C++ headers of the same names document it.

@final
class Accumulator:
    def __init__(
        self,
        comm: Communicator,
        gradients: list[Any],
        *,
        passes: int,
        average: bool,
        clip_norm: float,
        exact: bool,
        compression: _Compression,
    ) -> None: ...
    def begin_pass(self, samples: int) -> None: ...
    def ready(self, tensor: int) -> None: ...
    def end_pass(self) -> _Window: ...
    def flush(self) -> _Window: ...
    @property
    def norm(self) -> float: ...

@final
class ElasticGroup:
    def __init__(self, leave_on_sigterm: bool, **options: Unpack[_Options]) -> None: ...
    def add(self, name: str, save: Callable[[], bytes], load: Callable[[bytes], None]) -> None: ...
    def run(self, body: Callable[[Communicator], None]) -> _Ending: ...
    def commit(self) -> None: ...
    def leave(self) -> None: ...
    @property
    def generation(self) -> int: ...
    @property
    def is_leaving(self) -> bool: ...
    @property
    def is_keeper(self) -> bool: ...

@final
class Sampler:
    def __init__(self, samples: int, batch: int, seed: int, shuffle: bool) -> None: ...
    @property
    def steps_per_epoch(self) -> int: ...
    def deal(self, step: int, micro_batch: int, rank: int, size: int) -> list[list[int]]: ...
