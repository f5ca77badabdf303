"""Every method of a later step against NumPy, and its standard errors against refitting both steps."""

from functools import cache

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import step_oracles as oracles
from step_oracles import DATA, EVERY_OUTCOME, ITEMS, MODELS, SCHOOLS, WAVES, first_step, later_step

import lcmjax as lj

WEIGHTED, METHODS = ["bch", "modal", "proportional"], ["bch", "modal", "proportional", "ml", "two-step"]
NUDGES = (0.003, -0.003)


@pytest.fixture(autouse=True, scope="module")
def _quick_compilation():
    """These models are large and their data small, so compiling takes far longer than running."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


def single(method):
    fit = first_step("single")
    return fit, DATA, DATA, [oracles.evidence(method, oracles.item_densities(fit, DATA, ITEMS[1]), fit.proportions)]


def chain(method):
    fit = first_step("chain")
    shares = fit.prevalences().groupby("wave")["estimate"].agg(list)
    densities = {wave: oracles.item_densities(fit, DATA, items, ITEMS[1]) for wave, items in ITEMS.items()}
    return fit, DATA, DATA, [oracles.evidence(method, densities[wave], shares[wave]) for wave in WAVES]


def individuals(method):
    fit, data = first_step("two levels"), SCHOOLS.assign(x=DATA["x"])
    posteriors = fit.predict_proba(data) if method in ("modal", "proportional") else None
    densities, shares = oracles.item_densities(fit, data, ITEMS[1]), fit.prevalences()["estimate"]
    return fit, data, data, [oracles.evidence(method, densities, shares, posteriors)]


def groups(method):
    fit, units = first_step("two levels"), DATA.drop(columns=ITEMS[1]).set_index("school")
    units["x"] = units["x"].where(DATA[ITEMS[1]].notna().any(axis=1).to_numpy())
    shares = fit.group_prevalences()["estimate"].to_numpy()
    densities = np.log(fit.predict_group_proba().sort_index().to_numpy() / shares)
    data = SCHOOLS[["school", *ITEMS[1]]].join(units, on="school")
    return fit, data, units, [oracles.evidence(method, densities, shares)]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("structure", [single, individuals, groups, chain])
def test_every_method_maximises_its_objective_with_every_outcome(structure, method):
    fit, data, units, evidences = structure(method)
    waves, at = (WAVES, "@1") if structure is chain else ([None], "")
    outcome, level = {1: EVERY_OUTCOME} if at else EVERY_OUTCOME, "groups" if structure is groups else "individuals"
    step = later_step(method, fit, data, outcome, covariates="x", level=level)
    used = units["x"].notna().to_numpy() & ~np.isnan(evidences).all((0, 2))
    units, evidences, table = units[used], np.array(evidences)[:, used], step.parameters()

    def objective(values):
        values, x = values.to_dict(), units["x"].to_numpy()
        paths, of_outcomes = oracles.path_chances(values, x, waves), oracles.outcome_densities(values, units, at)
        return oracles.objective(method in WEIGHTED, paths, evidences, of_outcomes)

    assert (step.n_obs, step.loglik) == pytest.approx((used.sum(), objective(table["estimate"])), abs=1e-6)
    assert table.index[table["se"].isna()].tolist() == [f"loading[f1~f]{at}"]
    for direction in np.random.default_rng(0).normal(size=(3, len(table))):
        above, below = (objective(table["estimate"] + s * direction * table["se"].fillna(0)) for s in (1e-3, -1e-3))
        assert abs(above - below) / 2e-3 < 2e-3
    if method in WEIGHTED:
        weights = np.nan_to_num(evidences[0]) * units[["y"]].notna().to_numpy()
        means = step.means().query("variable == 'y'")
        np.testing.assert_allclose(means["estimate"], units["y"].fillna(0) @ weights / weights.sum(0), atol=1e-6)
        np.testing.assert_allclose(means["effective_n"], weights.sum(0) ** 2 / (weights**2).sum(0))
    assert step.cluster == (None if structure in (single, chain) else "school")


@cache
def nudged(name):
    """The first step refitted with each district's weights a little higher and lower, and without a nudge."""
    samples = [DATA.assign(weight=DATA["weight"] * (1 + s * (DATA["district"] == d))) for d in range(5) for s in NUDGES]
    options = {"init": first_step(name), "starts": 0, "weights": "weight", "cluster": "district"}
    return [(MODELS[name].fit(data, **options), data) for data in [DATA, *samples]]


