"""Python values to JSON and back. Whatever JSON lacks becomes an object whose one key says what it is."""

import ast
import datetime
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy from formulaic.parser.types import Term

from lcmjax.data.formula import Terms, build_term, factors_of
from lcmjax.errors import DataError

_FUNCTIONS = {"C", "I", "bs", "cc", "center", "cr", "cs", "exp", "log", "log10", "log2", "poly", "scale", "standardize"}
_FUNCTIONS |= {"abs", "Diff", "Helmert", "Poly", "Sum", "Treatment", "np.where", "np.clip", "np.round", "np.isin"}
_FUNCTIONS |= {f"contr.{name}" for name in ("treatment", "sum", "helmert", "diff", "poly", "SAS")}
_FUNCTIONS |= {f"np.{name}" for name, value in vars(np).items() if isinstance(value, np.ufunc)}
_USER = "user."
_ARITHMETIC = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Name, ast.List, ast.Tuple)
_PARTS = (ast.operator, ast.unaryop, ast.cmpop, ast.keyword, ast.Load)


class UnknownTypeError(Exception):
    pass


def type_name(kind: type) -> str:
    """A user's family may have the name of a built-in one."""
    return kind.__name__ if kind.__module__.startswith("lcmjax.") else f"{_USER}{kind.__name__}"


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Arrays are appended to `arrays`, and referred to by their position."""

    def each(values: Any) -> list[Any]:
        return [encode(one, arrays) for one in values]

    match value:
        case np.datetime64() | datetime.datetime():
            return {"time": pd.Timestamp(value).isoformat()}
        case datetime.date():
            return {"date": value.isoformat()}
        case np.generic():
            return encode(value.item(), arrays)
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray():
            arrays.append(value.astype(str) if value.dtype == object else value)
            return {"array": len(arrays) - 1}
        case pd.Index():
            return {"levels": each(value.tolist())}
        case pd.Interval():
            return {"interval": each([value.left, value.right, value.closed])}
        case _ if is_dataclass(value) or hasattr(value, "_asdict"):
            fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
            return {"object": [type_name(type(value)), encode(fields, arrays)]}
        case list():
            return each(value)
        case tuple():
            return {"tuple": each(value)}
        case Mapping() if all(isinstance(key, str) for key in value):
            return {"fields": dict(zip(value, each(value.values()), strict=True))}
        case Mapping():
            return {"pairs": [each(pair) for pair in value.items()]}
        case _ if hasattr(value, "factors"):
            return {"term": [each(_checked(*factor)) for factor in factors_of(value)]}
    raise TypeError(f"{value!r} cannot be saved. Use numbers or text for levels, waves, groups and column names.")


def decode(value: Any, array: Callable[[int], np.ndarray], types: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return [decode(one, array, types) for one in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "fields":
        return {name: decode(own, array, types) for name, own in content.items()}
    readers: dict[str, Callable[[Any], Any]] = {
        "time": pd.Timestamp,
        "date": datetime.date.fromisoformat,
        "float": float,
        "array": array,
        "levels": lambda levels: pd.Index(levels, tupleize_cols=False),
        "interval": lambda parts: pd.Interval(*parts),
        "object": lambda parts: _instance(types, *parts),
        "tuple": tuple,
        "pairs": dict,
        "term": lambda factors: build_term(_checked(*factor) for factor in factors),
    }
    return readers[tag](decode(content, array, types))


def _instance(types: Mapping[str, Any], name: str, fields: dict[str, Any]) -> Any:
    if name not in types:
        raise UnknownTypeError(name.removeprefix(_USER)) if name.startswith(_USER) else ValueError(f"no type {name}")
    _check_terms(fields.get("terms", ()))
    if issubclass(types[name], tuple):
        return types[name](**fields)
    instance = object.__new__(types[name])
    vars(instance).update(fields)
    return instance


def _check_terms(terms: Any) -> None:
    """formulaic would parse text in the place of a term, which `_checked` has not seen."""
    if isinstance(terms, Terms) or (isinstance(terms, tuple) and not terms):
        return
    if not isinstance(terms, tuple) or not all(isinstance(term, Term) for term in terms):
        raise ValueError("a formula holds something that is not a term")


def _checked(expression: Any, method: str) -> tuple[Any, str]:
    """A formula is evaluated as Python, so a file may hold only arithmetic and well-known functions of columns."""
    try:
        code = "x" if method == "lookup" else re.sub(r"`[^`'\"\\\n]*`", " x ", expression).strip()
        unsafe = [ast.unparse(node) for node in ast.walk(ast.parse(code, mode="eval")) if not _is_safe(node)]
        unsafe += re.findall(r"[`\\#]", re.sub(r"'[^'\"`\\]*'", "", code))
    except SyntaxError:
        unsafe = ["a column with a quote in its name"]
    if unsafe:
        raise DataError(
            f"The term {expression} uses {unsafe[0]}, which a saved file may not hold because it could run code. "
            "Compute that term as a column beforehand."
        )
    return expression, method


def _is_safe(node: ast.AST) -> bool:
    if isinstance(node, ast.Call | ast.Attribute):
        return ast.unparse(node.func if isinstance(node, ast.Call) else node) in _FUNCTIONS
    if isinstance(node, ast.Constant):
        # formulaic pastes the text of a call between quotation marks, and then evaluates that.
        return not re.search(r"['\"`\\]", str(node.value))
    return isinstance(node, _ARITHMETIC + _PARTS)
