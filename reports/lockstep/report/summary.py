"""What the page and the summaries say of all the runs together."""

from lockstep.report.choice import Choice
from lockstep.results.run import Run
from lockstep.results.stacks import combine, name_stacks
from lockstep.results.verdict import Verdict


class Summary:
    """The verdict of each run and of the whole, and the table of stacks."""

    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self.stacks = name_stacks(runs)
        self.verdicts = [Verdict(run) for run in runs]
        self.whole = Verdict(combine(runs))
        self.choice = Choice(self.stacks, runs, self.whole)
