"""The table that opens a report, and runs that are reported together."""

import random
import re
from xml.etree import ElementTree

import pytest
from samples import (
    END,
    ENVIRONMENT,
    accumulation,
    benchmarks,
    check,
    kills,
    library,
    qualified,
    timing,
    timings,
    trained,
)

from lockstep.report.choice import render_table
from lockstep.report.summary import Summary
from lockstep.results.reader import read_runs


@pytest.fixture
def summary(results, tmp_path):
    def of(*runs):
        names = (str(len(list(tmp_path.iterdir()))) for _ in runs)
        return Summary(read_runs([results([ENVIRONMENT, *run, END], next(names)) for run in runs]))

    return of


def column(summary, title):
    """What it is at, and each row's text."""
    (found,) = (each for each in summary.choice.columns if each.title == title)
    return found.at, {label: f"{it.note} {it.text}{it.mark}".strip() for label, it in found.cells.items()}


def marked(summary):
    return [label for label, text in column(summary, "latency")[1].items() if "*" in text]


def verdicts(summary):
    return {row.stack.title: row.tag for row in summary.choice.rows}


def test_one_run_gives_the_table_the_findings_and_the_plots(cli, results, tmp_path):
    run = results(qualified())
    done = cli("report", run, "--table", "--markdown", "v.md")
    assert (done.status, done.err) == (1, "")
    assert done.out == GOLDEN
    row = "| Intel MPI 2021.17 (mpich@/opt/intel) | right | 0.603 | 2.67 | 19,104 | 398 | restart 931 |"
    assert row in (tmp_path / "v.md").read_text()
    page = (run / "report.html").read_text()
    order = [
        '<table class="choice"',
        "Open MPI 5.0.11 (mpi@/opt/ompi5): all_reduce int8",
        "<h4>Latency",
        "</svg> no communication",
        "<h4>Exposed communication: mlp, 2 ranks",
        "<h4>Recovery from a kill: 1 MiB of state",
        "</svg> Intel MPI 2021.17 (mpich@/opt/intel), restart from a checkpoint",
        "<h4>Recovery from a kill: 4 ranks",
        "<h4>Goodput: mlp, 4 ranks",
    ]
    places = list(map(page.index, order))
    assert places == sorted(places)
    assert "not\u00a0tested" not in page
    assert "links, drill: not asked for" in page
    assert 'data-order="77"' not in page  # the speed of an exact run


GOLDEN = """\
method                            verdict           latency  bandwidth  accumulation     ResNet      recovery
                                                         us   bus GB/s     samples/s  samples/s            ms
                                                  allreduce  allreduce           mlp   resnet20   from a kill
                                                        8 B     32 MiB      4 passes   batch 64  16 MiB state
                                                    2 ranks    2 ranks       2 ranks    2 ranks       4 ranks
                                                                                                   on 2 cores
--------------------------------  --------------  ---------  ---------  ------------  ---------  ------------
Lockstep 0.1.0 (shm)              right               0.402*      4.00*       19,394        399          23.8*
Lockstep 0.1.0 (tcp)              right                3.22      0.500        16,000        392           169
Open MPI 4.1.4 (mpi)              wrong, allowed      0.804       2.00        18,824        398   restart 942
Open MPI 5.0.11 (mpi@/opt/ompi5)  WRONG                1.21       1.33        18,286        397   restart 962
Intel MPI 2021.17                 right               0.603       2.67        19,104        398   restart 931
  (mpich@/opt/intel)
* best, beyond the noise   restart: from a checkpoint
Unavailable: nccl
Some timings had more ranks than cores, so they also measure the scheduler.
"""


def test_a_row_is_a_library_with_its_settings_whatever_it_was_called(summary):
    def run(typed, version, path="/a", **fields):
        return [library(typed, "Open MPI", version, path, base_method="mpi", **fields), check(typed)]

    found = summary(
        run("mpi", "4"),
        [*run("mpi@/a", "4"), check("mpi@/a", "fail")],
        run("mpi", "5"),
        run("mpi", "5", "/b"),
        run("tuned", "4", variables={"A": "1"}),
        run("tuned", "4", variables={"A": "2"}),
    )
    assert verdicts(found) == {
        "Open MPI 4 (mpi, mpi@/a)": "WRONG",
        "Open MPI 5 (mpi, /a)": "right",
        "Open MPI 5 (mpi, /b)": "right",
        "Open MPI 4 (tuned, A=1)": "right",
        "Open MPI 4 (tuned, A=2)": "right",
    }


