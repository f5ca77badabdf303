"""Numbers and tables as text."""

import re
from collections.abc import Iterable

import pandas as pd

lazy from lcmjax.report import document, html

type Part = str | tuple[str, ...] | pd.DataFrame
"""A paragraph, a list of lines or a table. A paragraph right before a table is its caption."""

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Text(str):
    """A string that a prompt shows as it would be printed, and a notebook with real tables."""

    _parts: tuple[Part, ...] = ()

    @property
    def parts(self) -> tuple[Part, ...]:
        return self._parts or (str(self),)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return _as_html(self)


class Shown:
    """A result that a prompt and a notebook show as its summary. A dataclass needs `repr=False`."""

    def summary(self) -> Text:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class Formatted(pd.DataFrame):
    """A table of strings that is shown whole, and as a summary would show it. So are its rows and columns."""

    @property
    def _constructor(self) -> type:
        return Formatted

    def __repr__(self) -> str:
        return super().__repr__() if self.empty else _plain(self)

    def _repr_html_(self) -> str:
        return _as_html(self)


class Statistics(pd.Series):
    """Numbers of very different sizes, which pandas would show in scientific notation."""

    def _shown(self) -> Formatted:
        styles = {"p": p_value, "df": degrees}
        cells = [styles.get(str(name).rpartition("_")[2], number)(value) for name, value in self.items()]
        return Formatted({"value": cells}, self.index)

    def __repr__(self) -> str:
        return repr(self._shown())

    def _repr_html_(self) -> str:
        return self._shown()._repr_html_()


def printable(label: object) -> str:
    """A label on one line, with its control characters spelled out."""
    return _UNPRINTABLE.sub(lambda found: " " if found[0] in "\t\n\r" else ascii(found[0])[1:-1], str(label))


def number(value: float, decimals: int = 3) -> str:
    """A number with thousands separators, or nothing for NaN."""
    return "" if pd.isna(value) else f"{round(value, decimals) + 0.0:,.{decimals}f}"


def estimate(value: float) -> str:
    """Three decimals, unless the value is on a scale where they would say too little or too much."""
    return f"{value:.3g}" if 0 < abs(value) < 5e-4 or abs(value) >= 1e12 else number(value)


def p_value(value: float, name: str = "") -> str:
    """Such as "0.032" and "<0.001" or, with a name, "p = 0.032" and "p < 0.001"."""
    if not name:
        return "<0.001" if value < 0.001 else number(value)
    return f"{name} < 0.001" if value < 0.001 else f"{name} = {number(value) or 'NaN'}"


def degrees(value: float) -> str:
    """Degrees of freedom, which are astronomical for a table of many items."""
    return f"{value:.2e}" if value > 1e9 else number(value, 0)


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 'es' if noun.endswith('s') else 's'}"


def sections(*parts: str | pd.DataFrame | Iterable[str]) -> Text:
    """Paragraphs, lists of lines and tables, with a blank line between them. Empty parts are skipped."""
    kept: list[Part] = []
    for part in parts:
        if isinstance(part, Text):
            kept += part.parts
        elif isinstance(part, pd.DataFrame):
            is_numbered = not any(part.index.names) and part.index.dtype.kind == "i"
            kept.append(part.reset_index(drop=True) if is_numbered else part)
        else:
            kept.append(part if isinstance(part, str) else tuple(part))
    shown = [(part, plain) for part in kept if (plain := _plain(part))]
    text = Text("\n\n".join(plain for _, plain in shown))
    text._parts = tuple(part for part, _ in shown)
    return text


def has_row_labels(table: pd.DataFrame) -> bool:
    """Whether the index says more than each row's position."""
    return any(table.index.names) or not table.index.equals(pd.RangeIndex(len(table)))


def _as_html(what: Text | pd.DataFrame) -> str:
    return html.fragment(document.blocks(what))


def _plain(part: Part) -> str:
    if not isinstance(part, pd.DataFrame):
        return part if isinstance(part, str) else "\n".join(part)
    lines = part.to_string(index=has_row_labels(part), index_names=False).splitlines() if len(part) else []
    return "\n".join(line.rstrip() for line in lines)
