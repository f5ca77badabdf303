"""How well a fit classifies, how distinct its classes are, and where it misses the data."""

from itertools import combinations

import numpy as np
import pandas as pd
from jaxtyping import Float

from lcmjax.components.base import Values
from lcmjax.errors import check_choice
from lcmjax.inference import moments
from lcmjax.inference.contingency import AnswerTable, why_no_g2
from lcmjax.report.text import Statistics
from lcmjax.results.assignment import confusion
from lcmjax.results.effects import Effects
from lcmjax.results.predictions import Predictions

_TABLES = ("average_posterior", "probabilities", "logits")


class Diagnostics(Effects, Predictions):
    def classification(self, kind: str = "classes", ci_level: float = 0.95) -> pd.DataFrame:
        """How well people are assigned to their most likely (modal) class.

        Parameters
        ----------
        kind
            "classes" has a row for each class: its share with an interval, the number and share assigned to it, their
            average posterior probability of it (AvePP, good above 0.7) and the odds of correct classification (OCC,
            good above 5). "average_posterior" has the modal class in its rows. "probabilities" is P(modal | true) with
            the true class in its rows, and "logits" the same against the last class, floored at 1e-6 as in Mplus.
        """
        return self._classification(kind, ci_level, 0)

    def _classification(self, kind: str, ci_level: float, slot: int) -> pd.DataFrame:
        check_choice("kind", kind, ("classes", *_TABLES))
        classes = self._slot_classes()[slot]
        joint, true = self._confusion(slot)[np.ix_(*[self._order[:classes]] * 2)], self._labels.index[:classes]
        modal = true.rename("modal_class")
        with np.errstate(all="ignore"):
            average, given_true = joint / joint.sum(1, keepdims=True), (joint / joint.sum(0)).T
            avepp, share = np.diag(average), self._estimate.shares[slot, self._order[:classes]]
            occ = avepp / (1 - avepp) / (share / (1 - share))
        if kind == "average_posterior":
            return pd.DataFrame(average, modal, true)
        if kind != "classes":
            logs = np.log(given_true.clip(1e-6))
            return pd.DataFrame(given_true if kind == "probabilities" else logs - logs[:, -1:], true, modal)
        table = (
            self._shares(ci_level, slice(slot, slot + 1))
            .iloc[:classes]
            .rename(columns={"estimate": "proportion"})
            .drop(columns="note")
        )
        return table.assign(modal_n=joint.sum(1).round(6), modal_share=joint.sum(1) / joint.sum(), AvePP=avepp, OCC=occ)

    def homogeneity(self) -> pd.DataFrame:
        """How alike the members of each class are on each item.

        For a categorical item, `value` is the probability of the class's commonest answer (homogeneous above 0.7).
        For a continuous or count item, it is the variance in the class over the total variance (below 0.6).
        """
        self._require_one_measurement("homogeneity")
        spec, shares, rows = self._estimate.spec, self.proportions.to_numpy(), []
        profile, variances, cells = spec.profile(self._values), spec.spread(self._values) ** 2, spec.profile_cells()
        for item in dict.fromkeys(cell.variable for cell in cells):
            own = [n for n, cell in enumerate(cells) if cell.variable == item]
            if cells[own[0]].kind == "prob":
                measure, values = "largest probability", profile[own].max(0)
            else:
                mean, variance = profile[own[0]], variances[own[0]]
                measure, values = "variance ratio", variance / (shares @ (variance + (mean - shares @ mean) ** 2))
            good = values > 0.7 if cells[own[0]].kind == "prob" else values < 0.6
            rows += [(item, k, measure, *rest) for k, *rest in zip(self._labels.index, values, good, strict=True)]
        table = pd.DataFrame(rows, columns=["variable", "latent_class", "measure", "value", "homogeneous"])
        return table.dropna(subset="value", ignore_index=True)

    def separation(self, ci_level: float = 0.95) -> pd.DataFrame:
        """How far apart each pair of classes is on each item.

        For a level of a categorical item it is the odds ratio, with an interval (separated above 5 or below 0.2). For
        a continuous or count item it is the gap between the means over their pooled SD (separated above 2).
        """
        self._require_one_measurement("separation")
        if self.classes < 2:
            raise ValueError("Separation compares pairs of classes, and this fit has one.")
        spec, labels, shares = self._estimate.spec, self._labels.index, self.proportions.to_numpy()
        cells, (a, b) = spec.profile_cells(), np.array(list(combinations(range(self.classes), 2))).T
        is_level = np.array([cell.kind == "prob" for cell in cells])

        def log_ratios(values: Values) -> np.ndarray:
            p = np.where(is_level[:, None], spec.profile(values), 0.5)
            logits = np.log(p + 1e-300) - np.log(1 - p + 1e-300)
            return logits[:, a] - logits[:, b]

        held = (self.profiles()["note"] == "boundary").to_numpy().reshape(len(cells), -1)
        logs = self._quantities.linearize(log_ratios)._replace(
            note=np.where(held[:, a] | held[:, b], "boundary", "").ravel()
        )
        table = self._quantities.table(logs, "real", ci_level)
        profile, weighted = spec.profile(self._values), spec.spread(self._values) ** 2 * shares
        pooled = np.sqrt((weighted[:, a] + weighted[:, b]) / (shares[a] + shares[b]))
        distance, is_odds = (np.abs(profile[:, a] - profile[:, b]) / pooled).ravel(), is_level.repeat(len(a))
        with np.errstate(over="ignore"):
            ratios = np.exp(table[["estimate", "ci_low", "ci_high"]])
        # On a boundary the ratio is 0 or infinite, and with both classes on the same one it is undefined.
        limit = np.select([table["estimate"] > 10, table["estimate"] < -10], [np.inf, 0], np.nan)
        odds = np.where(table["note"] == "boundary", limit, ratios["estimate"])
        rows = [(cell.variable, cell.term, labels[i], labels[j]) for cell in cells for i, j in zip(a, b, strict=True)]
        pairs = pd.DataFrame(rows, columns=["variable", "level", "first", "second"], dtype=object).assign(
            measure=np.where(is_odds, "odds ratio", "distance"),
            estimate=np.where(is_odds, odds, distance),
            ci_low=ratios["ci_low"],
            ci_high=ratios["ci_high"],
            separated=np.where(is_odds, (odds > 5) | (odds < 0.2), distance > 2),
        )
        return pairs[is_odds | ~np.isnan(distance)].reset_index(drop=True)

    def goodness_of_fit(self) -> pd.Series:
        """The model against the saturated one.

        For categorical items: G2, Pearson's statistic, df, their p-values, and the criteria on the G2 scale. For a
        one-class `Factor` model: the chi-square (scaled, with robust errors), RMSEA with its 90% interval, CFI, TLI
        and SRMR.
        """
        spec, sample = self._estimate.spec, self._estimate.sample
        if self._estimate.prior:
            raise ValueError("Tests of fit need a maximum-likelihood fit. Refit without prior=.")
        if moments.is_factor_analysis(spec):
            return Statistics(moments.factor_fit(self._analysis, self._errors == "robust"))
        if reason := why_no_g2(spec, sample):
            raise ValueError(reason)
        return Statistics(AnswerTable(spec, sample).goodness_of_fit(self._estimate))

    def patterns(self) -> pd.DataFrame:
        """Each observed pattern of the categorical items, commonest first, with its expected count and residual.

        A pattern with gaps is expected among the people who answered the same items.
        """
        self._require_plain("patterns")
        if self._estimate.spec.known_groups is not None:
            raise ValueError("patterns is for models without known groups. Fit each group alone.")
        answers = AnswerTable(self._estimate.spec, self._estimate.sample)
        joint = answers.joint(self._estimate)[:, self._order]
        expected = answers.peers * joint.sum(1)
        columns = {
            "observed": answers.observed,
            "expected": expected,
            "z": self._unless_complex((answers.observed - expected) / np.sqrt(expected * (1 - joint.sum(1)))),
            "latent_class": self._class_column(joint.argmax(1)),
            "posterior": joint.max(1) / joint.sum(1),
        }
        items = zip(answers.levels.items(), answers.codes, strict=True)
        patterns = pd.DataFrame({item: pd.Categorical.from_codes(codes, levels) for (item, levels), codes in items})
        table = pd.concat([patterns, pd.DataFrame(columns)], axis=1)
        return table.iloc[np.argsort(-answers.observed, kind="stable")].reset_index(drop=True)

    def bivariate_residuals(self, cells: bool = False) -> pd.DataFrame:
        """For each pair of categorical items, worst first, how far their two-way table is from the model's.

        `BVR` is Pearson's statistic over its df. Use them to rank the pairs: they are not chi-square distributed.
        With ``cells=True`` there is a row for each cell, with its proportions and z.
        """
        self._require_plain("bivariate_residuals")
        table = AnswerTable(self._estimate.spec, self._estimate.sample).bivariate(self._estimate)
        n, seen, expected = table["n"], table["observed"], table["expected"].clip(1e-300)
        if cells:
            return table.assign(z=self._unless_complex((seen - expected) / np.sqrt(expected * (1 - expected) / n)))
        g2 = 2 * n * seen * np.log((seen / expected).where(seen > 0, 1))
        pairs = table.assign(pearson=n * (seen - expected) ** 2 / expected, G2=g2).groupby(
            ["first", "second"], sort=False
        )
        result = pairs[["pearson", "G2"]].sum()
        result["df"] = (pairs["first_level"].nunique() - 1) * (pairs["second_level"].nunique() - 1)
        result["BVR"] = result["pearson"] / result["df"]
        return result.sort_values("BVR", ascending=False, kind="stable").reset_index()

    def residuals(self) -> pd.DataFrame:
        """Observed less implied means, variances and covariances of the continuous items.

        They are given for each class, weighting people by their posteriors, and for the whole sample ("all").
        `standardized` is in units of the implied standard deviations.
        """
        self._require_plain("residuals")
        return moments.moment_residuals(self._estimate, self._order, self._labels.index.tolist())

    def _confusion(self, slot: int) -> Float[np.ndarray, "modal true"]:
        """The people who were seen at a wave, by their most likely class and their true one."""
        return self._estimate.keep(
            ("classification", slot), lambda: confusion(self._estimate.posteriors[slot], self._seen_weights(slot)).T
        )

    def _unless_complex(self, z: np.ndarray | pd.Series) -> np.ndarray | pd.Series:
        """Residuals are standardised for a simple random sample, and mean nothing under a survey design."""
        return z * np.nan if self._estimate.sample.survey.is_complex else z

    def _require_one_measurement(self, what: str) -> None:
        if any((cell.wave, cell.group) != (None, None) for cell in self._estimate.spec.profile_cells()):
            raise ValueError(
                f"{what} needs the same measurement at every wave and in every group. Fit them separately."
            )

    def _require_plain(self, what: str) -> None:
        self._require_one_measurement(what)
        if not self._estimate.spec.is_single:
            raise ValueError(
                f"{what} is for models of one occasion and level. Fit the wave's or the people's model alone."
            )