def test_the_shards_and_the_command_of_one_installation_share_a_row(summary):
    def run(path):
        return [library("tcp", "Lockstep", "1", path), check("tcp")]

    assert len(summary(run("/a/bin/lockstep"), run("/a/bin/lockstep-shards")).stacks) == 1
    assert len(summary(run("/a/bin/lockstep"), run("/b/bin/lockstep-shards")).stacks) == 2


def test_a_librarys_tuning_variables_make_rows_of_their_own(summary):
    def run(scale, **variables):
        environment = {**ENVIRONMENT, "variables": {"OMP_NUM_THREADS": "1", **variables}}
        methods = [library("mpi", "Open MPI", "4"), library("shm", "Lockstep", "1")]
        return [environment, *methods, *timings("mpi", scale), *timings("shm")]

    found = summary(run(1), run(30, OMPI_MCA_btl="self,tcp"), run(1, NCCL_ALGO="Ring"))
    assert column(found, "latency")[1] == {
        "Open MPI 4 (mpi)": "0.402",
        "shm": "0.402",
        "Open MPI 4 (mpi, OMPI_MCA_btl=self,tcp)": "12.1",
    }
    assert len(summary(run(1), run(1, LD_PRELOAD="/a.so")).stacks) == 4


def test_different_numbers_of_hosts_are_never_pooled(summary):
    def run(scale, *hosts):
        absent = {"kind": "host", "host": "gone", "absent": "no answer"}
        return [*({"kind": "host", "host": host} for host in hosts), absent, *timings("tcp", scale)]

    found = summary(run(1), run(30, "a", "b"))
    assert column(found, "latency")[1] == {"tcp, 1 host": "0.402", "tcp, 2 hosts": "12.1"}
    assert found.choice.warnings == [
        "The runs were made on different numbers of hosts, so nothing is marked."
    ]
    repeats = summary(run(1, "a", "b"), run(1, "c", "d"))
    assert list(column(repeats, "latency")[1]) == ["tcp"]
    assert "though the hosts differ" in repeats.choice.warnings[0]


def test_older_results_join_the_library_that_other_runs_name(summary):
    older = {"kind": "method", "method": "mpi", "available": True, "library": "Open MPI", "version": "4"}
    found = summary(
        [{**older, "path": "/a"}, check("mpi")], [library("mpi", "Open MPI", "4", "/a")], kills("mpi", 9)
    )
    assert column(found, "recovery")[1] == {"Open MPI 4 (mpi)": "9.00"}
    assert len(found.choice.rows) == 1


def test_libraries_of_one_name_stay_apart_throughout_the_page(cli, results, tmp_path):
    for scale, name in enumerate(("MPICH", "Intel MPI"), 1):
        records = [library("mpich", name, "1"), *benchmarks("mpich", scale)[:20], check("mpich", "fail"), END]
        results(records, f"runs/{scale}")
    cli("report", "runs", "--out", "page")
    page = (tmp_path / "page/report.html").read_text()
    sections = dict(re.findall(r'<section id="([^"]+)">(.*?)</section>', page, re.DOTALL))
    for name in ("findings", "speed", "accumulation", "training", "checks"):
        assert all(f"{each} 1 (mpich)" in sections[name] for each in ("MPICH", "Intel MPI")), name
    assert len(set(re.findall(r'H28" stroke="(#\w+)"', sections["speed"]))) == 2


