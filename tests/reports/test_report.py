import gzip
import re

import large_results
import pytest
from samples import END, ENVIRONMENT, check, everything, passing, sweep, timing, training

from lockstep.results.reader import read_runs


def page_of(folder):
    return (folder / "report.html").read_text()


def verdict_of(folder):
    return re.search(r"<h1[^>]*>([^<]*)", page_of(folder))[1].strip()


def test_a_passing_run_gives_one_self_contained_page(cli, results):
    run = results(passing())
    done = cli("report", run)
    assert (done.status, done.out) == (0, f"{run}/report.html\n")
    assert sorted(path.name for path in run.iterdir()) == ["report.html", "results.jsonl"]
    page = page_of(run)
    order = [
        "<h1>PASS",
        "nccl is unavailable: no GPU",
        "100 µs",
        "Bus bandwidth (GB/s)",
        "Loss of mlp",
        "Checked cases",
        "Synthetic CPU",
    ]
    assert re.search(".*".join(map(re.escape, order)), page, re.DOTALL)
    assert "shm is 2.00 times as fast as mpi" in page
    assert "86.1%" in page
    assert not re.search(r'(src|href)="[^#]|@import|url\([^#]', page)


@pytest.mark.parametrize(
    "record",
    [
        check(status="fail"),
        check(status="timeout"),
        check(status="a status from the future"),
        check(status="fail", ranks="two"),
        timing(wrong=3),
        training(replicas_equal=False)[-1],
        {"kind": "failure", "stage": "bench", "method": "mpi", "message": "rank 1 crashed"},
        {"kind": "audit", "check": "samples", "status": "inconclusive"},
        {"kind": "finding", "status": "fail", "cause": "no check has it"},
        {"kind": "a kind from the future", "status": "fail"},
        {**END, "status": "fail"},
    ],
)
def test_no_failure_is_shown_as_a_pass(cli, results, record):
    run = results([ENVIRONMENT, check(), record, END])
    assert cli("report", run).status == 1
    assert verdict_of(run).startswith("FAIL")


def test_a_loss_that_ends_not_finite_fails(cli, results):
    *steps, trained = training()
    run = results([ENVIRONMENT, *steps, {**steps[-1], "step": 101, "loss": None}, trained, END])
    assert cli("report", run).status == 1
    assert "The loss at the last step, 101, is not finite." in page_of(run)


@pytest.mark.parametrize(
    "ending",
    [
        "",
        '{"kind": "check", "meth',
        '{"kind": "end", "status": "interrupted"}\n',
        'damage\n{"kind": "end", "status": "pass"}\n',
    ],
)
def test_partial_results_are_reported_as_incomplete(cli, results, ending):
    run = results([ENVIRONMENT, check()])
    with open(run / "results.jsonl", "a") as file:
        file.write(ending)
    assert cli("report", run).status == 1
    assert verdict_of(run) == "INCOMPLETE"


@pytest.mark.parametrize("records", [[], [check(status="skip")], [timing()]])
def test_a_run_that_checked_nothing_does_not_pass(cli, results, records):
    run = results([ENVIRONMENT, *records, END])
    assert cli("report", run).status == 1
    assert verdict_of(run) == "NOTHING CHECKED"


def test_verified_timings_count_as_checks(cli, results):
    assert cli("report", results([ENVIRONMENT, timing(verified=True), END])).status == 0


def test_known_bugs_stand_apart_from_new_findings_and_every_kind_is_drawn(cli, results):
    run = results(everything())
    assert cli("report", run).status == 1
    sections = dict(re.findall(r'<section id="([^"]+)">(.*?)</section>', page_of(run), re.DOTALL))
    assert "91 elements, rank 1, host node1" in sections["findings"]
    assert (
        "lockstep check --method mpi --ranks 2 --collective all_reduce --dtype int8 --op sum"
        in sections["findings"]
    )
    assert "sums saturate" in sections["known"]
    assert "sums saturate" not in sections["findings"]
    assert "limit: memory copy" in sections["speed"]
    assert "Passes accumulated" in sections["accumulation"]
    assert all(word in sections["recovery"] for word in ("ranks lost", "ranks joined", "detect", "transfer"))
    assert "check.shm" in sections["shards"]
    assert "counts past 2^31" in sections["not-tested"]
    assert "node2" in sections["other"]


@pytest.mark.parametrize("status", ["fail", "known"])
def test_the_checkers_findings_stand_for_their_cases(cli, results, status):
    cases = [check("mpi", status, dtype=dtype, cause="saturated") for dtype in ("int8", "uint8", "int16")]
    finding = {"kind": "finding", "method": "mpi", "status": status, "cause": "saturated", "wrong": 8}
    findings = [{**finding, "extent": f"{bits}-bit sums", "repeat": f"check int{bits}"} for bits in (8, 16)]
    run = results([check(), *cases, *findings, END])
    done = cli("report", run)
    assert done.status == (status == "fail")
    assert re.search("3 (failures|cases)", done.err)
    shown = re.findall(r"detail.>Seen in ([^<]*).*?<code>(.*?)</code>", page_of(run), re.DOTALL)
    assert shown == [("8-bit sums", "check int8"), ("16-bit sums", "check int16")]
    assert page_of(run).count('<article class="finding') == 2


