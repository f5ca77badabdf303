"""Saved results: what comes back, what the file holds, and what is refused."""

import copy
import json
import pickle
import zipfile
from contextlib import suppress
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from pandas.testing import assert_frame_equal

import lcmjax as lj

SAVED = Path(__file__).parent / "saved"
ITEMS = list("abcde")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.lcm"


@pytest.fixture
def reloaded(path):
    def reloaded(result, *args, **options):
        result.save(path)
        return lj.load(path, *args, **options)

    return reloaded


@pytest.fixture
def edited(path):
    """Opens the stored fit after one replacement in its document."""

    def edited(old, new):
        with zipfile.ZipFile(SAVED / "fit.lcm") as source, zipfile.ZipFile(path, "w") as target:
            assert json.dumps(old).encode() in source.read("lcmjax.json")
            for name in source.namelist():
                target.writestr(name, source.read(name).replace(json.dumps(old).encode(), json.dumps(new).encode()))
        return lj.load(path)

    return edited


def drawn(result):
    lines = [line.get_xydata().tolist() for ax in np.ravel(result.plot()) for line in ax.lines]
    pyplot.close("all")
    return str(lines)


def assert_same(found, expected):
    assert found.summary() == expected.summary()
    assert_frame_equal(found.parameters(), expected.parameters())
    assert_frame_equal(found.classification(), expected.classification())


@pytest.mark.parametrize(
    ("name", "rows"), [("lca", "survey"), *((n, "people") for n in ("mixed", "regressions", "factor"))]
)
def test_a_loaded_fit_prints_plots_predicts_and_tests_alike(request, reloaded, name, rows):
    fit, data = request.getfixturevalue(name), request.getfixturevalue(rows).tail(40)
    loaded, pair = reloaded(reloaded(fit)), list(fit.parameters().index[-2:])
    assert_same(loaded, fit)
    assert_same(loaded.with_errors("observed"), fit.with_errors("observed"))
    assert_frame_equal(loaded.predict_proba(data), fit.predict_proba(data))
    assert loaded.wald(equal=[pair]).statistic == pytest.approx(fit.wald(equal=[pair]).statistic)
    assert drawn(loaded) == drawn(fit)


def test_levels_and_names_of_any_type_come_back(reloaded, survey):
    data = survey.assign(a=survey["a"] == 1, b=survey["b"].map({0: "no", 1: "yes"}), d=pd.cut(survey["d"], range(4)))
    data = data.rename(columns={"c": 0, "e": "it's `e`"})
    fit = lj.LCA(["a", "b", 0, "d", "it's `e`"], 2).fit(data, starts=12)
    assert_same(reloaded(fit), fit)
    assert_frame_equal(reloaded(fit).simulate(20, seed=1), fit.simulate(20, seed=1))


def test_a_survey_design_comes_back(reloaded, survey):
    data = survey.assign(w=1 + survey.index % 3, school=survey.index // 20)
    fit = lj.LCA(ITEMS, 2).fit(data, starts=12, weights="w", cluster="school")
    assert_same(reloaded(fit), fit)
    assert_same(reloaded(fit, data), fit)


def test_relabelling_before_and_after_saving_agree(reloaded, lca):
    labels = {"order": [2, 1], "names": ["Low", "High"], "reference": "High", "items": {"a": "Agrees"}}
    assert_same(reloaded(lca).relabel(**labels), reloaded(lca.relabel(**labels)))
    assert "Agrees" in reloaded(lca.relabel(**labels)).summary()
    assert_same(lca.align(reloaded(lca.relabel(**labels))), lca.align(lca.relabel(**labels)))


def test_the_data_give_back_what_needs_the_rows(reloaded, lca, survey):
    with pytest.raises(lj.DataError, match=r"load\(path, data\)"):
        reloaded(lca).bivariate_residuals()
    assert_frame_equal(reloaded(lca, survey[::-1]).bivariate_residuals(), lca.bivariate_residuals())
    for other in (survey[1:], survey.assign(a=1 - survey["a"])):
        with pytest.raises(lj.DataError, match="not the data of the fit"):
            reloaded(lca, other)


def test_a_loaded_fit_starts_a_search(reloaded, lca, survey):
    assert lca.model.fit(survey, init=reloaded(lca), starts=0).loglik == pytest.approx(lca.loglik)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"outcome": "age"}, {"covariates": "age + C(region)"}], ids=["bch", "ml"])
def test_a_loaded_fit_feeds_a_step_that_is_saved_in_turn(reloaded, lca, survey, options):
    step = lj.three_step(lca, survey, **options)
    loaded = reloaded(lj.three_step(reloaded(lca), survey, **options))
    assert_same(loaded, step)
    assert_same(copy.deepcopy(lj.three_step(lca, survey, **options)), step)
    if "outcome" in options:
        assert_frame_equal(loaded.contrasts(), step.contrasts())
    else:
        pd.testing.assert_series_equal(loaded.criteria, step.criteria)


