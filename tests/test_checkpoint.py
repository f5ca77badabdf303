"""Runs that resume give the results of those that never stopped, and other runs are refused."""

import multiprocessing
import os
import signal

import pandas as pd
import pytest

import lcmjax as lj
from lcmjax.engine.checkpoint import digest

ITEMS = list("abcde")
LCA, VALUES = lj.LCA(ITEMS, 2), {"share#1": 0.4, "prob[*=1]#1": 0.25, "prob[*=1]#2": 0.75}


def make(values=VALUES, n=600, then=lambda fit: fit.loglik, **options):
    return lj.Study(lj.Population(LCA, values, **options), {"n": n}, {"a": lj.Analysis(starts=6, then=then)})


def stamps(folder):
    """A file that is written again is a new one."""
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.glob("*.npz")}


def dies_in_a_child(fit):
    if multiprocessing.parent_process() and fit.n_obs == 601:
        os.kill(os.getpid(), signal.SIGKILL)
    return fit.loglik


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_study_that_is_killed_in_another_process_resumes(tmp_path):
    study, options = make(n=[600, 601], then=dies_in_a_child), {"seed": 1, "checkpoint": tmp_path}
    child = multiprocessing.get_context("spawn").Process(target=study.run, args=[3], kwargs=options)
    child.start()
    child.join()
    before = stamps(tmp_path)
    assert (child.exitcode, len(before)) == (-signal.SIGKILL, 1)
    assert study.run(3, **options).replicates.equals(study.run(3, seed=1).replicates)
    assert before.items() < stamps(tmp_path).items()


def test_replicates_are_added_and_a_damaged_piece_is_redone(tmp_path):
    study = make()
    study.run(51, seed=1, checkpoint=tmp_path)
    before, expected = stamps(tmp_path), study.run(53, seed=1).replicates
    assert study.run(53, seed=1, checkpoint=tmp_path).replicates.equals(expected)
    (new,) = [tmp_path / name for name, _ in stamps(tmp_path).items() - before.items()]
    new.write_bytes(new.read_bytes()[:200])
    assert study.run(53, seed=1, checkpoint=tmp_path).replicates.equals(expected)


@pytest.mark.parametrize(
    ("changes", "seed", "named"),
    [
        ({}, 2, "seed"),
        ({"n": {"small": 601}}, 1, "conditions"),
        ({"values": VALUES | {"share#1": 0.4001}}, 1, "populations"),
        ({"missing": 1e-6}, 1, "populations"),
        ({"then": lambda fit: fit.entropy}, 1, "analyses"),
    ],
)
def test_another_study_is_refused(tmp_path, changes, seed, named):
    make(n={"small": 600}).run(1, seed=1, checkpoint=tmp_path)
    with pytest.raises(ValueError, match=rf"with other {named}\."):
        make(**{"n": {"small": 600}} | changes).run(1, seed=seed, checkpoint=tmp_path)


def test_pieces_of_an_unknown_run_are_refused(tmp_path):
    make().run(1, seed=1, checkpoint=tmp_path)
    manifest = tmp_path / "checkpoint.json"
    with pytest.raises(ValueError, match="is a file"):
        make().run(1, seed=1, checkpoint=manifest)
    manifest.write_text("{")
    with pytest.raises(ValueError, match="damaged"):
        make().run(1, seed=1, checkpoint=tmp_path)
    manifest.unlink()
    with pytest.raises(ValueError, match="to say whose"):
        make().run(1, seed=2, checkpoint=tmp_path)


@pytest.mark.parametrize(
    "script",
    [
        "limit = {}\ndef f(): return limit",
        "limits = dict(low={})\ndef f(): return (lambda: limits['low'])()",
        "def g(): return {}\ndef f(): return g() + f()",
        "def f(*, limit={}): return limit",
        "f = (lambda limit: lambda: limit)({})",
        "class C:\n  def __call__(self): return self.limit\nf = C(); f.limit = {}",
        "class C:\n  def g(self): return {}\nf = C().g",
    ],
)
def test_a_function_counts_by_what_it_reads(script):
    scopes = [{}, {}, {}]
    for scope, limit in zip(scopes, (1, 1, 2), strict=True):
        exec(script.format(limit), scope)
    first, same, other = (digest(scope["f"]) for scope in scopes)
    assert first == same != other


def test_an_enumeration_resumes_with_its_bootstrap_tests(survey, tmp_path):
    def table(data=survey, **changes):
        options = {"starts": 12, "tests": ("vlmr", "blrt"), "blrt_draws": 4, "blrt_starts": 4, "checkpoint": tmp_path}
        return lj.enumerate_classes(lj.LCA(ITEMS), data, [1, 2], **options | changes).fits

    expected = table(checkpoint=None)
    pd.testing.assert_frame_equal(table(), expected, check_exact=True)
    whole = stamps(tmp_path)
    for name in sorted(whole)[::2]:
        (tmp_path / name).unlink()
    kept = stamps(tmp_path)
    pd.testing.assert_frame_equal(table(), expected, check_exact=True)
    assert stamps(tmp_path).keys() == whole.keys()
    assert kept
    assert kept.items() < stamps(tmp_path).items()
    with pytest.raises(ValueError, match="other settings"):
        table(seed=1)
    with pytest.raises(ValueError, match="other data"):
        table(survey.iloc[1:])
