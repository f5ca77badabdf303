"""The command line."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import lcmjax as lj
from lcmjax.cli import main

QUICK = ["--classes", "1-2", "--starts", "8", "--tests"]
FIT = ["fit", "survey.csv", "--items", *"abcde", "--classes", "2", "--starts", "12"]
SAVED = Path(__file__).parent / "saved"


@pytest.fixture(autouse=True)
def cache_calls(tmp_path, monkeypatch):
    """A real cache would stay on for the rest of the process."""
    calls = []
    monkeypatch.setattr(lj, "enable_cache", lambda: calls.append(()))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return calls


@pytest.fixture
def command(capsys):
    def command(*arguments):
        status, (out, err) = main([str(argument) for argument in arguments]), capsys.readouterr()
        return status, out.replace(",", ""), err

    return command


@pytest.fixture
def run(command):
    def run(data, *arguments):
        data.to_csv("survey.csv", index=False)
        return command("enumerate", "survey.csv", *arguments)

    return run


@pytest.fixture
def written(survey):
    survey.to_csv("survey.csv", index=False)


def test_a_frequency_table_gives_the_published_fits(run):
    status, out, _ = run(lj.datasets.role_conflict(), "--items", *"ABCD", "--frequencies", "count", *QUICK)
    assert status == 0
    assert all(text in out for text in ("n = 216", "-543.65", "-504.4"))


def test_missing_codes_are_blanked(run, survey, lca):
    assert f"{lca.criteria['BIC']:.2f}" in run(survey.fillna(9999), "--items", *"abcde", "--missing", "9999", *QUICK)[1]


def test_negative_missing_codes_are_not_taken_for_options(run, survey, lca):
    assert f"{lca.criteria['BIC']:.2f}" in run(survey.fillna(-99), "--items", *"abcde", "--missing", "-99", *QUICK)[1]


def test_items_of_three_kinds(run, people, mixed):
    model = ["--items", "agree", "--continuous", "score", "--variances", "free", "--counts", "visits", "calls"]
    assert f"{mixed.criteria['BIC']:.2f}" in run(people, *model, *QUICK)[1]


@pytest.mark.slow
def test_several_structures_share_one_table(run, scores):
    _, out, _ = run(scores, "--continuous", *"xyz", "--variances", "free", "--covariances", "zero", "free", *QUICK)
    for covariances in ("zero", "free"):
        fit = lj.LPA(list("xyz"), 2, variances="free", covariances=covariances).fit(scores, starts=8)
        assert f"{fit.criteria['BIC']:.2f}" in out


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--items", "a", "b"], "--missing 9999"),
        (["--items", "a", "q"], "'q'"),
        (["--items", "a", "age"], "'age'"),
        (["--continuous", "region"], "'region'"),
        (["--items", "a", "--variances", "free"], "--continuous"),
        ([], "--items"),
    ],
)
def test_bad_input_is_one_line_and_status_two(run, survey, arguments, named):
    status, out, err = run(survey.fillna(9999), *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert named in err


@pytest.mark.parametrize(
    ("name", "write", "options"),
    [
        ("s.dat", lambda data, name: data.to_csv(name, sep=" ", na_rep="*", header=False), ["--names", "n", *"abcde"]),
        ("s.xlsx", lambda data, name: data.to_excel(name, sheet_name="2020"), ["--sheet", "2020"]),
        ("s.parquet", lambda data, name: data.to_parquet(name), []),
        ("s.dta", lambda data, name: data.to_stata(name), []),
        (
            "s.csv",
            lambda data, name: Path(name).write_text("é\n" + data.to_csv(sep=";", decimal=","), "cp1252"),
            ["--encoding", "cp1252", "--decimal", ",", "--skip-rows", "1"],
        ),
    ],
)
def test_other_formats(command, survey, lca, name, write, options):
    write(survey[list("abcde")], name)
    assert f"{lca.criteria['BIC']:.2f}" in command("enumerate", name, "--items", *"abcde", *options, *QUICK)[1]


def test_odd_names_stay_text_in_every_report(run, survey, lca):
    items, outputs = ["<script>", "=1+1", *"cde"], ["--report", "r.html", "r.xlsx", "r.tex", "--csv", "r.csv"]
    data = survey.rename(columns=dict(zip("abcde", items, strict=True)))
    assert run(data, "--items", *items, *outputs, "--save", "r.lcm", *QUICK)[0] == 0
    page = Path("r.html").read_text("utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert page.count("<img") + page.count("<svg") == 2
    cells = [cell for sheet in openpyxl.load_workbook("r.xlsx") for row in sheet for cell in row]
    assert {cell.data_type for cell in cells if str(cell.value).startswith("=1+1")} == {"s"}
    assert r"\toprule" in Path("r.tex").read_text("utf-8")
    assert pd.read_csv("r.csv")["loglik"][1] == pytest.approx(lca.loglik) == lj.load("r.lcm")[2].loglik


@pytest.mark.slow
@pytest.mark.usefixtures("written")
@pytest.mark.parametrize("method", ["one-step", "three-step"])
def test_covariates_give_what_python_gives(command, survey, lca, method):
    assert command(*FIT, "--covariates", "age", "C(region)", "--method", method, "--csv", "p.csv")[0] == 0
    if method == "one-step":
        expected = lj.LCA(list("abcde"), 2, covariates="age + C(region)").fit(survey, starts=12)
    else:
        expected = lj.three_step(lca, survey, covariates="age + C(region)")
    found = pd.read_csv("p.csv", index_col="name")[["estimate", "se"]]
    pd.testing.assert_frame_equal(found, expected.parameters()[["estimate", "se"]], check_index_type=False)


@pytest.mark.slow
def test_outcomes_lose_their_missing_codes_and_both_steps_are_saved(command, survey, lca):
    survey.assign(age=survey["age"].mask(survey.index < 9, 9999)).to_csv("survey.csv", index=False)
    saves = ["--save", "first.lcm", "--save-step", "last.lcm", "--report", "r.html"]
    status, out, _ = command(*FIT, "--outcomes", "age", "--missing", "9999", *saves)
    assert (status, "BCH" in out) == (0, True)
    assert lj.load("first.lcm").loglik == pytest.approx(lca.loglik)
    assert lj.load("last.lcm").left_out == {"age missing": 9}


@pytest.mark.usefixtures("written")
@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--csv", "survey.csv"], "would replace the input"),
        (["--save", "link"], "would replace the input"),
        (["--save", "a.csv", "--csv", "a.csv"], "would replace the file of"),
        (["--report", "r.pdf"], ".html"),
        (["--csv", "absent/p.csv"], "no folder"),
        (["--save", "."], "is a folder"),
        (["--save-step", "s.lcm"], "--save"),
        (["--method", "bch"], "--covariates"),
        (["--outcomes", "age", "--method", "one-step"], "one more item"),
        (["--covariates", "log(agee)"], "Did you mean 'age'"),
        (["--outcomes", "age ~ q"], "'q'"),
        (["--sheet", "1"], "sheet does not apply"),
    ],
)
def test_a_fit_is_refused_before_it_starts(command, arguments, named):
    os.link("survey.csv", "link")
    status, out, err = command(*FIT, *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert named in err


def test_scores_are_the_posteriors_beside_the_kept_columns(command, survey, lca):
    named = lca.relabel(names=["=High", "Low"])
    named.save("fit.lcm")
    new = survey.head(3).assign(id=["007", "=1+1", "NA"], latent_class="mine")
    new.loc[2, list("abcde")] = np.nan
    new.fillna(9).to_csv("new.csv", index=False)
    _, out, _ = command("score", "fit.lcm", "new.csv", "--id", "id", "latent_class", "--missing", "9", "--csv", "s.csv")
    scores = pd.read_csv("s.csv", keep_default_na=False, na_values="")
    assert scores["id"].tolist() == ["007", "'=1+1", "NA"]
    assert scores["latent_class_"].str.lstrip("'").tolist()[:2] == named.predict(new).tolist()[:2]
    np.testing.assert_allclose(scores[["prob_=High_", "prob_Low_"]], lca.predict_proba(new))
    assert "No class for 1 " in out


def test_scoring_warns_once_of_a_missing_code_that_was_not_given(command, people, mixed):
    mixed.save("fit.lcm")
    people.fillna({"visits": 999}).to_csv("new.csv", index=False)
    status, out, _ = command("score", "fit.lcm", "new.csv", "--csv", "s.csv")
    assert (status, out.count("Warning: Column 'visits' holds 999")) == (0, 1)


@pytest.mark.parametrize(
    ("saved", "arguments", "said"),
    [
        (SAVED / "enumeration.lcm", ["--classes", "2"], "Wrote 50 rows"),
        (SAVED / "enumeration.lcm", [], "[1, 2]"),
        (SAVED / "fit.lcm", ["--classes", "2"], "is one fit"),
        (SAVED / "step.lcm", [], "first step"),
        ("new.csv", [], "not saved by lcmjax"),
    ],
)
def test_what_can_be_scored(command, saved, arguments, said):
    lj.datasets.simulated_attitudes(50).to_csv("new.csv", index=False)
    status, out, err = command("score", saved, "new.csv", "--csv", "s.csv", *arguments)
    assert said in out + err
    assert status == (0 if out else 2)


def test_long_data_are_scored_by_person_and_wave(command):
    long = lj.datasets.simulated_attitudes(4).assign(id=["01", "01", "09", "09"], wave=[1, 2, 1, 2])
    long.to_csv("new.csv", index=False)
    assert command("score", SAVED / "transitions.lcm", "new.csv", "--missing", "9", "--csv", "s.csv")[0] == 0
    scores, fit = pd.read_csv("s.csv", dtype={"id": str}), lj.load(SAVED / "transitions.lcm")
    assert scores["id"].tolist() == ["01", "09"]
    np.testing.assert_allclose(scores[["prob_1@2", "prob_2@2"]], fit.predict_proba(long)[2])


def test_the_cache_is_on_unless_it_is_declined(command, cache_calls):
    command(*FIT, "--no-cache")
    assert not cache_calls
    command(*FIT)
    assert cache_calls


@pytest.mark.parametrize(("error", "status"), [(lj.FitError("why"), 1), (ImportError("why"), 2), (TypeError("why"), 3)])
def test_an_error_has_a_traceback_only_on_request(command, monkeypatch, error, status):
    def fail(*args, **options):
        raise error

    monkeypatch.setattr(lj, "read_data", fail)
    found, _, err = command(*FIT)
    assert (found, err.count("\n"), "why" in err) == (status, 1, True)
    with pytest.raises(type(error)):
        command(*FIT, "--traceback")


@pytest.mark.parametrize("name", [[], ["demo"], ["enumerate"], ["fit"], ["score"]])
def test_help_has_examples_and_statuses(capsys, name):
    with pytest.raises(SystemExit, match="0"):
        main([*name, "--help"])
    assert {"examples:", "exit status:"} <= {*capsys.readouterr().out.splitlines()}


def test_an_absent_file_is_named(tmp_path, capsys):
    assert main(["enumerate", str(tmp_path / "absent.csv"), "--items", "a"]) == 2
    assert "absent.csv" in capsys.readouterr().err


@pytest.mark.parametrize("classes", ["0-3", "4-2", "three", "1-99999999999"])
def test_a_bad_range_of_classes(classes, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["demo", "--classes", classes])
    assert repr(classes) in capsys.readouterr().err


def test_the_demo_finds_its_four_simulated_classes(capsys):
    assert main(["demo", "--classes", "3-4", "--starts", "12", "--tests"]) == 0
    out = capsys.readouterr().out
    assert out.startswith("Simulated")
    assert "Latent class analysis with 4 classes" in out


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_run_with_status_130(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    # A shell starts background jobs with SIGINT ignored, and their children inherit that.
    script = (
        "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); runpy.run_module('lcmjax')"
    )
    command = [sys.executable, "-u", "-c", script, "demo", "--starts", "5000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1)
            process.send_signal(signal.SIGINT)
            _, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, err.strip()) == (130, "lcmjax: interrupted")
    assert Path("cache/lcmjax").is_dir()
