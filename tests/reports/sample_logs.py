"""Synthetic logs, printed in the layouts of the tools that `lockstep import` reads."""

import json

SIZES = [1024 << (2 * power) for power in range(6)]


def time_us(size):
    return round(20 + size / 10_000, 1)


def nccl_rows(labels="   float     sum      -1", verdict="     0", milliseconds=False, groups=2, extra=""):
    rows = []
    for size in SIZES:
        time = f"{time_us(size) / 1000:7.3f}" if milliseconds else f"{time_us(size):7.2f}"
        algbw = size / time_us(size) / 1e3
        group = f"  {time}  {algbw:6.2f}  {1.5 * algbw:6.2f}  {verdict}{extra}"
        rows.append(f"{size:12}  {size // 4:12}  {labels}{group * groups}\n")
    return "".join(rows)


def devices(form="#  Rank {0:2} Group  0 Pid 10{0} on      gpu0{1} device  {0} [0000:1b:00] Synthetic GPU\n"):
    return "# Using devices\n" + "".join(form.format(rank, rank // 2) for rank in range(4))


SETTINGS = "# nThread 1 nGpus 1 minBytes 1024 maxBytes 1048576 step: 4(factor) iters: 20 validation: 1\n"
FOOTER = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 4.2 \n#\n"


def heading(labels="redop    root", verdict="#wrong", time="time"):
    group = f"     {time}   algbw   busbw  {verdict}"
    return (
        "#\n#                         out-of-place                       in-place\n"
        f"#       size         count      type   {labels}{group * 2}\n"
        f"#        (B)    (elements)   {'     (us)  (GB/s)  (GB/s)' * 2}\n"
    )


def nccl(program="all_reduce_perf", rows=None, footer=FOOTER):
    opening = "# nccl-tests version 2.17.8 nccl-headers=22902 nccl-library=22902\n"
    opening += f"# Collective test starting: {program}\n"
    return opening + SETTINGS + devices() + heading() + (nccl_rows() if rows is None else rows) + footer


def nccl_2019(labels, values, verdict="1e-07", footer=FOOTER):
    ranks = devices("#   Rank {0:2} Pid  10{0} on    gpu0{1} device  {0} [0x36] Synthetic GPU\n")
    return SETTINGS + ranks + heading(labels, "error") + nccl_rows(values, verdict) + footer


def nccl_1(
    labels="op",
    values="float     sum",
    verdict="res",
    groups=2,
    device="#   Device  {0} ->  {0} [0x0a] GPU\n",
):
    columns = f"#      bytes     N    type   {labels}{f'     time  algbw  busbw      {verdict}' * groups}\n"
    return devices(device) + "\n" + columns + nccl_rows(values, "2e-07", milliseconds=True, groups=groups)


def nccl_json(wrong=0.0, environment=("NCCL_DEBUG=INFO",)):
    def result(size):
        figures = {"time": time_us(size), "alg_bw": 2.0, "bus_bw": 3.0, "nwrong": wrong}
        labels = {"size": size, "count": size // 4, "type": "float", "redop": "sum", "root": "    -1"}
        return {**labels, "out_of_place": figures, "in_place": figures, "experiment_name": ""}

    ranks = [{"rank": rank, "group": 0, "hostname": f"gpu0{rank}", "device_info": "GPU"} for rank in (0, 2)]
    document = {
        "version": 1,
        "args": ["./build/all_reduce_perf", "-J", "out.json"],
        "env": list(environment),
        "nccl_version": 22807,
        "config": {"nthreads": 1, "ngpus": 2, "blocking_collectives": "false", "devices": ranks},
        "results": [result(size) for size in SIZES],
        "out_of_bounds": {"count": int(wrong), "okay": "false" if wrong else "true"},
        "errors": [""],
    }
    return json.dumps(document) + "\n"


def rccl_json():
    labels = {"name": "AllReduce", "ranks": 4, "type": "float", "redop": "sum", "inPlace": 0}
    results = [
        {**labels, "size": size, "time": time_us(size), "algBw": 2, "busBw": 3, "wrong": "0"}
        for size in SIZES
    ]
    return "[\n" + ",\n".join(map(json.dumps, results)) + "\n]\n"


def osu(title="MPI Allreduce Latency", columns="Avg Latency(us)", cells="{0:20.2f}"):
    rows = "".join(f"{size:<10}{cells.format(time_us(size), size / time_us(size))}\n" for size in SIZES)
    return f"\n# OSU {title} Test v7.4\n# Size       {columns}\n{rows}"


def imb(name="Allreduce", defects="", ending="\n\n# All processes entering MPI_Finalize\n"):
    rows = "".join(
        f"{size:13}         1000{1:13.2f}{999:13.2f}{time_us(size):13.2f}{defects}\n" for size in SIZES
    )
    return (
        "#----------\n#    Intel(R) MPI Benchmarks 2021.7, MPI-1 part\n#----------\n"
        "# MPI_Datatype for reductions    :   MPI_FLOAT\n# MPI_Op                         :   MPI_SUM\n\n"
        f"#----------\n# Benchmarking {name} \n# #processes = 4 \n#----------\n"
        f"       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]{defects and '  defects'}\n"
        f"{rows}{ending}"
    )


def oneccl(check="last", backend="host", ending="\n# All done\n"):
    rows = "".join(
        f"{size:14}{size // 4:14}            16{1:14.2f}{999:14.2f}{time_us(size):14.2f}       0.59\n"
        for size in SIZES
    )
    return (
        f"options:\n  processes:      4\n  backend:        {backend}\n  check:          {check}\n"
        "  inplace:        0\n  collectives:    allreduce \n\ndatatype: float32\nreduction: sum\n\n"
        "#----------\n# Benchmarking: allreduce \n# #processes: 4\n#----------\n\n"
        "        #bytes   #elem_count  #repetitions   t_min[usec]   t_max[usec]   t_avg[usec]  stddev[%]\n"
        f"{rows}{ending}"
    )


def hccl():
    """Its times are milliseconds, whatever the heading says."""
    rows = "".join(
        f"{size:<14}{size // 4:<14}float         sum           {time_us(size) / 1e3:<14.3f}"
        f"{size / time_us(size) / 1e3:<14.6f}{1.5 * size / time_us(size) / 1e3:<14.6f}\n"
        for size in SIZES
    )
    return (
        "########\n[SUMMARY REPORT]\n(src!=dst, collective=all_reduce, iterations=10)\n\n"
        "size          count         type          redop         time          algo_bw       nw_bw\n"
        f"(B)           (elements)                                (us)          (GB/s)        (GB/s)\n{rows}"
    )


def hccl_one_size(size, factor=1.5):
    megabytes = size / time_us(size)
    return (
        f"[BENCHMARK] hcclAllReduce(src!=dst, count={size // 4}, dtype=float, iterations=10)\n"
        f"[BENCHMARK]     NW Bandwidth   : {factor * megabytes:.3f} MB/s\n"
        f"[BENCHMARK]     Algo Bandwidth : {megabytes:.3f} MB/s\n"
    )


def ucc(collective="Allreduce", factor=None, memory="host", ending="Total time: 1.5 ms\n", times=time_us):
    """With a factor, it has the bandwidths of -F."""
    settings = {"Collective:": collective, "Memory type:": memory, "Datatype:": "float32"}
    settings |= {"Reduction:": "sum" if "educe" in collective else "N/A", "Inplace:": 0}
    text = "".join(f"{name:24}{value}\n" for name, value in settings.items())
    text += "".join(
        f"{name:24}\n{'  small':24}100\n{'  large':24}20\n" for name in ("Warmup:", "Iterations:")
    )
    text += f"\n{'Count':>12}{'Size':>12}{'Time, us':>24}{'Bandwidth, GB/s' if factor else '':>42}\n"
    text += f"{'avg':>36}{'min':>12}{'max':>12}{'         avg         max         min' if factor else ''}\n"
    for size in SIZES:
        spread = [times(size) * scale for scale in (1, 0.5, 2)]
        cells = [f"{time:12.2f}" for time in spread]
        cells += [f"{factor * size / time / 1e3:12.2f}" for time in spread if factor]
        if factor and collective in ("Gather", "Scatter"):
            cells[3:5] = [f"{'N/A':>12}"] * 2
        text += f"{size // 4:12}{size:12}{''.join(cells)}\n"
    return text + ending


def nccom_results(columns=("time:avg(us)",), giga=1e9, factor=1.5, times=time_us):
    return [
        {"size(B)": size, "count(elems)": size, "type": "uint8"}
        | {column: times(size) * (2 if "p9" in column else 1) for column in columns}
        | {"algbw(GB/s)": (algbw := size / times(size) * 1e6 / giga), "busbw(GB/s)": factor * algbw}
        for size in SIZES
    ]


def nccom(results=None, ending="Avg bus bandwidth:\t3.1000GB/s\n"):
    results = results or nccom_results()
    rows = [
        [f"{cell:.2f}" if isinstance(cell, float) else cell for cell in result.values()] for result in results
    ]
    return "".join("".join(f"  {cell:>14}" for cell in row) + "\n" for row in [results[0], *rows]) + ending


def nccom_json():
    return json.dumps({"config": {}, "results": nccom_results()}) + "\n"


def ds_bench(collective="all_to_all", ranks=4, raw=False, unit="Gbps", times=time_us):
    share = (ranks - 1) / ranks
    factors = {"all_reduce": (2, 2 * share), "all_gather": (ranks, ranks - 1), "all_to_all": (1, share)}
    rows = [
        ["Size (Bytes)", "Description", "Duration" + " (us)" * raw, f"Throughput ({unit})", f"BusBW ({unit})"]
    ]
    for size in SIZES:
        time, shown = times(size), f"{size / 1024} KB" if size < 1 << 20 else f"{size / 2**20} MB"
        duration = f"{time:.3f}" + " us" * (not raw) if raw or time < 1000 else f"{time / 1e3:.3f} ms"
        rate = size / time / 1e3 * (8 if unit == "Gbps" else 1)
        rates = [f"{rate * factor:.3f}" for factor in factors.get(collective, (1, 1))]
        rows.append([size if raw else shown, f"{size // 2}x2", duration, *rates])
    lines = [" ".join(f"{cell:<20}" for cell in row) + "\n" for row in rows]
    title = f"\n---- Performance of {collective} on {ranks} devices {'-' * 40}\n"
    return "".join([title, lines[0], "-" * 100 + "\n", *lines[1:]])


def google_benchmark(**first):
    entries = [
        {
            "name": f"sum/float32/{size // 4}",
            "run_type": "iteration",
            "real_time": time_us(size) * 1000 * scale,
            "cpu_time": 500.0,
            "time_unit": "ns",
            "bytes_per_second": size / 500e-9,
        }
        for size in SIZES
        for scale in (0.5, 1, 2)
    ]
    mean = {
        **entries[0],
        "name": "sum/float32/256_mean",
        "run_name": entries[0]["name"],
        "aggregate_name": "mean",
    }
    entries[0] |= first
    return (
        json.dumps(
            {"context": {"host_name": "node1", "num_cpus": 2}, "benchmarks": [*entries, mean]}, indent=2
        )
        + "\n"
    )
