"""Synthetic result records."""

import itertools

SIZES = [8 * 4**power for power in range(12)]
ENVIRONMENT = {
    "kind": "environment",
    "schema": 1,
    "command": "qualify",
    "started": "2026-01-02T03:04:05Z",
    "host": "node1",
    "cpu": "Synthetic CPU",
    "cores": 2,
    "memory_bytes": 1 << 34,
    "variables": {"OMP_NUM_THREADS": "1"},
}
END = {"kind": "end", "status": "pass", "seconds": 41.5}


def check(method="shm", status="pass", **fields):
    case = {"collective": "all_reduce", "dtype": "float32", "op": "sum", "ranks": 2}
    return {"kind": "check", "method": method, **case, "status": status, **fields}


def timing(method="shm", size=1024, time_us=2.0, **fields):
    workload = {"collective": "all_reduce", "ranks": 2, "in_place": False, "dtype": "float32", "op": "sum"}
    mode = {"buffers": "fresh", "pacing": "barrier"}
    return {
        "kind": "timing",
        "method": method,
        **workload,
        **mode,
        "bytes": size,
        "time_us": time_us,
        **fields,
    }


def sweep(method="shm", scale=1.0, **fields):
    return [timing(method, size, scale * (0.4 + size / 4000), **fields) for size in SIZES]


def training(method="shm", **fields):
    job = {"method": method, "model": "mlp", "ranks": 2}
    steps = [{"kind": "step", **job, "step": step, "loss": 0.3 + 2 / step**0.5} for step in range(1, 101)]
    outcome = {"steps": 100, "weights_digest": "00ff", "samples_per_second": 9000.0, "accuracy": 0.861}
    return [*steps, {"kind": "training", **job, **outcome, "replicas_equal": True, **fields}]


def cluster(hosts, slow=None, corrupt=None):
    """What `lockstep links` writes for those hosts."""
    records = []
    for one, other in itertools.permutations(hosts, 2):
        figures = {"bandwidth": 1.0 if slow in (one, other) else 11.0, "wrong_bytes": int(one == corrupt)}
        records.append({"kind": "link", "from": one, "to": other, **figures})
    for host in hosts:
        verdict = {slow: "slow", corrupt: "corrupt"}.get(host, "good")
        judged = {"status": "pass" if verdict == "good" else "fail", "verdict": verdict, "stage": "links"}
        records.append({"kind": "node", "host": host, **judged, "message": f"{host} is {verdict}"})
    summary = {"bytes": 1 << 22, "slow_below": 0.6, "usual_bandwidth": 11.0, "message": "All pairs met"}
    return [{**record, "method": "tcp"} for record in [*records, {"kind": "network", **summary}]]


def passing():
    records = [ENVIRONMENT, {"kind": "method", "method": "nccl", "available": False, "reason": "no GPU"}]
    for method, scale in {"shm": 1, "tcp": 8, "mpi": 2}.items():
        records += [check(method, dtype=dtype) for dtype in ("float32", "float64", "int32", "int64")]
        records += sweep(method, scale) + training(method)
    return [*records, END]


def library(method, name, version, path="/usr/lib/lib.so", **fields):
    found = {"library": name, "version": version, "path": path, "base_method": method.partition("@")[0]}
    return {"kind": "method", "method": method, "available": True, **found, "variables": {}, **fields}


def launches(value, spread=0.01):
    return [value * (1 + spread * step) for step in (1, -2, 0, 2, -1)]


def timings(method, scale=1.0, spread=0.01, **fields):
    records = sweep(method, scale, **{"verified": True, **fields})
    return [{"launches_us": launches(each["time_us"], spread), **each} for each in records]


def rate(value):
    return {"samples_per_second": value, "launches_samples_per_second": launches(value)}


def accumulation(method, value, passes=4, **fields):
    job = {"model": "mlp", "ranks": 2, "micro_batch": 32, "passes": passes, "bucket_bytes": 1 << 20}
    return {"kind": "accumulation", "method": method, **job, **rate(value), **fields}


def trained(method, value, model="resnet20", purpose="throughput", **fields):
    job = {"model": model, "purpose": purpose, "ranks": 2, "settings": {"batch": 64}}
    return {"kind": "training", "method": method, **job, "weights_digest": "00ff", **rate(value), **fields}


def kills(method, milliseconds, ranks=4, state=1 << 20, **fields):
    job = {"ranks_before": ranks, "ranks_after": ranks - 1, "state_bytes": state, "verified": True}
    reset = {"kind": "reset", "method": method, **job, "recovery": "in_place", **fields}
    return [{**reset, "recovery_ms": time} for time in launches(milliseconds, 0.05)]


