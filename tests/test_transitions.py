"""Latent transition models, against a list of every path."""

import chain_oracles
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import estimates
from scipy import special

import lcmjax as lj
from lcmjax_kernels import forward_backward

WAVES = (1, 2, 3)


def measured(suffix, classes=3):
    return lj.Mixture([lj.Categorical([f"a{suffix}", f"b{suffix}"]), lj.Gaussian([f"y{suffix}"])], classes)


def lta(classes=(3, 3, 3), **options):
    return lj.LTA({t: measured(t, k) for t, k in zip(WAVES, classes, strict=True)}, **options)


def brute_force(data, classes=(3, 3, 3), free="", covariates=False):
    """Items take the first wave's names, unless their letter is in `free`."""
    densities = {}
    for t in WAVES:
        a, b, y = names = [f"{item}{t if item in free else 1}" for item in "aby"]
        own = data[[f"{item}{t}" for item in "aby"]].set_axis(names, axis=1)
        densities[t] = [oracles.categorical(own, [a, b]), oracles.gaussian(own, [y])]
    predictors = {t: data[[f"x{t}"]] for t in WAVES} if covariates else None
    return chain_oracles.Chain(dict(zip(WAVES, classes, strict=True)), densities, predictors)


@pytest.fixture(scope="module")
def panel():
    """The largest class changes from wave to wave, and `b` shifts at the last. Dropouts have no later covariates."""
    rng, n, columns = np.random.default_rng(11), 700, {}
    state = np.zeros(n, int)
    for t, pull in zip(WAVES, ([0.8, 0.2, -0.2], [-0.6, 0.7, 0], [-0.5, -0.3, 0.8]), strict=True):
        x = rng.normal(size=n)
        logits = pull + (t > 1) * np.eye(3)[state] + (x * (1 - 0.8 * state))[:, None] * [0, 0.6, -0.5]
        state = chain_oracles.draw(rng, np.exp(logits))
        columns |= {
            f"a{t}": 1.0 * (rng.random(n) < np.array([0.2, 0.8, 0.6])[state]),
            f"b{t}": 1.0 * (rng.random(n) < np.array([0.15, 0.3, 0.6])[state] + 0.25 * (t == 3)),
            f"y{t}": rng.normal(4 * state),
            f"x{t}": x,
        }
    data = pd.DataFrame(columns, pd.RangeIndex(1000, 1000 + n, name="person"))
    data.loc[1000:1019, ["a1", "b1", "y1"]] = np.nan
    data.loc[1020:1059, ["a2", "b2", "y2"]] = np.nan
    data.loc[1060:1089, ["a2", "b2", "y2", "x2"]] = np.nan
    data.loc[1060:1129, ["a3", "b3", "y3", "x3"]] = np.nan
    data.loc[1100:1159, ["a1", "y2"]] = np.nan
    return data


@pytest.fixture(scope="module")
def long(panel):
    """Shuffled, with no row for a wave after dropping out."""
    table = pd.wide_to_long(panel.reset_index(), list("abyx"), "person", "time").dropna(how="all")
    return table.reset_index().sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def ladder(panel):
    return lj.invariance(lta(), panel, starts=12)


@pytest.fixture(scope="module")
def invariant(panel, ladder):
    return ladder["measurement"], brute_force(panel)


@pytest.fixture(scope="module")
def free(panel, ladder):
    return ladder["free"], brute_force(panel, free="aby")


@pytest.fixture(scope="module")
def stationary(panel, ladder):
    return ladder["transitions"], brute_force(panel)


@pytest.fixture(scope="module")
def by_origin(panel):
    model = lta(covariates={t: f"x{t}" for t in WAVES}, slopes="by_origin")
    return model.fit(panel, starts=12), brute_force(panel, covariates=True)


@pytest.fixture(scope="module")
def uneven(panel):
    return lta((2, 3, 2), measurement="free").fit(panel, starts=24), brute_force(panel, (2, 3, 2), free="aby")


@pytest.fixture(scope="module")
def independent(panel):
    """With one item free as well, to save a compilation."""
    return lta(transitions="independent", free_items=["b2"]).fit(panel, starts=12), brute_force(panel, free="b")


@pytest.fixture(scope="module", params=["invariant", "free", "stationary", "by_origin", "uneven", "independent"])
def case(request):
    return request.getfixturevalue(request.param)