def test_an_enumeration_keeps_its_names_and_failures(reloaded, survey):
    with pytest.warns(lj.FitWarning, match="too few"):
        search = lj.enumerate_classes({"M": lj.LCA(ITEMS)}, survey, [2, 500], starts=12, tests=())
    loaded = reloaded(search)
    assert loaded.summary() == search.summary()
    assert_same(loaded.best(), search["M", 2])
    with pytest.raises(lj.FitError, match="too few"):
        loaded["M", 500]


@pytest.mark.slow
def test_a_users_family_is_not_taken_for_a_built_in_one(reloaded, people):
    class Poisson(lj.Distribution):
        parameters = {"rate": "positive"}  # noqa: RUF012

        def log_density(self, y, rate):
            return y * jnp.log(rate) - rate

        def guess(self, y):
            return {"rate": y.mean()}

        def sample(self, rng, rate):
            return rng.poisson(rate)

    fit = lj.Mixture(Poisson(["calls"]), 1).fit(people, starts=2)
    with pytest.raises(lj.DataError, match=r"families=\[Poisson\]"):
        reloaded(fit)
    assert_same(reloaded(fit, families=[Poisson]), fit)


def test_a_fit_survives_pickling(reloaded, lca):
    for fit in (lca, reloaded(lca)):
        assert_same(pickle.loads(pickle.dumps(fit)), lca)
    assert_frame_equal(copy.deepcopy(lca).predict_proba(), lca.predict_proba())


def test_a_file_does_not_grow_with_the_rows(path, mixed, people):
    def sizes(result):
        result.save(path)
        with zipfile.ZipFile(path) as file:
            return {own.filename: own.file_size for own in file.infolist()}

    small, large = sizes(mixed.model.fit(people[:300], starts=8)), sizes(mixed)
    assert small.pop("lcmjax.json") == pytest.approx(large.pop("lcmjax.json"), abs=30)
    assert sum(small.values()) == pytest.approx(sum(large.values()), abs=300)


def test_the_stored_files_open_with_their_known_figures():
    fit, search, step = (lj.load(SAVED / f"{name}.lcm") for name in ("fit", "enumeration", "step"))
    person = pd.DataFrame([dict.fromkeys(fit.profiles()["variable"], 1) | {"age": 50, "region": "west"}])
    assert fit.loglik == pytest.approx(-1291.266, abs=1e-3)
    assert fit.odds_ratios()["se"].tolist() == pytest.approx([0.01397, 0.16339], abs=1e-5)
    assert fit.predict_proba(person)["Keen"][0] == pytest.approx(0.99946, abs=1e-5)
    assert search.fits["BIC"].tolist() == pytest.approx([3180.897, 2674.46], abs=1e-3)
    assert search.best().entropy == pytest.approx(0.83815, abs=1e-5)
    assert step.means()["se"].tolist() == pytest.approx([0.43673, 0.60976], abs=1e-5)
    moves = lj.load(SAVED / "transitions.lcm")
    assert moves.transitions()["se"].tolist() == pytest.approx([0.04451, 0.04451, 0.05452, 0.05452], abs=1e-5)
    assert all(result.summary() for result in (fit, search, step, moves))


def test_a_damaged_file_is_refused_or_unharmed(path):
    content, loglik = (SAVED / "fit.lcm").read_bytes(), lj.load(SAVED / "fit.lcm").loglik
    for cut in range(0, len(content), 211):
        path.write_bytes(content[:cut])
        with pytest.raises(lj.DataError, match="damaged"):
            lj.load(path)
        path.write_bytes(content[:cut] + bytes([content[cut] ^ 255]) + content[cut + 1 :])
        with suppress(lj.DataError):
            assert lj.load(path).loglik == loglik


@pytest.mark.parametrize(
    ("version", "kind", "message"), [(2, "fit", "upgrade lcmjax"), (1, "other", "not saved by lcmjax")]
)
def test_a_newer_or_foreign_file(path, version, kind, message):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("lcmjax.json", json.dumps({"format": "lcmjax", "version": version, "kind": kind, "content": 0}))
    with pytest.raises(lj.DataError, match=message):
        lj.load(path)


@pytest.mark.parametrize(
    "term",
    [
        "print(age)",
        {"term": [["print(age)", "python"]]},
        {"term": [["center(age).__class__", "python"]]},
        {"term": [["np.load(age)", "python"]]},
        {"term": [["I([print(1) for _ in age])", "python"]]},
        {"term": [["""center(age, '"+str(print(1))]#')""", "python"]]},
    ],
    ids=str,
)
def test_a_formula_in_a_file_cannot_run_code(edited, term):
    with pytest.raises(lj.DataError, match=r"could run code|not a term"):
        edited({"term": [["center(age)", "python"]]}, term)


def test_a_failed_save_leaves_the_old_file(path, lca):
    path.write_text("old")
    with pytest.raises(TypeError, match="cannot be saved"):
        lca.relabel(items={"a": object()}).save(path)
    assert [(own.name, own.read_text()) for own in path.parent.iterdir()] == [(path.name, "old")]


def test_a_value_that_was_declared_real_stays_so(reloaded, people):
    data = people.assign(score=people["score"].mask(people.index < 3, 99))
    fit = lj.LPA(["score"], 1).fit(data, not_missing=[99])
    assert_frame_equal(reloaded(fit).predict_proba(data), fit.predict_proba(data))
