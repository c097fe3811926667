"""Which of a run's tuning variables can change which library."""

_DEVICES = ("UCX_", "FI_", "CUDA_VISIBLE_DEVICES")
_PREFIXES = {
    "Lockstep": ("LOCKSTEP_TUNING",),
    "Open MPI": ("OMPI_MCA_", *_DEVICES),
    "MPICH": ("MPIR_CVAR_", *_DEVICES),
    "Intel MPI": ("I_MPI_", "MPIR_CVAR_", *_DEVICES),
    "Gloo": ("GLOO_",),
    "NCCL": ("NCCL_", *_DEVICES),
}
_OF_SOME_LIBRARY = tuple(prefix for prefixes in _PREFIXES.values() for prefix in prefixes)


def can_tune(variable: str, library: str) -> bool:
    """Any may tune an unknown library. One that is no library's own, such as LD_PRELOAD, may tune any."""
    if library not in _PREFIXES:
        return True
    return variable.startswith(_PREFIXES[library]) or not variable.startswith(_OF_SOME_LIBRARY)
