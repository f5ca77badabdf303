"""Plots draw the numbers that the tables hold."""

from itertools import pairwise, product

import numpy as np
import oracles
import pandas as pd
import pytest
from matplotlib import pyplot

import lcmjax as lj
from lcmjax.report import outcome_plots, plots

ITEMS = list("xyz")


@pytest.fixture(autouse=True)
def render_and_close():
    yield
    try:
        for number in pyplot.get_fignums():
            pyplot.figure(number).canvas.draw()
    finally:
        pyplot.close("all")


@pytest.fixture(scope="module")
def search(scores):
    models = {"equal": lj.LPA(ITEMS), "free": lj.LPA(ITEMS, variances="free")}
    return lj.enumerate_classes(models, scores, [1, 2], starts=8, tests=())


def bars(collection):
    return np.array(collection.get_segments())[:, :, 1]


def test_each_class_is_a_line_through_its_means(search):
    fit = search["free", 2]
    p = oracles.estimates(fit)
    means = [[p[f"mean[{item}]#{k}"] for item in ITEMS] for k in (1, 2)]
    np.testing.assert_allclose([line.get_ydata() for line in fit.plot().lines], means)


def test_bars_show_the_spread_and_the_interval(search):
    fit = search["free", 2]
    p, (spread, interval, *_) = fit.parameters(), fit.plot().collections
    sd = np.sqrt(p.loc[[f"var[{item}]#1" for item in ITEMS], "estimate"])
    np.testing.assert_allclose(np.diff(bars(spread))[:, 0], 2 * sd)
    np.testing.assert_allclose(bars(interval), p.loc[[f"mean[{item}]#1" for item in ITEMS], ["ci_low", "ci_high"]])


def test_the_legend_gives_names_and_shares(lca):
    legend = lca.relabel(names=["_yes", "$no$"]).plot().get_legend()
    expected = [f"{name} ({share:.1%})" for name, share in zip(["_yes", "$no$"], lca.proportions, strict=True)]
    assert [text.get_text() for text in legend.get_texts()] == expected


def test_each_kind_of_item_has_its_own_panel(mixed):
    assert [ax.get_ylabel() for ax in mixed.plot()] == ["Probability", "Mean", "Rate"]


def test_a_plot_goes_on_the_given_axes(lca):
    _, ax = pyplot.subplots()
    assert lca.plot(ax=ax) is ax
    assert len(ax.lines) == 2


def test_fits_side_by_side_are_aligned(search):
    fit = search["free", 2]
    left, right = lj.plot_profiles({"as fitted": fit, "swapped": fit.relabel(order=[2, 1])})
    assert right.get_title() == "swapped"
    np.testing.assert_allclose(right.lines[0].get_ydata(), left.lines[0].get_ydata())


def test_fits_side_by_side_may_differ_in_classes(search):
    assert [len(ax.lines) for ax in lj.plot_profiles(search)] == [1, 2, 1, 2]


def test_a_fit_with_fewer_classes_takes_the_colours_of_their_partners(search):
    two, one = search["free", 2], search["free", 1]
    # The whole sample is nearest to the larger class, which is put second.
    left, right, again = lj.plot_profiles([two.relabel(order=[2, 1]), one, two], ci_level=None)
    assert right.lines[0].get_color() == left.lines[1].get_color() == again.lines[1].get_color()
    np.testing.assert_allclose(again.lines[1].get_ydata(), left.lines[1].get_ydata())


def test_the_criteria_plot_has_a_panel_for_each_model(search):
    panels = {ax.get_title(): list(ax.lines[0].get_ydata()) for ax in search.plot("BIC")}
    assert panels == search.fits.groupby("model")["BIC"].agg(list).to_dict()


def estimates(**levels):
    table = pd.DataFrame(product(*levels.values()), columns=list(levels))
    values = np.linspace(0.1, 0.9, len(table))
    return table.assign(estimate=values, ci_low=values - 0.05, ci_high=values + 0.1)


