"""ci/shards.py, which `ci/test --shard` uses."""

import random
import runpy
from pathlib import Path

import pytest

SHARDS = runpy.run_path(str(Path(__file__).resolve().parents[2] / "ci" / "shards.py"))


@pytest.mark.parametrize("seed", range(20))
def test_each_test_is_in_one_shard_and_the_shards_are_even(seed):
    draw = random.Random(seed)
    durations = {f"old{i}": draw.choice([0, draw.uniform(0, 60)]) for i in range(draw.randint(8, 50))}
    count = draw.randint(1, 8)
    tests = [*durations, "new"]
    shards = SHARDS["deal"](tests, durations, count)
    assert sorted(test for shard in shards for test in shard) == sorted(tests)
    assert all(shards)
    loads = [
        sum(durations[test] for test in shard) for shard in SHARDS["deal"](list(durations), durations, count)
    ]
    assert max(loads) - min(loads) <= max(durations.values())


@pytest.mark.parametrize("text", ["0/4", "5/4", "2", "a/b", "1/0", "1/1000", ""])
def test_a_bad_shard_is_refused(text, capsys):
    assert SHARDS["main"](["vet", text]) == 2
    assert "give I/N" in capsys.readouterr().err
