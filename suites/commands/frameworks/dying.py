"""Usage: dying.py SCRIPT [ARGUMENT...]. Under torchrun, kills rank 1 in the second epoch of the first attempt."""

import itertools
import os
import runpy
import signal
import sys

from torch.optim.optimizer import register_optimizer_step_post_hook

steps = itertools.count(1)


def die(*_):
    if next(steps) == 30 and (os.environ["RANK"], os.environ["TORCHELASTIC_RESTART_COUNT"]) == ("1", "0"):
        os.kill(os.getpid(), signal.SIGKILL)


register_optimizer_step_post_hook(die)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