def test_estimate_is_a_maximum_of_the_sum_over_paths(case):
    fit, oracle = case
    oracle.assert_maximum(fit)


def test_posteriors_are_sums_over_paths(case):
    fit, oracle = case
    assert_allclose(fit.predict_proba()[oracle.complete], oracle.posterior(estimates(fit))[oracle.complete], atol=1e-9)


def test_paths_are_the_likeliest_of_all(case):
    fit, oracle = case
    assert_array_equal(fit.paths()[oracle.complete].to_numpy(int), oracle.likeliest(estimates(fit))[oracle.complete])


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("invariant", 2 + 2 * 6 + 10),
        ("free", 2 + 2 * 6 + 3 * 10),
        ("stationary", 2 + 6 + 10),
        ("by_origin", 2 * (2 + 2 * 6) + 10),
        ("uneven", 1 + 4 + 3 + 7 + 10 + 7),
        ("independent", 3 * 2 + 7 + 3 * 3),
    ],
)
def test_parameter_count(request, name, count):
    assert request.getfixturevalue(name)[0].n_params == count


@pytest.mark.parametrize(("waves", "columns"), [(3, 1), (3, 5), (8, 1), (8, 5)])
def test_forward_backward_is_the_gradient_of_a_plain_recursion(waves, columns):
    rng = np.random.default_rng(waves)
    chances = special.log_softmax(rng.normal(size=(waves, 3, 3, columns)), 2)
    seen, weights = rng.normal(size=(waves, 3, 5)), rng.random(5)

    def plain(seen, chances):
        start = jnp.full((3, 5), -np.log(3))
        last, _ = jax.lax.scan(
            lambda s, w: (jax.nn.logsumexp(s[:, None] + w[1], 0) + w[0], None), start, (seen, chances)
        )
        logliks = jax.nn.logsumexp(last, 0)
        return logliks @ weights, logliks

    with jax.enable_x64():
        gradients, logliks = jax.jit(jax.grad(plain, (0, 1), has_aux=True))(seen, chances)
        found = jax.jit(forward_backward)(np.exp(chances), np.exp(seen), weights)
    for own, expected in zip(found, (logliks, *gradients), strict=True):
        assert_allclose(own, expected, atol=1e-12)


def test_dropouts_stay_in_without_their_later_covariates(panel, by_origin):
    assert by_origin[0].n_obs == len(panel)


def test_long_data_give_the_fit_of_wide_data(long, by_origin):
    fit = lj.LTA(measured(""), id="person", time="time", covariates="x", slopes="by_origin").fit(long, starts=12)
    assert fit.loglik == pytest.approx(by_origin[0].loglik, abs=1e-5)
    found, expected = (own.predict_proba().sort_index()[by_origin[1].complete] for own in (fit, by_origin[0]))
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


def test_a_dropouts_posteriors_do_not_depend_on_the_order_of_rows(panel, by_origin):
    fit = by_origin[0]
    assert_allclose(fit.predict_proba(panel[::-1]).sort_index(), fit.predict_proba(panel), atol=1e-9)


def test_a_dropout_can_be_classified_alone(panel, by_origin):
    (fit, oracle), alone = by_origin, panel.loc[[1095]]
    expected = oracle.posterior(estimates(fit))[[95], :6]
    assert_allclose(fit.predict_proba(alone)[[1, 2]], expected, atol=1e-9)


@pytest.mark.slow
def test_no_going_back_is_a_maximum_with_no_path_that_goes_back(panel):
    fit = lta().constrain(fixed={"transition[2>1]@*": 0}).fit(panel, starts=24)
    paths = fit.paths().to_numpy(int)
    brute_force(panel).assert_maximum(fit, held=["transition[2>1]@2", "transition[2>1]@3"])
    assert not ((paths[:, :-1] == 2) & (paths[:, 1:] == 1)).any()
    assert fit.n_params == 22


@pytest.mark.slow
def test_transitions_at_chosen_covariates_are_the_logits_chances(panel, by_origin):
    fit, p = by_origin[0], estimates(by_origin[0])
    oracle = brute_force(panel.assign(x2=1.0, x3=-0.5), covariates=True)
    expected = [np.exp(oracle.log_chances(p, t, j)[:, 0]) for t in (2, 3) for j in (1, 2, 3)]
    assert_allclose(fit.transitions(at={"x2": 1.0, "x3": -0.5})["estimate"], np.ravel(expected), atol=1e-9)


