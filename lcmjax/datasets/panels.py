"""Simulated surveys of three waves, a row for each person. `true_class1` to `true_class3` hold the true classes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

# Tables 4 and 5 of Ryoo et al. (2018).
BULLYING_CONCERNS = {
    "physical": [0.0380, 0.3386, 0.7844, 0.2357],
    "talking": [0.0375, 0.3568, 0.8232, 0.2919],
    "cultural": [0.0035, 0.0715, 0.7326, 0.3276],
    "belief": [0.0087, 0.1437, 0.9664, 0.6014],
    "spread": [0.0549, 0.7499, 0.9597, 0.5069],
    "verbal": [0.0156, 0.5932, 0.9890, 0.3083],
}
BULLYING_SHARES = [0.5691, 0.2395, 0.0804, 0.1109]
BULLYING_MOVES = [
    [
        [0.8252, 0.0925, 0.0208, 0.0615],
        [0.2780, 0.5734, 0.0893, 0.0594],
        [0.2707, 0.3309, 0.3785, 0.0198],
        [0.3432, 0.0000, 0.0739, 0.5829],
    ],
    [
        [0.8518, 0.0703, 0.0143, 0.0637],
        [0.3666, 0.5473, 0.0861, 0.0000],
        [0.2639, 0.0287, 0.4959, 0.2114],
        [0.5492, 0.0000, 0.0000, 0.4508],
    ],
]


def simulated_attitude_panel(n: int = 1500, seed: int = 0) -> pd.DataFrame:
    """Simulated attitudes in grades 7, 10 and 12, in the columns of the Longitudinal Study of American Youth.

    Each wave has five binary items on maths and then five on science: AB39*, GA32* and GA33*, KA46* and KA47*. Four
    classes agree with them with the same chances at every wave::

        class  share of boys in grade 7  maths  science  mean of MATHG12
        1      0.35                      0.92   0.90     74
        2      0.28                      0.85   0.15     70
        3      0.20                      0.35   0.65     66
        4      0.17                      0.12   0.06     62

    At each interval, boys stay with a chance of 0.55 and move to each other class with 0.15. FEMALE adds -0.6 to the
    logit of class 1 in grade 7, and 0.4 to that of class 2 in each transition. MINORITY has no effect. MATHG12 depends
    on the class in grade 12, and has an SD of 10 within it. At random, 20% have left by grade 10 and 40% by grade 12.
    """
    rng = np.random.default_rng(seed)
    female = rng.integers(2, size=n)
    agree = np.repeat([[0.92, 0.90], [0.85, 0.15], [0.35, 0.65], [0.12, 0.06]], 5, axis=1)
    columns = [
        [f"AB39{item}" for item in "AHIKLMTUWX"],
        [f"GA{block}{item}" for block in (32, 33) for item in "AHIKL"],
        [f"KA{block}{item}" for block in (46, 47) for item in "AHIKL"],
    ]
    classes = [_draw(rng, np.exp(np.outer(female, [-0.6, 0, 0, 0])) * [0.35, 0.28, 0.20, 0.17])]
    for _ in range(2):
        classes.append(_draw(rng, np.exp(np.outer(female, [0, 0.4, 0, 0])) * (0.15 + 0.4 * np.eye(4))[classes[-1]]))
    data = _answers(rng, classes, agree, columns, gone=[0, 0.2, 0.4])
    score = pd.Series(rng.normal(74 - 4 * classes[-1], 10).round(2)).where(data["KA46A"].notna())
    return data.assign(MINORITY=rng.binomial(1, 0.2, n), FEMALE=female, MATHG12=score)


def simulated_bullying(n: int = 1180, seed: int = 0) -> pd.DataFrame:
    """Simulated concerns about bullying in three semesters, drawn from the estimates of Ryoo et al. (2018).

    The items `physical1` to `verbal3` are 1 for a concern. Their chances are those of the paper's table 4, in four
    statuses: not concerned, rumour-concerned, most concerned, and concerned about exclusion. The transitions, which
    differ between the intervals, are those of its table 5. `grade` (5 to 9) predicts the first status with the slopes
    of its table 7, which are 0, -0.0216, -0.3162 and 0.0771; in grade 7 the shares are those of table 5. At random,
    5.6% have left by the second wave and 15.3% by the third.

    The outcome `belonging` is not from the paper. Its means by the last status are 50, 47, 42 and 45, and its SD is 8.

    Ryoo, J. H., Wang, C., Swearer, S. M., Hull, M., and Shi, D. (2018). Longitudinal model building using latent
    transition analysis: an example using school bullying data. Frontiers in Psychology, 9, 675.
    """
    rng = np.random.default_rng(seed)
    grade = 5 + _draw(rng, np.tile([10.0, 31.4, 26.4, 21.0, 10.6], (n, 1)))
    statuses = [_draw(rng, np.exp(np.outer(grade - 7, [0, -0.0216, -0.3162, 0.0771])) * BULLYING_SHARES)]
    for table in BULLYING_MOVES:
        statuses.append(_draw(rng, np.array(table)[statuses[-1]]))
    columns = [[f"{item}{wave}" for item in BULLYING_CONCERNS] for wave in (1, 2, 3)]
    data = _answers(rng, statuses, np.array(list(BULLYING_CONCERNS.values())).T, columns, gone=[0, 0.056, 0.153])
    belonging = pd.Series(rng.normal(np.array([50, 47, 42, 45])[statuses[-1]], 8).round(1))
    return data.assign(grade=grade, belonging=belonging.where(data["verbal3"].notna()))


def _draw(rng: np.random.Generator, odds: np.ndarray) -> np.ndarray:
    """One column's position for each row, with chances in proportion to the row."""
    cumulative = odds.cumsum(axis=1)
    return (rng.random((len(odds), 1)) * cumulative[:, -1:] > cumulative).sum(axis=1)


def _answers(
    rng: np.random.Generator,
    classes: Sequence[np.ndarray],
    chances: np.ndarray,
    columns: Sequence[list[str]],
    gone: Sequence[float],
) -> pd.DataFrame:
    """Binary answers at each wave, beside the true classes. `gone` is the share that has left for good by each."""
    persistence = rng.random(len(classes[0]))
    waves = [
        pd.DataFrame(rng.binomial(1, chances[latent]), columns=names, dtype="Int64")[persistence >= share]
        for latent, names, share in zip(classes, columns, gone, strict=True)
    ]
    truth = pd.DataFrame({f"true_class{wave}": latent + 1 for wave, latent in enumerate(classes, 1)})
    return pd.concat([*waves, truth], axis=1)
