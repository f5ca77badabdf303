"""Time workloads beside their peers: python -m benchmarks A B"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
import warnings

import lcmjax as lj
from benchmarks.workloads import WORKLOADS


def child(name, errors):
    """Runs in a new process, and answers each line of its input with a fit from a new seed."""
    warnings.simplefilter("ignore")
    workload = WORKLOADS[name]
    data = workload.data()
    for seed, _ in enumerate(sys.stdin):
        began = time.perf_counter()
        results = workload.ours(data, seed)
        fitted, fits = time.perf_counter(), [result for result in results if isinstance(result, lj.Fit)]
        logliks = [fit.loglik for fit in fits] or results
        report = {
            "seconds": fitted - began,
            "logliks": logliks,
            "steps": sum(int(f.starts["steps"].sum()) for f in fits),
        }
        if errors and seed:
            for fit in fits:
                fit.parameters()
            report["errors"] = time.perf_counter() - fitted
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        report["memory"] = peak / (1e9 if sys.platform == "darwin" else 1e6)
        print(json.dumps(report), flush=True)


def show(label, seconds, logliks, extra=""):
    print(f"  {label:<28}{seconds:9.2f} s  {' '.join(f'{value:.3f}' for value in logliks)}  {extra}", flush=True)


def next_fit(process):
    print(file=process.stdin, flush=True)
    if not (line := process.stdout.readline()):
        raise SystemExit(process.wait())
    return json.loads(line)


def time_warm(process):
    run = next_fit(process)
    notes = [f"{run['steps']:,} steps"] * bool(run["steps"]) + [f"{run['memory']:.2f} GB"]
    notes += [f"standard errors {run['errors']:.2f} s"] if "errors" in run else []
    show("lcmjax, warm", run["seconds"], run["logliks"], ", ".join(notes))
    return run["seconds"]


def compare(name, repeats, with_peer, errors):
    workload = WORKLOADS[name]
    print(f"{name}: {workload.about}", flush=True)
    command, began = [sys.executable, "-m", "benchmarks", name, "--child"], time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command + ["--errors"] * errors, **pipes) as process:
        first = next_fit(process)
        cold = time.perf_counter() - began
        show("lcmjax, cold", cold, first["logliks"], f"{first['memory']:.2f} GB")
        warm = [time_warm(process) for _ in range(repeats)]
        if with_peer and (peer := workload.peer(workload.data())):
            show(*peer)
            # A shared machine changes its pace, so our fits stand on both sides of the peer's.
            warm += [time_warm(process) for _ in range(repeats)]
            median = statistics.median(warm or [first["seconds"]])
            print(
                f"  ratio: warm {peer.seconds / median:.1f}x (median {median:.2f} s), cold {peer.seconds / cold:.1f}x"
            )
        elif with_peer:
            print("  no peer")


parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("workloads", nargs="+", choices=WORKLOADS, metavar="WORKLOAD", help=", ".join(WORKLOADS))
parser.add_argument("--repeats", type=int, default=3, help="warm fits before the peer, and again after it (default: 3)")
parser.add_argument("--no-peers", action="store_true")
parser.add_argument("--errors", action="store_true", help="also time standard errors; the first of these compiles")
parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
arguments = parser.parse_args()
for chosen in arguments.workloads:
    if arguments.child:
        child(chosen, arguments.errors)
    else:
        compare(chosen, arguments.repeats, not arguments.no_peers, arguments.errors)
