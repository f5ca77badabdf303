"""The descriptive tables, against pandas and SciPy."""

import numpy as np
import pandas as pd
import pytest
from inference_oracles import ITEMS, SCORES, expanded, people
from numpy.testing import assert_allclose
from scipy import stats

import lcmjax as lj

DATA = people(missing=0.3)
BOTH = ITEMS + SCORES


def test_people_are_counted_by_how_much_they_answered():
    answered = DATA[SCORES].count(axis=1)
    expected = [(answered > 0).sum(), (answered == 3).sum(), (answered == 0).sum()]
    assert lj.describe(DATA, SCORES).counts["people"].tolist() == expected


def test_missingness_is_among_the_people_with_any_item():
    used = DATA[SCORES].dropna(how="all")
    assert_allclose(lj.describe(DATA, SCORES).missing.T, [used.count(), used.isna().sum(), 100 * used.isna().mean()])


def test_proportions_are_among_those_who_answered():
    counts = DATA["e"].value_counts().sort_index()
    assert_allclose(lj.describe(DATA, BOTH).proportions.loc["e"].T, [counts, counts / counts.sum()])


def test_moments():
    y = DATA[SCORES]
    shape = [function(y, nan_policy="omit") for function in (stats.skew, stats.kurtosis)]
    assert_allclose(lj.describe(DATA, BOTH).moments.T, [y.mean(), y.std(), y.min(), y.max(), *shape])


def test_correlations_are_over_the_people_with_both_items():
    assert_allclose(lj.describe(DATA, BOTH).correlations, DATA[SCORES].corr())


@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-6), (0, 1e9), (1e9, 1)])
def test_correlations_do_not_depend_on_units(shift, scale):
    moved = DATA.assign(y1=shift + scale * DATA["y1"])
    assert_allclose(lj.describe(moved, SCORES).correlations, DATA[SCORES].corr(), rtol=1e-6)


@pytest.mark.parametrize("table", ["counts", "missing", "proportions", "moments", "correlations"])
def test_frequencies_count_as_repeated_rows(table):
    short, long = lj.describe(DATA, BOTH, frequencies="count"), lj.describe(expanded(DATA), BOTH)
    pd.testing.assert_frame_equal(getattr(short, table), getattr(long, table))


def test_weights_change_the_proportions_but_not_the_counts():
    rows = DATA.dropna(subset="a")
    row = lj.describe(DATA, BOTH, weights="weight").proportions.loc[("a", 1)]
    assert row.tolist() == pytest.approx([rows["a"].sum(), np.average(rows["a"], weights=rows["weight"])])


def test_weights_change_the_means():
    rows = DATA.dropna(subset="y1")
    mean = lj.describe(DATA, BOTH, weights="weight").moments.loc["y1", "mean"]
    assert mean == pytest.approx(np.average(rows["y1"], weights=rows["weight"]))


def test_an_item_with_few_values_can_be_called_continuous():
    assert lj.describe(DATA, ITEMS, continuous=["e"]).moments["mean"].to_dict() == pytest.approx(
        {"e": DATA["e"].mean()}
    )


def test_ordered_categories_keep_their_order():
    data = DATA.assign(group=pd.Categorical(DATA["group"], ["r", "p", "q"], ordered=True))
    assert lj.describe(data, ["group"]).proportions.loc["group"].index.tolist() == ["r", "p", "q"]


def test_a_constant_item_is_described():
    assert lj.describe(DATA.assign(a=1), ITEMS).proportions.loc["a", "proportion"].tolist() == [1]


def test_an_item_that_nobody_answered_is_shown_as_all_missing():
    assert lj.describe(DATA.assign(a=np.nan), ITEMS).missing.loc["a", "pct_missing"] == 100


def test_waves_are_side_by_side_with_items_paired_by_position():
    tables = lj.describe(DATA, {"G7": ["a", "y1"], "G10": ["b", "y2"]})
    assert_allclose(tables.proportions.loc[("a", 1)].xs("proportion", level=1), DATA[["a", "b"]].mean())
    assert_allclose(tables.moments.loc["y1"].xs("mean", level=1), DATA[["y1", "y2"]].mean())


@pytest.mark.parametrize("items", [ITEMS, SCORES])
def test_waves_may_have_only_one_kind_of_item(items):
    tables = lj.describe(DATA, {"G7": items[:2], "G10": items[1:3]})
    assert tables.missing["G10", "n"].tolist() == DATA[items[1:3]].count().tolist()


def test_an_unknown_column_is_named():
    with pytest.raises(lj.DataError, match="y9"):
        lj.describe(DATA, ["a", "y9"])


def test_only_tables_with_something_in_them_are_printed():
    text = repr(lj.describe(DATA, ITEMS))
    assert ("Proportions" in text, "Moments" in text) == (True, False)


def test_declared_levels_admit_a_value_that_looks_like_a_missing_code():
    data = pd.DataFrame({"q": [1, 2, 2, 99]})
    with pytest.raises(lj.DataError, match="levels="):
        lj.describe(data, ["q"])
    assert lj.describe(data, ["q"], levels={"q": [99, 1, 2, 3]}).proportions["n"].tolist() == [1, 1, 2, 0]


def test_an_item_with_declared_levels_is_not_taken_for_continuous():
    assert len(lj.describe(pd.DataFrame({"q": range(11)}), ["q"], levels=range(11)).proportions) == 11


def test_the_summary_has_the_labels_of_items_and_answers():
    data = pd.DataFrame({"q1": [0, 1, 1], "q2": [1, 0, 1]})
    data.attrs = {"labels": {"q1": "Likes maths"}, "value_labels": {"q1": {0: "No", 1: "Yes"}}}
    description = lj.describe(data, ["q1", "q2"])
    assert description.summary().parts[-1].index.tolist()[1:3] == [("q1: Likes maths", "Yes"), ("q2", 0)]
    assert description.missing.index.tolist() == ["q1", "q2"]
