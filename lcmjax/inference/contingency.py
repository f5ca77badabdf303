"""The fit of categorical items to their table of answers.

With missing answers the model is compared with the saturated multinomial, fitted by EM, as Mplus does. Only the cells
that some person could be in are ever listed.
"""

import math
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from lcmjax.data.levels import encode_levels, one_hot
from lcmjax.data.patterns import distinct_rows
from lcmjax.inference import criteria
from lcmjax.inference.wald import chi_square_p
from lcmjax.spec.estimate import Estimate, sweep
from lcmjax.spec.sample import Sample
from lcmjax.spec.spec import Spec
from lcmjax.structures.priors import Membership

MAX_COMPLETIONS = 3_000_000
"""The most ways, over all patterns, to fill in the missing answers that the saturated model is fitted over."""
_MAX_COMPARED = 30_000


def why_no_g2(spec: Spec, sample: Sample) -> str | None:
    has_covariates = any(isinstance(prior, Membership) for prior in spec.priors)
    if has_covariates or sample.block or not all(family.categories() for family in spec.families):
        return "G2 and Pearson's test are for single-level models of categorical items alone, without covariates."
    if sample.survey.is_complex:
        return "G2 and Pearson's test are not valid with sampling weights, clusters or strata. Use bivariate_residuals."
    return None