def test_prevalences_follow_from_the_transitions(invariant):
    fit, p = invariant[0], estimates(invariant[0])
    first, (early, late) = [p[f"share#{k}@1"] for k in (1, 2, 3)], matrices(fit)
    assert_allclose(fit.prevalences()["estimate"], np.r_[first, first @ early, first @ early @ late], atol=1e-9)


def matrices(fit):
    return fit.transitions()["estimate"].to_numpy().reshape(2, 3, 3)


@pytest.mark.parametrize("name", ["invariant", "by_origin"])
def test_relabel_permutes_origins_and_destinations_alike(request, name):
    fit, order = request.getfixturevalue(name)[0], [2, 0, 1]
    assert_allclose(matrices(fit.relabel([3, 1, 2], reference=2)), matrices(fit)[:, order][:, :, order], atol=1e-9)


def test_relabelled_logits_give_the_same_likelihood(by_origin):
    fit, oracle = by_origin
    p = estimates(fit.relabel([3, 1, 2], reference=2))
    assert "intercept[1>2]@2" not in p
    assert oracle.loglik(p) == pytest.approx(fit.loglik, abs=1e-6)


def test_free_measurement_is_aligned_across_waves(free):
    p = estimates(free[0])
    means = np.array([[p[f"mean[y{t}]#{k}@{t}"] for k in (1, 2, 3)] for t in WAVES])
    assert np.ptp(means, axis=0).max() < 0.5


def test_ladder_tests_each_model_against_the_one_above(ladder, free, invariant, stationary):
    logliks = [oracle.loglik(estimates(fit)) for fit, oracle in (free, invariant, stationary)]
    assert_allclose(ladder.fits["plain_statistic"].iloc[1:], -2 * np.diff(logliks), atol=1e-5)
    assert ladder.fits["df"].iloc[1:].tolist() == [20, 6]


def test_ladder_table_says_what_each_model_makes_equal(ladder):
    assert ladder.table().index.tolist() == ["Free", "Equal measurement", "Equal transitions"]
    assert ladder["Equal measurement"] is ladder["measurement"]


def test_ladder_finds_the_item_that_shifts(ladder):
    assert ladder.items.index[ladder.items["breaks"]].tolist() == ["b1"]


@pytest.mark.parametrize(("kind", "panels"), [("profiles", None), ("flow", 1), ("flow_by_origin", 3), ("heatmap", 2)])
def test_plots_return_axes_and_keep_names_verbatim(invariant, kind, panels):
    names = ["$5 to $10", "_low", r"$\bad$"]
    axes = np.ravel(invariant[0].relabel(names=names).plot(kind))
    figure = axes[0].figure
    figure.canvas.draw()
    texts = [text for text in figure.findobj(plt.Text) if any(name in text.get_text() for name in names)]
    plt.close(figure)
    assert all(isinstance(ax, plt.Axes) for ax in axes)
    assert panels in (None, len(axes))
    assert all(any(name in text.get_text() for text in texts) for name in names)
    assert not any(text.get_parse_math() for text in texts)


def test_items_that_do_not_correspond_are_refused():
    with pytest.raises(ValueError, match=r"waves 1 and 2 do not correspond.*measurement='free'"):
        lj.LTA({1: lj.LCA(["a1", "b1"], 2), 2: lj.LCA(["a2"], 2)})


def test_codes_that_differ_between_waves_are_refused(panel):
    with pytest.raises(lj.DataError, match="same items in the same order and codes"):
        lta().fit(panel.assign(a2=panel["a2"] + 1))


def test_uneven_classes_need_free_measurement():
    with pytest.raises(ValueError, match=r"different numbers of classes.*measurement='free'"):
        lta((2, 3, 2))


def test_a_repeated_id_and_time_is_named(long):
    again = long.query("person == 1500 and time == 2")
    with pytest.raises(lj.DataError, match="person = 1500 and time = 2"):
        lj.LTA(measured(""), id="person", time="time").fit(pd.concat([long, again]))


@pytest.mark.parametrize("column", ["person", "time"])
def test_a_missing_id_or_time_is_refused(long, column):
    with pytest.raises(lj.DataError, match=f"'{column}' should give every row's"):
        lj.LTA(measured(""), id="person", time="time").fit(long.assign(**{column: long[column].mask(long.index == 5)}))
