"""Bad input gets an error that names the column."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lcmjax as lj

LCA = lj.LCA(list("abcde"), 2)


def with_cell(data, column, value, rows=3):
    values = data[column].astype(object if isinstance(value, str) else float)
    return data.assign(**{column: values.mask(np.arange(len(data)) < rows, value)})


def test_an_unknown_column_gets_a_suggestion(survey):
    with pytest.raises(lj.DataError, match=r"'Region' is not in the data.*'region'"):
        lj.LCA(["a", "Region"], 2).fit(survey)


def test_an_item_listed_twice():
    with pytest.raises(lj.DataError, match="'a' is listed 2 times"):
        lj.LCA(["a", "b", "a"], 2)


def test_two_columns_with_one_name(survey):
    with pytest.raises(lj.DataError, match="2 columns named 'a'"):
        LCA.fit(pd.concat([survey, survey["a"]], axis=1))


def test_an_empty_table(survey):
    with pytest.raises(lj.DataError, match="no rows"):
        LCA.fit(survey.head(0))


def test_a_file_name_is_not_a_table():
    with pytest.raises(TypeError, match="read_data"):
        LCA.fit("survey.csv")


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"])
def test_other_tables_are_data(survey, lca, convert):
    assert LCA.fit(convert(survey), starts=12).loglik == pytest.approx(lca.loglik)
    pd.testing.assert_frame_equal(lca.predict_proba(convert(survey)), lca.predict_proba())


def test_only_an_ordered_polars_category_sets_the_order():
    answers = ["low", "high"] * 2
    data = pl.DataFrame({"a": answers, "b": answers}, {"a": pl.Categorical, "b": pl.Enum(["low", "high"])})
    levels = lj.describe(data, ["a", "b"]).proportions.index.tolist()
    assert levels == [("a", "high"), ("a", "low"), ("b", "low"), ("b", "high")]


def test_the_columns_of_an_array_are_numbered(survey, lca):
    assert lj.LCA(range(5), 2).fit(survey[list("abcde")].to_numpy(), starts=12).loglik == pytest.approx(lca.loglik)
    with pytest.raises(lj.DataError, match="shape"):
        lj.LCA([0], 2).fit(survey["a"].to_numpy())


@pytest.mark.parametrize("family", [lj.Categorical, lj.Gaussian, lj.Poisson])
@pytest.mark.parametrize("empty", [np.nan, None, pd.NA])
def test_a_column_with_no_values(survey, family, empty):
    with pytest.raises(lj.DataError, match="'c' has no values"):
        lj.Mixture([family(["d", "c"])], 2).fit(survey.assign(c=empty))


@pytest.mark.parametrize("family", [lj.Categorical, lj.Gaussian, lj.Poisson])
def test_a_constant_item(survey, family):
    with pytest.raises(lj.DataError, match=r"'c'.*Drop it"):
        lj.Mixture([family(["d", "c"])], 2).fit(survey.assign(c=0))


@pytest.mark.parametrize(
    ("values", "diagnosis"),
    [
        (np.linspace(0, 1, 600), "continuous"),
        (np.arange(600), "identifier"),
        ([f"person {n}" for n in range(600)], "identifier"),
        (np.arange(600) // 3, "identifier"),
    ],
    ids=["continuous", "numbers", "names", "households"],
)
def test_a_continuous_or_identifier_column_as_an_item(survey, values, diagnosis):
    with pytest.raises(lj.DataError, match=f"'c'.*{diagnosis}"):
        LCA.fit(survey.assign(c=values))


@pytest.mark.parametrize("item", ["a", "d"])
@pytest.mark.parametrize("code", [9999, 99, 9, -99, -9, "NA", "."])
def test_a_missing_value_code_in_an_item(survey, item, code):
    with pytest.raises(lj.DataError, match=rf"'{item}'.*missing=\[{code!r}\]"):
        LCA.fit(with_cell(survey, item, code))


def test_declared_levels_may_include_what_looks_like_a_code(survey):
    model = lj.LCA(list("abcde"), 2, levels={"a": [0, 1, 9999]})
    assert "prob[a=9999]#2" in model.parameter_names(with_cell(survey, "a", 9999))


def test_a_value_outside_the_declared_levels(survey):
    with pytest.raises(lj.DataError, match=r"'d'.*is 3"):
        lj.LCA(["d", "e"], 2, levels=[1, 2]).fit(survey)


@pytest.mark.parametrize("levels", [range(1, 10), range(11), range(-3, 4), [0, 0.5, 1], [0, 50, 100]], ids=str)
def test_ordinary_scales_are_not_taken_for_codes(levels):
    data = pd.DataFrame({"a": [*levels] * 3})
    assert len(lj.LCA(["a"], 1).parameter_names(data)) == 1 + len(levels)


def test_one_answer_spelt_in_two_ways(survey):
    with pytest.raises(lj.DataError, match="'region' has both"):
        lj.LCA(["a", "region"], 2).fit(with_cell(survey, "region", "East "))


@pytest.mark.parametrize("code", [-99, 9999])
@pytest.mark.parametrize("rows", [1, 200])
@pytest.mark.parametrize(
    ("model", "column"),
    [
        (lj.LPA(["score", "y1"], 2), "y1"),
        (lj.LPA(["score"], 2, covariates="x"), "x"),
        (lj.Mixture([lj.Poisson(["calls"])], 2), "calls"),
        (lj.Mixture([lj.Regression("y1 ~ x")], 2), "y1"),
        (lj.Mixture([lj.Regression("y1 ~ x")], 2), "x"),
        (lj.Mixture([lj.Regression("events ~ x", response="count")], 2), "events"),
        (lj.Mixture([lj.Factor({"f": ["f1", "f2", "f3"]})], 2), "f2"),
    ],
    ids=["item", "covariate", "count", "response", "predictor", "count-response", "indicator"],
)
def test_a_missing_value_code_among_measurements(people, model, column, code, rows):
    with pytest.raises(lj.DataError, match=f"'{column}'.*{code}"):
        model.fit(with_cell(people, column, code, rows))


@pytest.mark.parametrize(("code", "low", "high"), [(-99, 0, 100_000), (999, 200, 800)])
def test_a_repeated_code_is_caught_even_if_the_other_values_are_widely_spread(code, low, high):
    data = pd.DataFrame({"x": np.random.default_rng(0).uniform(low, high, 500).round()})
    with pytest.raises(lj.DataError, match=f"'x'.*{code}"):
        lj.LPA(["x"], 2).parameter_names(with_cell(data, "x", code, 40))


def test_two_different_codes_in_one_column(people):
    data = with_cell(with_cell(people, "score", -99, 40), "score", 9999, 20)
    with pytest.raises(lj.DataError, match=r"'score'.*99"):
        lj.LPA(["score"], 2).fit(data)


def test_a_real_value_can_be_declared_not_missing(people):
    assert "mean[score]#1" in lj.LPA(["score"], 2).parameter_names(with_cell(people, "score", 99), not_missing=[99])


@pytest.mark.parametrize("value", [np.inf, "twelve"])
def test_a_continuous_item_that_is_not_a_finite_number(people, value):
    with pytest.raises(lj.DataError, match=f"'score'.*row 0 is '?{value}"):
        lj.LPA(["score"], 2).fit(with_cell(people, "score", value))


@pytest.mark.parametrize("value", [-1, 2.5])
def test_a_count_that_is_negative_or_fractional(people, value):
    with pytest.raises(lj.DataError, match=f"'calls'.*{value}"):
        lj.Mixture([lj.Poisson(["calls"])], 2).fit(with_cell(people, "calls", value))


def test_a_binary_response_with_three_levels(people):
    with pytest.raises(lj.DataError, match=r"'choice'.*multinomial"):
        lj.Mixture([lj.Regression("choice ~ x", response="binary")], 2).fit(people)


@pytest.mark.parametrize("gaps", [0, 0.4])
def test_collinear_items_with_covariances(people, gaps):
    data = people.eval("total = y1 + score")[["y1", "x", "score", "total"]]
    data = data.mask(np.random.default_rng(0).random(data.shape) < gaps)
    with pytest.raises(lj.DataError, match="'total' is collinear with 'y1', 'score'"):
        lj.LPA(data.columns, 1, covariances="free").fit(data)


def test_items_that_are_collinear_only_in_the_complete_rows_are_kept(people):
    asked = people["x"] > 0
    data = people.assign(total=(people["y1"] + people["score"]).where(asked, people["z"]), x=people["x"].where(asked))
    assert "mean[total]#1" in lj.LPA(["y1", "x", "score", "total"], 2, covariances="free").parameter_names(data)


@pytest.mark.parametrize("value", [-1, 0.5, np.nan])
def test_a_frequency_that_is_not_a_count(value):
    with pytest.raises(lj.DataError, match="'count'"):
        lj.LCA(list("ABCD"), 2).fit(with_cell(lj.datasets.role_conflict(), "count", value), frequencies="count")


def test_more_classes_than_distinct_rows(survey):
    with pytest.raises(lj.DataError, match="only 2 distinct rows, too few for 3 classes"):
        lj.LCA(["a"], 3).fit(survey)


@pytest.mark.parametrize("classes", [0, -1, 2.5, "3", True])
def test_classes_must_be_a_positive_whole_number(classes):
    with pytest.raises(ValueError, match="classes"):
        lj.LCA(["a"], classes)


@pytest.mark.parametrize(
    "option",
    [{"starts": -1}, {"starts": 0}, {"starts": "many"}, {"seed": -1}, {"algorithm": "newton"}, {"prior": -1}],
    ids=str,
)
def test_a_bad_option_is_named(survey, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        LCA.fit(survey, **option)


WORDS = ["never", "rarely", "often", "always"]
RATINGS = pd.DataFrame({"code": [1, 2, 3, 4, None], "word": [*WORDS, None]}, list("vwxyz"))
RATINGS["ordered"] = pd.Categorical(RATINGS["word"], WORDS, ordered=True)
RATINGS.attrs = {"labels": {"code": "How often?"}, "value_labels": {"code": dict(enumerate(WORDS, 1))}}


@pytest.mark.parametrize(
    ("item", "rule"),
    [
        ("code", {"at_least": 3}),
        ("code", {"at_least": 2.5}),
        ("code", {"at_least": "often"}),
        ("code", {"ones": [3, 4]}),
        ("word", {"ones": ["often", "always"]}),
        ("word", {"at_least": "often", "levels": WORDS}),
        ("ordered", {"at_least": "often"}),
    ],
    ids=str,
)
def test_dichotomize_keeps_missing_answers_missing(item, rule):
    result = lj.dichotomize(RATINGS, item, **rule)
    pd.testing.assert_frame_equal(result, RATINGS.assign(**{item: [0, 0, 1, 1, np.nan]}))
    assert result.attrs["labels"] == {"code": "How often?"}
    assert item not in result.attrs["value_labels"]
    assert "code" in RATINGS.attrs["value_labels"]


@pytest.mark.parametrize(
    ("data", "item", "rule", "cause"),
    [
        (with_cell(RATINGS, "code", 99, 1), "code", {"at_least": 3}, "99 looks like a missing-value code"),
        (with_cell(RATINGS, "word", "Refused", 1), "word", {"ones": "always"}, r"missing=\['Refused'\]"),
        (RATINGS, "code", {"at_least": 3, "levels": [1, 2, 3]}, "row 'y' is 4"),
        (RATINGS, "code", {"at_least": 5}, "all become 0"),
        (RATINGS, "word", {"at_least": "often"}, "levels="),
        (RATINGS, "word", {"ones": ["often", "allways"]}, "'allways'"),
        (RATINGS, "code", {"at_least": 3, "ones": [4]}, "either"),
    ],
    ids=["code", "refusal", "outside", "constant", "unordered", "misspelt", "both"],
)
def test_dichotomize_refuses_to_guess(data, item, rule, cause):
    with pytest.raises(ValueError, match=cause):
        lj.dichotomize(data, [item], **rule)
