"""PyTorch's distributed_test.py as a pytest module, which test_pytorchs_suite.py runs.

Many of its tests skip unless the back end is called "gloo". With UNDER_TEST=lockstep, ours takes that name.
"""

import multiprocessing
import os

import torch
import torch.distributed as dist
from torch.testing._internal.distributed import distributed_test

from lockstep.torch import backend
from lockstep.torch.backend.collectives import LockstepBackend

torch.optim.SGD([torch.nn.Parameter()])  # Here once, and not in each fork, PyTorch imports what it needs.

if os.environ["UNDER_TEST"] == "lockstep":
    backend.register()
    dist.Backend.register_backend("gloo", LockstepBackend.create, extended_api=True, devices=["cpu"])
    # As for any back end that is not PyTorch's own, it then looks for no profiler events named "gloo:...".
    distributed_test.PROFILING_SUPPORTED_BACKENDS.remove("gloo")
    distributed_test.SEND_RECV_PROFILING_SUPPORTED_BACKENDS.remove("gloo")


class Suite(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        self._start_processes(multiprocessing.get_context("fork").Process)

    def assertRaisesRegex(self, error, pattern, *arguments):
        """The tests of barriers expect Gloo's own words."""
        is_ours = os.environ["UNDER_TEST"] == "lockstep" and "barrier" in self._testMethodName
        return super().assertRaisesRegex(error, "" if is_ours else pattern, *arguments)

    def run_test(self, *arguments):
        in_use = dist.group.WORLD._get_backend(torch.device("cpu"))
        assert isinstance(in_use, LockstepBackend) == (os.environ["UNDER_TEST"] == "lockstep")
        super().run_test(*arguments)