def test_a_field_that_says_nothing_makes_no_column(cli, results):
    group = {"kind": "group", "method": "gloo", "ranks": 2, "transports": ["TCP"], "devices": [], "facts": {}}
    run = results([check(), group, END])
    assert cli("report", run).status == 0
    other = re.search(r'<section id="other">(.*?)</section>', page_of(run), re.DOTALL)[1]
    assert re.findall(r"<t[hd]\b[^>]*>([^<]*)", other) == [
        "method",
        "ranks",
        "transports",
        "gloo",
        "2",
        "TCP",
    ]


def test_a_page_stays_small_whatever_the_results_hold(cli, tmp_path):
    wordy = [
        lambda n, kind=kind: {
            "kind": kind,
            "status": "fail",
            "message": f"{n}" + "<" * 3000,
            "repeat": "&" * 5000,
        }
        for kind in ("audit", "note", "shard")
    ]
    large_results.write(tmp_path, 30_000, [*large_results.SHAPES.values(), *wordy])
    assert "13,333 failures" in cli("report", tmp_path).err
    assert (tmp_path / "report.html").stat().st_size < 6_000_000


def test_skipped_checks_are_named_by_what_they_share(cli, results):
    skips = [
        check("mpi", "skip", dtype=dtype, op="average", detail="no such op") for dtype in ("int8", "int16")
    ]
    run = results(
        [check(), *skips, {"kind": "not_tested", "stage": "check", "method": "shm", "reason": "x"}, END]
    )
    assert cli("report", run).status == 0
    assert "check of all_reduce average on mpi: no such op" in page_of(run)
    assert "1 passed, some left out" in page_of(run).replace("\u00a0", " ")


def test_hosts_that_were_left_out_are_named_and_make_no_column(cli, results):
    run = results([check(), {"kind": "not_tested", "stage": "hosts", "reason": "without node1"}, END])
    assert cli("report", run).status == 0
    assert "hosts: without node1" in page_of(run)
    assert ">hosts<" not in page_of(run)


def test_a_finding_without_a_command_repeats_the_run_into_a_new_folder(cli, results):
    environment = {**ENVIRONMENT, "command": "lockstep train --out 'my run' --ranks 3"}
    run = results([environment, {"kind": "failure", "stage": "train", "message": "crash"}, END])
    assert cli("report", run).status == 1
    assert "<code>OMP_NUM_THREADS=1 lockstep train --ranks 3</code>" in page_of(run)


def test_repeated_timings_give_the_median_and_the_range(results):
    (run,) = read_runs([results([timing(size=8000, time_us=time) for time in (1, 2, 4, 8)])])
    (point,) = run.timings.curve(*run.timings.series())
    assert (point.time_us, point.spread_us, point.busbw_spread) == (3, (1, 8), (1, 8))


def test_a_known_bug_that_is_not_allowed_says_what_to_do(cli, results):
    bug = {"method": "mpi", "status": "fail", "known_bug": "sat", "extent": "sums"}
    finding = {"kind": "finding", **bug, "touches": "sums of int8", "avoid": "use int32"}
    run = results([ENVIRONMENT, check(), check(**bug), finding, END])
    done = cli("report", run)
    assert (done.status, done.err) == (1, "FAIL: 1 failure on mpi; 1 check passed. Right: shm.\n")
    for text in (
        "known bug sat\nIt touches sums of int8\nTo avoid it, use int32",
        "<code>--allow known</code>",
    ):
        assert text in page_of(run)


def test_several_runs_go_side_by_side_in_a_new_folder(cli, results, tmp_path):
    old = results([ENVIRONMENT, check(), *sweep(scale=3), END], "old/run")
    new = results([ENVIRONMENT, check(status="fail"), *sweep(), END], "new/run")
    assert cli("report", old, new).status == 1
    (folder,) = (tmp_path / "lockstep-results").iterdir()
    assert verdict_of(folder) == "FAIL"
    assert "shm in new/run is 3.00 times as fast as shm in old/run" in page_of(folder)


def test_unlike_timing_modes_never_share_a_chart(cli, results):
    run = results([ENVIRONMENT, timing("shm"), timing("mpi", pacing="back_to_back"), END])
    cli("report", run)
    assert page_of(run).count("<h4>Latency") == 2
    assert "times as fast" not in page_of(run)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_results_read_however_they_were_saved(cli, results, save):
    file = results([ENVIRONMENT, check("größe"), END]) / "results.jsonl"
    file.write_bytes(save(file.read_text()))
    assert cli("report", file).err == "PASS: 1 check passed on größe.\n"


def test_bad_input_exits_2_and_names_the_cause(cli, results, tmp_path):
    (tmp_path / "bare").mkdir()
    good, other = results([check(), END], "good"), results([check(), END], "other")
    for arguments, cause in [
        (["missing"], "does not exist"),
        (["bare"], "holds no results.jsonl"),
        ([results([], "empty")], "it is empty"),
        ([results(["text"], "text")], "not a JSON object"),
        ([results([{**ENVIRONMENT, "schema": 2}], "newer")], "has schema 2"),
        ([good, "--out", other], "never overwritten"),
        ([good, "--out", good / "results.jsonl"], "cannot write"),
        ([good, "--colour"], "choose from --out"),
    ]:
        done = cli("report", *arguments)
        assert (done.status, done.out) == (2, "")
        assert cause in done.err


def test_what_fails_the_run_comes_before_allowed_bugs_however_mild(cli, results):
    allowed = check("mpi", "known", known_bug="sat", cause="sums saturate", symptoms=["saturated"])
    mild = check("gloo", "fail", cause="subnormals are flushed", symptoms=["flushed"])
    run = results([allowed, mild, END])
    cli("report", run)
    assert page_of(run).index("subnormals are flushed") < page_of(run).index("sums saturate")