@pytest.mark.parametrize(
    ("fast", "best"),
    [
        (timings("a"), ["a"]),
        ([*timings("a"), check("a", "known")], ["a"]),
        ([*timings("a"), check("a", "fail")], []),
        ([*timings("a"), check("a", "fail", known_bug="not allowed")], []),
        ([*timings("a", verified=False), check("a")], []),
        (timings("a", verified=None, wrong=0) + [check("a")], ["a"]),
        (timings("a", 1.99), []),
        (timings("a", 1.4, spread=0.2), []),
        ([timing("a", 8, 0.1, verified=True, launches_us=[0.1, 0.1001])], []),
        (timings("a", 2), []),
    ],
)
def test_the_best_is_marked_only_if_it_is_right_and_beyond_the_noise(summary, fast, best):
    assert marked(summary([*fast, *timings("b", 2), *timings("c", 9)])) == best


def test_equal_methods_are_seldom_marked(summary):
    chance = random.Random(1)

    def timed(method, scale):
        times = [scale * chance.lognormvariate(0, 0.1) for _ in range(5)]
        return timing(method, 8, sorted(times)[2], verified=True, launches_us=times)

    assert sum(bool(marked(summary([timed("a", 1), timed("b", 1)]))) for _ in range(100)) <= 8
    assert sum(marked(summary([timed("a", 1), timed("b", 1.5)])) == ["a"] for _ in range(20)) >= 18


def test_a_lead_between_runs_must_pass_the_drift_of_one_machine(summary):
    assert marked(summary(timings("a"), timings("b", 2))) == []
    assert marked(summary(timings("a"), timings("b", 3))) == ["a"]
    elsewhere = summary(timings("a"), [{**ENVIRONMENT, "cpu": "Other"}, *timings("b", 3)])
    assert (marked(elsewhere), len(elsewhere.choice.warnings)) == ([], 1)


@pytest.mark.parametrize(
    ("title", "unlike"),
    [
        ("latency", timings("c", 0.1, ranks=8)),
        ("latency", timings("c", 0.1, dtype="int8")),
        ("latency", timings("c", 0.1, pacing="back_to_back")),
        ("latency", timings("c", 0.1, collective="broadcast")),
        ("bandwidth", timings("c", 0.1)[:3]),
        ("accumulation", [accumulation("c", 1e6, 64)]),
        ("accumulation", [accumulation("c", 1e6, bucket_bytes=4096)]),
        ("accumulation", [accumulation("c", 1e6, model="lenet")]),
        ("ResNet", [trained("c", 1e6, "mlp")]),
        ("ResNet", [trained("c", 1e6, settings={"batch": 8})]),
        *(("ResNet", [trained("c", 1e6, purpose=purpose)]) for purpose in ("exact", "accuracy", None)),
        ("recovery", kills("c", 1, ranks=8)),
        ("recovery", kills("c", 1, state=8)),
        ("recovery", kills("c", 1, generation=1)),
        ("recovery", kills("c", 1, round=1)),
    ],
)
def test_a_column_leaves_out_what_is_unlike(summary, title, unlike):
    alike = [*benchmarks("a", 1), *benchmarks("b", 2)]
    assert column(summary([*unlike, *alike]), title) == column(summary(alike), title)


def test_other_ways_are_labelled_and_never_pooled(summary):
    both = [*kills("a", 900, recovery="restart"), *kills("a", 9), *kills("b", 800, recovery="restart")]
    found = summary([*both, *timings("a"), *timings("b", 2, memory="device", verified=False)])
    assert column(found, "recovery")[1] == {"a": "9.00*", "b": "restart 800"}
    assert column(found, "latency")[1]["b"] == "device 0.804?"


def test_a_column_says_when_one_host_had_more_ranks_than_cores(summary):
    records = [*kills("a", 9, ranks=3), accumulation("a", 9, ranks=2)]
    crowded = summary(records)
    assert column(crowded, "recovery")[0][-2:] == ["3 ranks", "on 2 cores"]
    assert column(crowded, "accumulation")[0][-1] == "2 ranks"
    assert "more ranks than cores" in crowded.choice.warnings[0]
    hosts = [{"kind": "host", "host": host, "cores": cores} for host, cores in (("a", 2), ("b", 8))]
    for elsewhere in (hosts, hosts[1:]):
        assert "cores" not in render_table(summary([*elsewhere, *records]).choice)


