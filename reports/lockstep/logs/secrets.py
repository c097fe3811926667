"""Keeps a job's environment out of the results. The lists are those of lib/results/results_file.cpp."""

import re

_TUNING = (
    "NCCL_",
    "OMPI_MCA_",
    "MPIR_CVAR_",
    "I_MPI_",
    "UCX_",
    "FI_",
    "GLOO_",
    "OMP_",
    "LD_PRELOAD",
    "CUDA_VISIBLE_DEVICES",
)
_SECRET = ("KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CRED", "COMM_ID", "PRECONDITION")
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]+)=("[^"]*"?|'[^']*'?|\S+)""")
_LOGIN = re.compile(r"(?<=://)[^/\s]+@")


def _is_tuning_variable(name: str) -> bool:
    return name.startswith(_TUNING) and not any(word in name.upper() for word in _SECRET)


def tuning_variables(assignments: list[str]) -> dict[str, str]:
    pairs = (assignment.partition("=") for assignment in assignments)
    return {name: _LOGIN.sub("…@", value) for name, _, value in pairs if _is_tuning_variable(name)}


def redacted(line: str) -> str:
    """A shell quotes a command that crashed, with the variables that were set for it."""
    masked = _ASSIGNMENT.sub(
        lambda found: found[0] if _is_tuning_variable(found[1]) else f"{found[1]}=…", line
    )
    return _LOGIN.sub("…@", masked)