class AnswerTable:
    """The patterns of a fit's categorical items, with their observed counts."""

    def __init__(self, spec: Spec, sample: Sample) -> None:
        self._members = [n for n, family in enumerate(spec.families) if family.categories()]
        if not self._members:
            raise ValueError("This diagnostic is for categorical items, and the model has none.")
        self.levels = {item: own for family in spec.families for item, own in (family.categories() or {}).items()}
        frame, items = sample.selection.frame, len(self.levels)
        # Known groups count as one more item, whose own proportions the model reproduces.
        self._groups = spec.known_groups
        if self._groups is not None:
            self.levels[self._groups.column] = self._groups.levels
        self.sizes = np.array([len(levels) for levels in self.levels.values()])
        codes = np.stack([encode_levels(frame[item], levels) for item, levels in self.levels.items()])
        example, pattern = distinct_rows([codes])
        counts = np.bincount(pattern, sample.survey.totals)
        kept = (counts > 0) & (codes[:items, example] >= 0).any(0)
        example = example[kept]
        self.codes: Int[np.ndarray, "item pattern"] = codes[:, example]
        self._pattern = sample.pattern[example]
        self.observed: Float[np.ndarray, " pattern"] = counts[kept]
        self.cells = math.prod(self.sizes.tolist())

    def _probabilities(self, estimate: Estimate) -> list[Float[np.ndarray, "level cls"]]:
        parts = estimate.spec.by_family(estimate.values)
        return np.split(np.concatenate([parts[n][1] for n in self._members]), self.sizes.cumsum()[:-1])

    def joint(self, estimate: Estimate) -> Float[np.ndarray, "pattern cls"]:
        """P(pattern, class), with the missing answers summed out."""
        joint = np.tile(estimate.proportions, (len(self.observed), 1))
        for probabilities, codes in zip(self._probabilities(estimate), self.codes, strict=True):
            joint *= np.vstack([probabilities, np.ones(joint.shape[1])])[codes]
        return joint

    @cached_property
    def peers(self) -> Float[np.ndarray, " pattern"]:
        """How many people answered the same items as each pattern."""
        same = distinct_rows([(self.codes < 0).astype(np.int8)])[1]
        return np.bincount(same, self.observed)[same]

    @property
    def completions(self) -> Float[np.ndarray, " pattern"]:
        return np.where(self.codes < 0, self.sizes[:, None], 1).prod(0, dtype=float)

    def goodness_of_fit(self, estimate: Estimate) -> dict[str, float]:
        """G2 and Pearson's statistic, less those of the saturated model, which test only whether gaps are random."""
        logliks = [chunk.expected.logliks for chunk in sweep(estimate.spec, estimate.values, estimate.sample)]
        model, saturated, cells = np.exp(np.concatenate(logliks)[self._pattern]), self._saturated[0], self.cells - 1
        if self._groups is not None:
            model *= np.bincount(self.codes[-1], self.observed)[self.codes[-1]] / self.observed.sum()
            cells -= len(self._groups.levels) - 1
        pearson = float(self.observed**2 / self.peers @ (1 / model - 1 / saturated))
        g2, n_params = float(2 * self.observed @ np.log(saturated / model)), estimate.spec.table.n_free
        df, penalized = float(cells - n_params), criteria.penalized(g2, n_params, estimate.sample.n)
        tests = {"G2": g2, "pearson": pearson, "df": df}
        tests |= {"G2_p": chi_square_p(g2, df), "pearson_p": chi_square_p(pearson, df)}
        if (self.codes < 0).any() and self.cells > self.observed.sum() / 5:
            # The saturated model overfits rare patterns of gaps, and Pearson's difference then rejects true models.
            tests["pearson_p"] = np.nan
        if self.cells > 5 * self.observed.sum():
            tests["G2_p"] = tests["pearson_p"] = np.nan
        return tests | {f"G2_{name}": penalized[name] for name in ("AIC", "BIC", "aBIC", "CAIC")}

    @cached_property
    def _saturated(self) -> tuple[Float[np.ndarray, " pattern"], np.ndarray, Float[np.ndarray, " cell"]]:
        """Each pattern's probability; and the cells, as numbers, with theirs."""
        filled = self.codes
        if self.completions.sum() > MAX_COMPLETIONS and len(self.observed) <= _MAX_COMPARED:
            filled = np.where(self._isolated(), self.codes.clip(0), self.codes)
        if np.where(filled < 0, self.sizes[:, None], 1).prod(0, dtype=float).sum() > MAX_COMPLETIONS:
            raise ValueError(
                f"G2 and Pearson's statistic cannot be computed: the missing answers can be filled in more than "
                f"{MAX_COMPLETIONS:,} ways. In so sparse a table they mean little; use bivariate_residuals."
            )
        owner, cell = np.arange(len(self.observed)), np.zeros(len(self.observed), np.uint64)
        for codes, size, place in zip(filled, self.sizes, self._places(), strict=True):
            ways = np.where(codes[owner] < 0, size, 1)
            choice = np.arange(ways.sum()) - np.repeat(ways.cumsum() - ways, ways)
            owner, cell = np.repeat(owner, ways), np.repeat(cell, ways)
            cell += np.maximum(codes[owner], choice).astype(np.uint64) * place
        cells, position = np.unique(cell, return_inverse=True)
        # Cells that fit the same patterns cannot be told apart, so they are fitted as one.
        signature = np.bincount(position, np.random.default_rng(0).random(len(self.observed))[owner])
        _, first, merged, alike = np.unique(signature, True, True, True)
        kept = first[merged[position]] == position
        chance = (_fit_multinomial(owner[kept], merged[position[kept]], self.observed) / alike)[merged]
        return np.bincount(owner, chance[position]), cells, chance

    def _places(self) -> np.ndarray:
        """The place value of each item in a cell's number. Where the numbers would overflow, they are hashes."""
        if self.cells < 2**63:
            return np.r_[np.cumprod(self.sizes[:0:-1])[::-1], 1].astype(np.uint64)
        return np.random.default_rng(0).integers(2**64, size=len(self.sizes), dtype=np.uint64)

    def _isolated(self) -> Bool[np.ndarray, " pattern"]:
        """The patterns that contradict all others. Their missing answers do not matter to the saturated model."""
        chosen = one_hot(self.codes, self.sizes).astype(np.float32)
        rejected = np.repeat(self.codes >= 0, self.sizes, axis=0) - chosen
        blocks = np.array_split(chosen.T, -(-chosen.shape[1] // 256))
        return np.concatenate([(block @ rejected == 0).sum(1) == 1 for block in blocks])

    def bivariate(self, estimate: Estimate) -> pd.DataFrame:
        """A row for each cell of each pair of items, with the observed and expected proportions.

        The observed margins are the saturated model's, as in Mplus, where the whole table is small enough to estimate
        and half of the people answered both items. Otherwise they are those of the people who did, if any.
        """
        items = list(self.levels)[: len(self.levels) - (self._groups is not None)]
        sizes, people = self.sizes[: len(items)], self.observed.sum()
        seen, n = _two_way(self.codes[: len(items)], sizes, self.observed)
        if self.cells <= max(1024, people) and self.completions.sum() <= MAX_COMPLETIONS:
            _, cells, chance = self._saturated
            codes = np.stack(np.unravel_index(cells.astype(int), self.sizes.tolist()))
            seen, n = np.where(n >= people / 2, _two_way(codes[: len(items)], sizes, chance * people), (seen, n))
        item, probabilities = np.repeat(np.arange(len(items)), sizes), np.vstack(self._probabilities(estimate))
        a, b = np.nonzero((item[:, None] < item) & (n > 0))
        a, b = np.stack([a, b])[:, np.lexsort((item[b], item[a]))]
        names = pd.Series(items, dtype=object).to_numpy()[item]
        levels = pd.Series([level for name in items for level in self.levels[name].tolist()], dtype=object).to_numpy()
        labels = {"first": names[a], "second": names[b], "first_level": levels[a], "second_level": levels[b]}
        expected = (probabilities[a] * probabilities[b]) @ estimate.proportions
        return pd.DataFrame(labels, dtype=object).assign(n=n[a, b], observed=seen[a, b] / n[a, b], expected=expected)


def _two_way(
    codes: Int[np.ndarray, "item pattern"], sizes: Int[np.ndarray, " item"], counts: Float[np.ndarray, " pattern"]
) -> tuple[Float[np.ndarray, "level level"], Float[np.ndarray, "level level"]]:
    """For the levels of all the items in one list: how many chose each two, and how many answered both their items."""
    seen, starts = np.zeros((sizes.sum(),) * 2), sizes.cumsum() - sizes
    for first in range(0, len(counts), 4096):
        chosen = one_hot(codes[:, first : first + 4096], sizes).astype(float)
        seen += chosen * counts[first : first + 4096] @ chosen.T
    return seen, np.add.reduceat(np.add.reduceat(seen, starts), starts, axis=1).repeat(sizes, 0).repeat(sizes, 1)


def _fit_multinomial(
    owner: Int[np.ndarray, " way"], cell: Int[np.ndarray, " way"], counts: Float[np.ndarray, " pattern"]
) -> Float[np.ndarray, " cell"]:
    """EM for the cells' probabilities, where each pattern is the sum of its cells. Steps gather momentum."""
    n = counts.sum()

    def evaluate(chance: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        chance = np.maximum(chance / chance.sum(), 1e-100)
        totals = np.bincount(owner, chance[cell])
        return chance, counts @ np.log(totals), np.log(np.bincount(cell, (counts / totals / n)[owner]))

    chance, loglik, growth = evaluate(np.bincount(cell, (counts / np.bincount(owner))[owner]))
    momentum = np.zeros_like(chance)
    for _ in range(20_000):
        # The likelihood is concave, so n times the largest growth bounds what is left to gain.
        if n * growth.max() < 1e-4 + 1e-8 * n:
            break
        step = growth + 0.95 * momentum
        trial = evaluate(chance * np.exp(step))
        if trial[1] >= loglik or not momentum.any():
            (chance, loglik, growth), momentum = trial, step
        else:
            momentum = np.zeros_like(chance)
    return chance
