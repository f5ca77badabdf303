"""Time a first fit and each notebook's analysis in a new process: python -m benchmarks.first_minute [names]"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
ANALYSES = [
    "attitude_transitions",
    "score_profiles",
    "class_moderation",
    "two_level_outcomes",
    "transition_model_building",
]
IMPORTS = "import jax, pandas"
SMALL_FIT = """
import numpy as np, pandas as pd, lcmjax as lj
rng = np.random.default_rng(0)
data = pd.DataFrame(1 * (rng.random((500, 6)) < np.where(rng.random((500, 1)) < 0.4, 0.2, 0.8)), columns=list("abcdef"))
print(lj.LCA(data.columns, 2).fit(data).summary())
"""


def seconds(*arguments):
    """Of a new interpreter, and the last line that it prints."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        done = subprocess.run([sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
        return time.perf_counter() - began, done.stdout.rstrip().rpartition("\n")[2]


def child(name):
    """Runs the cells, and prints the programs that were compiled and the time during which any was."""
    import jax
    import matplotlib

    matplotlib.use("agg")
    spans, programs, scope = [], [], {"display": repr}

    def listen(event, began, ended, **details):
        spans.append((began, ended))
        if event.endswith("backend_compile_duration"):
            programs.append(f"{details['fun_name'][4:-1]} {ended - began:.1f}")

    jax.monitoring.register_event_time_span_listener(listen)
    for cell in json.loads((NOTEBOOKS / f"{name}.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(line for line in cell["source"] if not line.startswith("%")), scope)
    compiling, reached = 0, 0
    for began, ended in sorted(spans):
        compiling, reached = compiling + max(0, ended - max(began, reached)), max(reached, ended)
    print("\n" + json.dumps([compiling, programs]))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.first_minute", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: small, {', '.join(ANALYSES)}")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return child(arguments.child)
    for name in arguments.names or ["small", *ANALYSES]:
        if name == "small":
            pairs = [(seconds("-c", IMPORTS)[0], seconds("-c", SMALL_FIT)[0]) for _ in range(7)]
            imports, fit = map(statistics.median, zip(*pairs, strict=True))
            print(f"A small fit and its summary: {fit:.2f} s, {fit / imports:.1f} times `{IMPORTS}` ({imports:.2f} s)")
        else:
            total, line = seconds("-P", __file__, "--child", name)
            compiling, programs = json.loads(line)
            print(f"{name}: {total:.1f} s, {compiling:.1f} s of it compiling {len(programs)} programs")
            print(" ", ", ".join(programs), flush=True)
    return None


if __name__ == "__main__":
    main()
