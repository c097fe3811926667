"""Other tools' names for collectives, types and ops, in our spelling."""

import re

COLLECTIVES = (
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "broadcast",
    "reduce",
    "all_to_all",
    "gather",
    "scatter",
    "all_gather_v",
    "all_to_all_v",
    "send_receive",
    "barrier",
)
_COLLECTIVES = {name.replace("_", ""): name for name in (*COLLECTIVES, "ping_pong")} | {
    "bcast": "broadcast",
    "sendrecv": "send_receive",
}
AMD_GPU = re.compile("Instinct|Radeon")
_LONGEST = 120
_DTYPES = {
    "bf16": "bfloat16",
    "fp16": "float16",
    "fp32": "float32",
    "char": "int8",
    "byte": "uint8",
    "int": "int32",
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "f8e4m3": "float8_e4m3",
    "f8e5m2": "float8_e5m2",
    "fp8_e4m3": "float8_e4m3",
    "fp8_e5m2": "float8_e5m2",
}


def collective(name: str) -> str:
    """One that we do not have keeps its own name, in lower case."""
    words = re.findall(r"[a-z0-9]+", name[:_LONGEST].lower())
    return _COLLECTIVES.get("".join(words), "_".join(words))


def collective_of_program(path: str) -> str | None:
    """`./build/alltoall_perf_mpi` measures all_to_all. A renamed program says nothing."""
    found = re.match(r"(\w+?)_(?:perf|test)", path.rpartition("/")[2])
    return collective(found[1]) if found else None


def dtype(name: str) -> str:
    name = name[:_LONGEST].lower().removeprefix("mpi_")
    return _DTYPES.get(name, name)


def nccl_dtype(name: str) -> str:
    return {"float16": "half", "float32": "float", "float64": "double"}.get(name, name)


def nccl_version(code: int) -> str:
    """22807 is 2.28.7. Before 2.9 the minor number had one digit."""
    major, rest = divmod(code, 10000 if code >= 10000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"
