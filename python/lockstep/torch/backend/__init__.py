"""The back end "lockstep" of torch.distributed, for CPU tensors. PyTorch finds `register` by itself."""

import torch
import torch.distributed as dist


def register() -> None:
    if torch.__version__ < "2.14.0.dev0":
        raise RuntimeError(f"the back end 'lockstep' needs PyTorch 2.14 or later, not {torch.__version__}")
    from lockstep.torch.backend import forwarding
    from lockstep.torch.backend.collectives import LockstepBackend

    forwarding.install()
    dist.Backend.register_backend("lockstep", LockstepBackend.create, extended_api=True, devices=["cpu"])