def benchmarks(method, scale, recovery="in_place"):
    """All that `qualify` measures of a method that takes `scale` times as long to communicate."""
    records = [check(method), *timings(method, scale)]
    for passes in (1, 2, 4, 8):
        others = {"alone_samples_per_second": 20000.0, "exposed_us": 400.0 * scale}
        records.append(accumulation(method, 20000 / (1 + scale / 8 / passes), passes, **others))
    records += [trained(method, 400 - scale), trained(method, 9000 - 300 * scale, "mlp")]
    records.append(trained(method, 77.0, purpose="exact"))
    least = 900 if recovery == "restart" else 3
    for ranks, state in itertools.product((2, 4), (1 << 20, 16 << 20)):
        records += kills(method, least + scale * ranks * (1 + state / 4e6), ranks, state, recovery=recovery)
    for asked in (6, 30, 60):
        job = {"model": "mlp", "ranks": 4, "kills_per_minute": asked, "kills": 3, "recovery": recovery}
        records.append({"kind": "goodput", "method": method, **job, "share": 1 / (1 + asked * least / 4e4)})
    return records


def qualified():
    """Lockstep's engines, two builds of Open MPI of which one is wrong, and Intel MPI."""
    return [
        ENVIRONMENT,
        library("shm", "Lockstep", "0.1.0"),
        library("tcp", "Lockstep", "0.1.0"),
        library("mpi", "Open MPI", "4.1.4"),
        library("mpi@/opt/ompi5", "Open MPI", "5.0.11", "/opt/ompi5/lib/libmpi.so"),
        library("mpich@/opt/intel", "Intel MPI", "2021.17", "/opt/intel/lib/libmpi.so"),
        {"kind": "method", "method": "nccl", "available": False, "reason": "no GPU"},
        {"kind": "not_tested", "stage": "all", "method": "nccl", "reason": "no GPU"},
        *({"kind": "not_tested", "stage": stage, "reason": "not asked for"} for stage in ("links", "drill")),
        *benchmarks("shm", 1),
        *benchmarks("tcp", 8),
        *benchmarks("mpi", 2, "restart"),
        *benchmarks("mpi@/opt/ompi5", 3, "restart"),
        *benchmarks("mpich@/opt/intel", 1.5, "restart"),
        *training(purpose="accuracy"),
        check("mpi", "known", dtype="uint8", known_bug="sums saturate"),
        check("mpi@/opt/ompi5", "fail", dtype="int8", detail="expected 3, got 4"),
        {**END, "status": "fail"},
    ]


def everything():
    """Every kind that the page draws, with a failure and a known bug."""
    reset = {"kind": "reset", "method": "shm", "recovery_ms": 30, "detect_ms": 4, "reform_ms": 15}
    return [
        *passing()[:-1],
        check("mpi", "fail", dtype="int8", rank=1, host="node1", count=91, detail="expected 3, got 4"),
        check("mpi", "known", dtype="uint8", known_bug="sums saturate", repeat="lockstep check --count 91"),
        *[
            timing("gloo", size, 9 + size / 500, time_low_us=7 + size / 600, time_high_us=12 + size / 400)
            for size in SIZES
        ],
        *[
            {
                "kind": "limit",
                "name": "memory copy",
                "bytes": size,
                "time_us": 0.05 + size / 9000,
                "busbw": 9.0,
            }
            for size in SIZES
        ],
        *[
            {
                "kind": "accumulation",
                "method": "tcp",
                "model": "mlp",
                "ranks": 2,
                "passes": k,
                "samples_per_second": 9000 - 4000 / k,
            }
            for k in (1, 2, 4, 8)
        ],
        {**reset, "step": 30, "ranks_before": 4, "ranks_after": 3},
        {**reset, "step": 70, "ranks_before": 3, "ranks_after": 4, "transfer_ms": 9},
        {
            "kind": "shard",
            "name": "check.shm",
            "method": "shm",
            "status": "pass",
            "seconds": 21,
            "timeout_seconds": 60,
        },
        {"kind": "audit", "check": "replicas", "status": "pass", "message": "equal at every step"},
        {"kind": "note", "method": "mpi", "message": "max drops NaN"},
        {"kind": "not_tested", "stage": "check", "method": "shm", "reason": "counts past 2^31"},
        {"kind": "cable", "from": "node1", "to": "node2"},
        library("shm", "Lockstep", "0.1.0"),
        *(each for each in benchmarks("shm", 1) if each["kind"] not in ("check", "timing")),
        *cluster(["node1", "node2", "node3"]),
        {**END, "status": "fail"},
    ]