@pytest.mark.filterwarnings("ignore:.*clusters")
@pytest.mark.parametrize("method", ["bch", "proportional", "ml", "two-step"])
@pytest.mark.parametrize("name", ["single", "chain"])
def test_standard_errors_follow_from_refitting_both_steps(name, method):
    """The nudges are too small to move anybody's assigned class."""
    outcome = {1: EVERY_OUTCOME} if name == "chain" else EVERY_OUTCOME
    table = later_step(method, *nudged(name)[0], outcome, covariates="x").parameters().dropna(subset="se")
    others = [later_step(method, *own, outcome, covariates="x", first_step="known") for own in nudged(name)[1:]]
    estimates = np.array([other.parameters()["estimate"][table.index] for other in others])
    influence = (estimates[::2] - estimates[1::2]) / (NUDGES[0] - NUDGES[1])
    np.testing.assert_allclose(table["se"], np.sqrt(5 / 4 * (influence**2).sum(0)), rtol=0.002)


@pytest.mark.parametrize("method", ["bch", "ml"])
def test_frequencies_stand_for_repeated_rows_and_rows_for_clusters_of_one(method):
    counted = DATA.assign(count=1 + np.arange(len(DATA)) % 3)
    repeated = counted.loc[counted.index.repeat(counted["count"])].reset_index(drop=True).reset_index()
    options = {"init": first_step("single"), "starts": 0, "weights": "weight"}
    fit = MODELS["single"].fit(repeated, **options)
    steps = [
        later_step(
            method,
            MODELS["single"].fit(counted, frequencies="count", **options),
            counted,
            EVERY_OUTCOME,
            covariates="x",
        ),
        later_step(method, fit, repeated, EVERY_OUTCOME, covariates="x"),
        later_step(method, fit, repeated, EVERY_OUTCOME, covariates="x", cluster="index"),
    ]
    by_count, by_row, by_cluster = (step.means()[["estimate", "se", "effective_n"]] for step in steps)
    np.testing.assert_allclose(by_count, by_row, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(by_cluster["se"], by_row["se"], rtol=1 / len(DATA))
    np.testing.assert_allclose(*(step.simple_slopes()[["x", "estimate", "se"]] for step in steps[:2]), atol=1e-5)
    assert steps[0].left_out == steps[1].left_out


def bch_weights(fit, data):
    return np.nan_to_num(oracles.evidence("bch", None, fit.proportions, fit.predict_proba(data)))


@pytest.mark.slow
def test_long_data_pool_an_outcome_over_the_waves_with_the_person_as_the_unit():
    rng, names = np.random.default_rng(2), list("abcde")
    long = pd.concat({wave: DATA[items].set_axis(names, axis=1) for wave, items in ITEMS.items()}, names=["wave", "id"])
    long = long.assign(y=np.where(rng.random(len(long)) < 0.1, np.nan, rng.normal(size=len(long)))).reset_index()
    fit = lj.LTA(lj.LCA(names, 2), id="id", time="wave").fit(long, starts=8)
    step = lj.three_step(fit, long.sample(frac=1, random_state=0), "y", first_step="known")
    y = long.pivot(index="wave", columns="id", values="y").to_numpy()[..., None]
    weights = np.nan_to_num(chain("bch")[-1]) * ~np.isnan(y)
    means = np.nansum(weights * y, (0, 1)) / weights.sum((0, 1))
    influence = np.nansum(weights * (y - means), 0) / weights.sum((0, 1))
    np.testing.assert_allclose(
        step.means()[["estimate", "se"]].T, [means, np.linalg.norm(influence, axis=0)], atol=1e-5
    )


@pytest.mark.slow
def test_known_groups_have_their_own_error_tables():
    fit = lj.LCA(ITEMS[1], 2, known_groups="kind").fit(DATA, starts=8)
    step = lj.three_step(fit, DATA, "y", first_step="known")
    weights = pd.concat(pd.DataFrame(bch_weights(fit, own), own.index) for _, own in DATA.groupby("kind")).sort_index()
    np.testing.assert_allclose(step.class_weights().reindex(DATA.index).fillna(0), weights, atol=1e-9)
    weights = weights[DATA["y"].notna()]
    np.testing.assert_allclose(step.means()["estimate"], DATA["y"].dropna() @ weights / weights.sum(), atol=1e-6)
    assert step.classification().index.names == ["group", "latent_class"]


def separate_fits(items):
    """Two classes and then three, among those seen at the first wave."""
    data = DATA.dropna(subset=ITEMS[1], how="all")
    fits = {"early": first_step("single"), "late": lj.LCA(items, 3).fit(data, starts=8).relabel([1, 2, 3])}
    counts = bch_weights(fits["early"], data).T @ bch_weights(fits["late"], data)
    return fits, (counts / counts.sum(1, keepdims=True)).ravel()


@pytest.mark.slow
def test_separate_fits_with_different_numbers_of_classes():
    fits, moves = separate_fits(ITEMS[2] + ITEMS[3])
    np.testing.assert_allclose(lj.three_step(fits, DATA, method="bch").transitions()["estimate"], moves, atol=1e-6)


@pytest.mark.slow
def test_a_negative_transition_is_named_and_held_at_zero():
    fits, moves = separate_fits(ITEMS[1] + ITEMS[2])
    with pytest.warns(lj.FitWarning, match=r"transition\[.*inadmissible.*two_step"):
        table = lj.three_step(fits, DATA, method="bch").transitions()
    assert (table["note"][moves < 0] == "inadmissible").all()
    kept = moves.clip(0).reshape(2, 3)
    np.testing.assert_allclose(table["estimate"], (kept / kept.sum(1, keepdims=True)).ravel(), atol=1e-6)


@pytest.mark.slow
def test_a_negative_transition_with_covariates_has_no_solution():
    data = DATA.assign(**{new: DATA[old] for old, new in zip(ITEMS[2], ITEMS[3], strict=True)})
    fit = MODELS["chain"].constrain({"transition[1>1]@3": 0.8, "transition[2>2]@3": 0.8}).fit(data, starts=8)
    with pytest.raises(lj.FitError, match=r"no admissible solution.*@3.*two_step"):
        lj.three_step(fit, data, {1: EVERY_OUTCOME}, covariates="x")


def test_a_negative_variance_and_probability_are_named_and_leave_the_other_estimates_valid():
    fit = first_step("single")
    second = fit.predict(DATA) == 2
    data = DATA.assign(y=DATA["y"] * (1 + 9 * second), passed=DATA["passed"] * second)
    with pytest.warns(lj.FitWarning, match=r"var\[y\]#1.*prob\[passed=1\]#1.*inadmissible.*method='ml'"):
        step = lj.three_step(fit, data, ["y", "passed"], first_step="known")
    table, used = step.parameters(), data["y"].notna()
    assert table.loc[["var[y]#1", "prob[passed=1]#1"], "note"].eq("inadmissible").all()
    variance = table.loc["var[y]#2"]
    assert variance["ci_low"] + variance["ci_high"] == pytest.approx(2 * variance["estimate"])
    assert table.loc["var[y]#1", "estimate":"ci_high"].isna().all()
    weights = bch_weights(fit, data)[used]
    np.testing.assert_allclose(step.means()["estimate"][:2], data["y"][used] @ weights / weights.sum(0), atol=1e-6)
    tests = step.moderation().query("parameter in ['var[y]', 'prob[passed=1]'] and test != 'within'")
    assert tests["p"].isna().all()
    assert tests["note"].eq("inadmissible").all()
    assert "Warning: The weights make" in step.summary()


def test_factor_items_with_a_negative_variance_have_no_solution():
    fit = first_step("single")
    data = DATA.assign(**DATA[oracles.FACTOR_ITEMS].add(8 * (fit.predict(DATA) == 2), axis=0))
    with pytest.raises(lj.FitError, match=r"class \d, .* factor model of 'f1'.*negative variance.*two_step"):
        lj.three_step(fit, data, EVERY_OUTCOME, covariates="x")


@cache
def every_outcome(**options):
    return lj.three_step(first_step("single"), DATA, EVERY_OUTCOME, covariates="x", **options)


def test_the_tables_of_tests_agree_with_wald():
    step = every_outcome()
    omnibus = step.moderation().query("test == 'omnibus'").set_index("parameter")[["statistic", "df"]]
    for name, equal in {"slope[r~x]": "slope[r~x]#*", "prob[travel]": ["prob[travel=b*", "prob[travel=c*"]}.items():
        wald = step.wald(equal=equal)
        assert omnibus.loc[name].tolist() == pytest.approx([wald.statistic, wald.df])
    gap = step.derive(gap=lambda p: p["mean[y]#2"] - p["mean[y]#1"])[["estimate", "se", "z", "p"]]
    np.testing.assert_allclose(step.contrasts()[["estimate", "se", "statistic", "p_adjusted"]][:1], gap, rtol=1e-5)
    line = step.derive(at_2=lambda p: p["intercept[r]#2"] + 2 * p["slope[r~x]#2"])[["estimate", "se"]]
    np.testing.assert_allclose(step.simple_slopes(at=[2])[["estimate", "se"]][1:], line, rtol=1e-5)


def test_the_table_of_tests_names_its_parameters_in_words():
    titles = {*every_outcome().relabel(items={"r": "Reading", "x": "Age"}).table("moderation").index}
    assert {"Slope of Reading on Age", "Variance of y", "Probability of passed = 1", "Loading of f2 on f"} <= titles
    assert {"Residual variance of Reading", "Residual variance of f2", "Variance of f"} <= titles
    assert not [title for title in titles if "[" in title]


@pytest.mark.slow
def test_equal_means_have_no_test():
    contrast = every_outcome(equal="mean[y]#*").contrasts().iloc[0]
    assert contrast["estimate"] == 0
    assert contrast[["statistic", "p", "p_adjusted"]].isna().all()


def test_the_summary_states_both_equations_and_who_was_left_out():
    step, seen = every_outcome(), DATA[ITEMS[1]].notna().any(axis=1)
    assert (step.method, step.first_step) == ("bch", "estimated")
    assert list(step.left_out.values()) == [(~seen).sum(), DATA["x"][seen].isna().sum()]
    for line in ("Class equation: class ~ x", "Outcome equation: Regression (normal): r ~ x", "with x missing"):
        assert line in step.summary()


def test_shuffled_data_and_a_saved_step_give_the_same(tmp_path):
    step = every_outcome()
    shuffled = lj.three_step(first_step("single"), DATA.sample(frac=1, random_state=0), EVERY_OUTCOME, covariates="x")
    pd.testing.assert_frame_equal(shuffled.parameters(), step.parameters(), atol=1e-7)
    pd.testing.assert_frame_equal(shuffled.class_weights().sort_index(), step.class_weights())
    step.save(tmp_path / "step.lcm")
    loaded = lj.load(tmp_path / "step.lcm")
    assert loaded.summary() == step.summary()
    pd.testing.assert_frame_equal(loaded.simple_slopes(), step.simple_slopes())


def test_group_classes_are_called_so_and_plot_without_intervals():
    data = SCHOOLS.assign(y=SCHOOLS.groupby("school")["y"].transform("mean"))
    step = lj.three_step(first_step("two levels"), data, "y", level="groups", first_step="known")
    assert step.table().columns.tolist() == ["Group class 1", "Group class 2"]
    ax = step.plot(ci_level=None)
    assert not any(np.isfinite(segment).any() for bars in ax.collections for segment in bars.get_segments())
    plt.close(ax.figure)


def test_an_outcome_of_groups_must_not_vary_within_one():
    with pytest.raises(lj.DataError, match=r"'y' varies within school = .*level='individuals'"):
        lj.three_step(first_step("two levels"), SCHOOLS, "y", level="groups")


SLOPES = lj.Regression("y ~ x", varying=["x"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "outcome", ["y", lj.Gaussian(["y", "z"], "free", "free"), SLOPES], ids=["one", "two", "regressed"]
)
def test_bch_means_are_the_weighted_means_when_a_small_class_has_a_negative_variance(outcome):
    items = list("abcd")
    model = lj.Mixture([lj.Categorical(items), lj.Gaussian(["y", "z"], "free")], 2)
    values = {"share#1": 0.1, "prob[*=1]#1": 0.2, "prob[*=1]#2": 0.8, "mean[*]#1": 0, "mean[*]#2": 3}
    data = lj.Population(model, values).simulate(200, seed=6).assign(x=np.arange(200) % 2)
    with pytest.warns(lj.FitWarning, match=r"var\[y\]#2.*inadmissible"):
        step = lj.three_step(lj.LCA(items, 2).fit(data, starts=8), data, outcome)
    weights, found = step.class_weights().to_numpy(), step.parameters()["estimate"]
    kind, rows = ("intercept", data["x"] == 0) if outcome is SLOPES else ("mean", data["x"] >= 0)
    means = data["y"][rows].to_numpy() @ weights[rows] / weights[rows].sum(0)
    assert found[[f"{kind}[y]#1", f"{kind}[y]#2"]].tolist() == pytest.approx(means)
    assert found[["share#1", "share#2"]].tolist() == pytest.approx(weights.mean(0))
