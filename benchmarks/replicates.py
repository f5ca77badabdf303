"""Runs the replicates of a simulation on a process for each core."""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial


def keep_to_one_core(numbers):
    """Fits this small gain nothing from threads, which would only compete with the other processes."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [cores[numbers.get() % len(cores)]])


def run(replicate, description):
    """The results of `replicate(seed, number)`, as the command line asks for them, and a line on how long they took."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--replicates", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=min(os.process_cpu_count() or 1, 4))
    arguments, began = parser.parse_args(), time.perf_counter()
    context = multiprocessing.get_context("spawn")
    numbers = context.SimpleQueue()
    for number in range(arguments.processes):
        numbers.put(number)
    with ProcessPoolExecutor(arguments.processes, context, keep_to_one_core, (numbers,)) as pool:
        results = list(pool.map(partial(replicate, arguments.seed), range(arguments.replicates), chunksize=5))
    return results, f"{arguments.replicates:,} replicates in {time.perf_counter() - began:.0f} s."