def test_the_charts_say_what_was_measured(cli, results):
    goodput = {"kind": "goodput", "method": "a", "ranks": 3, "kills_per_minute": 6, "share": 0.9}
    states = [*kills("a", 9, state=0), *kills("a", 12)]
    run = results([ENVIRONMENT, *states, goodput, accumulation("a", 9, ranks=3, exposed_us=5), END])
    cli("report", run)
    page = (run / "report.html").read_text()
    assert page.count("With more ranks than cores (2)") == page.count("<figure>") == 4
    assert re.findall(r">(\d+ \w*B)</text>", page) == ["0 B", "1 MiB"]
    assert "as a mean over the ranks" in page


def test_small_messages_give_no_bandwidth_and_no_star_no_legend(summary):
    found = summary([timing("a", 4, verified=True), timing("a", 32 << 10, verified=True)]).choice
    assert ([each.title for each in found.columns], found.legend) == (["latency"], [])
    assert column(summary([timing("a", 64 << 10)]), "bandwidth")


def test_the_table_says_why_a_methods_timings_are_left_out(summary):
    found = summary(
        [*timings("ucc"), *timings("deepspeed", dtype=None, in_place=True, pacing="back_to_back")]
    )
    (why,) = found.choice.warnings
    assert why.endswith("timed otherwise: deepspeed's allreduce (type unknown, in place, back to back).")


def test_only_what_was_checked_to_the_end_is_called_right(summary):
    crash = {"kind": "failure", "stage": "reset", "method": "c", "message": "crash"}
    records = [check("a"), *timings("b"), check("c"), crash, accumulation("d", 9), check("e", ranks=1)]
    found = summary(records, [check("f"), {"kind": "incomplete"}])
    assert verdicts(found) == {
        "a": "right",
        "b": "partly checked",
        "c": "FAILED",
        "e": "one rank only",
        "d": "not checked",
        "f": "incomplete",
    }


def test_separate_runs_are_judged_together(cli, results, tmp_path):
    absent = {"kind": "method", "method": "nccl", "available": False, "reason": "no GPU"}
    runs = {
        "check": [check(), {"kind": "not_tested", "stage": "train", "reason": "not asked for"}],
        "accumulation": [accumulation("shm", 9000)],
        "train": [trained("shm", 90)],
        "alone": [check(ranks=1)],
        "skipped": [absent],
        "skipped too": [absent],
    }
    for name, records in runs.items():
        results([ENVIRONMENT, *records, END], f"runs/{name}")
    assert cli("report", "runs", "--markdown", "v.md", "--junit", "v.xml").status == 0
    markdown = (tmp_path / "v.md").read_text()
    assert markdown.startswith("# Lockstep: PASS")
    assert "| shm | right | 9,000 | 90.0 |" in markdown
    assert markdown.partition("### Not tested")[2].strip() == "- nccl is unavailable: no GPU"
    assert ElementTree.parse(tmp_path / "v.xml").getroot().get("errors") == "0"


def test_findings_come_worst_first_across_runs(summary):
    def finding(cause, symptom, **fields):
        return {
            "kind": "finding",
            "method": "a",
            "status": "fail",
            "cause": cause,
            "symptoms": [symptom],
            **fields,
        }

    first = [
        finding("mild", "flushed"),
        finding("crash", "crash"),
        finding("known", "saturated", known_bug="x"),
    ]
    second = [finding("rare", "stale"), *[check("b", "fail", cause="common")] * 3, finding("crash", "crash")]
    found = summary(first, second).whole.failures
    assert [(each.cause, each.runs) for each in found] == [
        ("common", ["1"]),
        ("rare", ["1"]),
        ("known", ["0"]),
        ("crash", ["0", "1"]),
        ("mild", ["0"]),
    ]


def test_foreign_text_cannot_widen_the_table_or_drive_a_terminal(summary):
    odd = "\x1b[2J\r\n\t\u202e" + "x" * 200
    absent = {"kind": "method", "method": f"no {odd}", "available": False}
    records = [
        library(odd, odd, odd),
        *benchmarks(odd, 1, "restart"),
        accumulation(odd, 9, ranks=9, model=odd),
    ]
    lines = render_table(summary([*records, absent]).choice).split("\n")
    assert all(line.isprintable() and len(line) <= 110 for line in lines)