def test_many_long_names_neither_overlap_nor_leave_the_figure():
    items = [f"Q{n}. I often feel that $\\mathematics$ is useful for everyday problems" for n in range(40)]
    classes = [f"Students with a long description, number {k}" for k in range(8)]
    rows = estimates(kind=["mean"], variable=items, level=[None], latent_class=classes).assign(sd=np.nan)
    ax = plots.profile_plot([("", rows, pd.Series(1 / 8, classes))], None)
    ax.figure.draw_without_rendering()
    boxes = [artist.get_window_extent() for artist in (*ax.get_yticklabels(), ax.get_legend())]
    assert [label.get_text().replace("\n", " ") for label in ax.get_yticklabels()] == items
    assert not any(above.overlaps(below) for above, below in pairwise(boxes))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    np.testing.assert_allclose(ax.lines[0].get_xdata(), rows["estimate"][::8])
    pyplot.close(ax.figure)


def test_outcome_means_have_a_panel_for_each_outcome_and_wave():
    means = estimates(variable=["math", "passed"], wave=["G7", "G10"], latent_class=[1, 2])
    panels = outcome_plots.means_plot(means.assign(level=[None] * 4 + [1] * 4), None).ravel()
    assert [ax.get_title() for ax in panels] == ["math (G7)", "math (G10)", "passed = 1 (G7)", "passed = 1 (G10)"]
    assert [ax.get_xlabel() for ax in panels] == ["Mean", "Mean", "Probability", "Probability"]
    np.testing.assert_allclose([line.get_xdata()[0] for ax in panels for line in ax.lines], means["estimate"])


def test_simple_slopes_are_lines_in_the_order_of_the_predictor():
    lines = estimates(variable=["y"], level=[None], latent_class=[1, 2], x=[3, 2, 1])
    _, ax = pyplot.subplots()
    assert outcome_plots.slopes_plot(lines, "$\\ses$", ax) is ax
    np.testing.assert_allclose(ax.lines[1].get_xydata(), lines[["x", "estimate"]][:2:-1])
    assert ax.get_xlabel() == "$\\ses$"


@pytest.mark.parametrize("x", [[0, 1], ["west", "east", "north"]])
def test_slopes_over_categories_are_points_with_error_bars(x):
    lines = estimates(variable=["y"], level=[None], latent_class=[1, 2], x=x)
    ax = outcome_plots.slopes_plot(lines, "x", None)
    assert [label.get_text() for label in ax.get_xticklabels()] == list(map(str, x))
    np.testing.assert_allclose(bars(ax.collections[0]), lines[["ci_low", "ci_high"]][: len(x)])


def test_a_labelled_yes_or_no_item_is_shown_by_its_label_alone(lca):
    rows = lca.relabel(items={"a": "Agrees", "d": "Degree"}).table("profiles").index
    assert {"Agrees", "b = 1", "Degree = 1"} <= {*rows}


@pytest.mark.parametrize("ci_level", [None, 0.95])
def test_only_intervals_need_derivatives(lca, survey, ci_level):
    fit = lca.model.fit(survey, init=lca, starts=0)
    lines = [line.get_ydata() for line in fit.plot(ci_level=ci_level).lines]
    assert fit._analysis.has_derivatives == (ci_level is not None)
    np.testing.assert_allclose(lines, [line.get_ydata() for line in lca.plot().lines], atol=1e-4)


def test_five_fits_fit_a_page_with_one_legend_and_their_own_shares(search):
    fits = [*search, search["free", 2]]
    panels = lj.plot_profiles(fits, ci_level=None)
    figure = panels[0].figure
    assert (panels.shape, len(figure.axes)) == ((5,), 5)
    assert figure.get_figwidth() < 12
    (legend,) = (ax.get_legend() for ax in panels if ax.get_legend())
    assert [text.get_text() for text in legend.get_texts()] == ["Class 1", "Class 2"]
    shares = [text.get_text().strip() for text in panels[1].artists[0].findobj(pyplot.Text)]
    assert sorted(shares) == sorted(f"{share:.1%}" for share in fits[1].proportions)


def test_fits_whose_classes_have_other_names_keep_their_legends(lca):
    panels = lj.plot_profiles([lca, lca.relabel(names=["Yes", "No"])])
    assert [ax.get_legend().get_texts()[0].get_text().split(" (")[0] for ax in panels] == ["Class 1", "Yes"]
