"""The groups of options that the commands share."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from lcmjax.data.limits import CLASSES

MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


def class_counts(text: str) -> list[int]:
    counts: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
            raise ArgumentTypeError(f"{text!r} is not a range or a list of classes, such as 1-6 or 2,4")
        if (last := int(match[2] or match[1])) > CLASSES.most:
            raise ArgumentTypeError(f"{text!r} goes past the limit of {CLASSES.most:,} classes")
        counts += range(int(match[1]), last + 1)
    return counts


def class_count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not one number of classes, such as 3")
    return int(text)


def path(text: str) -> Path:
    return Path(text).expanduser()


def _code(text: str) -> float | str:
    try:
        return int(text) if text.lstrip("-").isdigit() else float(text)
    except ValueError:
        return text


def _starts(text: str) -> int | str:
    return int(text) if text.isdigit() else text


def add_file(command: ArgumentParser) -> None:
    command.add_argument("file", type=path, help="a CSV, TSV, Mplus, Excel, Parquet, SPSS, Stata or SAS file")
    option = command.add_argument_group("the file").add_argument
    option("--missing", metavar="CODE", type=_code, help="codes that mean no answer in the modelled columns", **MANY)
    option("--names", metavar="NAME", help="the columns of a file with no header, such as: id u1-u5 age", **MANY)
    option("--sheet", metavar="NAME", help="the sheet of an Excel file")
    option("--skip-rows", metavar="LINE", type=int, help="lines to leave out, counted from 1", **MANY)
    option("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',', if the file leaves that ambiguous")
    option("--encoding", metavar="NAME", help="such as cp1252 (default: UTF-8, or what the file declares)")
    option("--value-labels", action="store_true", help="use the file's value labels in place of its codes")
    option("--catalog", metavar="FILE", type=path, help="the .sas7bcat file with the value labels of a SAS file")


def add_model(command: ArgumentParser, *, several: bool) -> None:
    option = command.add_argument_group("the model").add_argument
    option("--items", metavar="COLUMN", help="binary or polytomous items", **MANY)
    option("--continuous", metavar="COLUMN", help="continuous items", **MANY)
    option("--counts", metavar="COLUMN", help="counts (Poisson)", **MANY)
    option("--levels", metavar="LEVEL", type=_code, nargs="+", help="the possible answers to each of --items")
    option("--not-missing", metavar="VALUE", type=float, help="real values that look like missing codes", **MANY)
    about = "of the continuous items" + "; give several to compare them" * several
    count = MANY if several else {"nargs": 1, "default": []}
    option("--variances", choices=["equal", "free"], help=f"{about} (default: equal)", **count)
    option("--covariances", choices=["zero", "equal", "free"], help=f"{about} (default: zero)", **count)
    option = command.add_argument_group("the sample").add_argument
    option("--frequencies", metavar="COLUMN", help="how many people each row stands for")
    option("--weights", metavar="COLUMN", help="sampling weights")
    option("--cluster", metavar="COLUMN", help="the sampled clusters")
    option("--strata", metavar="COLUMN", help="the strata")


def add_search(command: ArgumentParser, *, several: bool) -> None:
    option = command.add_argument_group("the search").add_argument
    if several:
        option("--classes", type=class_counts, default="1-6", help="such as 1-6 (the default) or 2,4")
        option("--tests", choices=["vlmr", "blrt", "g2"], nargs="*", help="default: vlmr and g2; give none to skip")
    else:
        option("--classes", metavar="K", type=class_count, required=True, help="the number of classes")
    option("--starts", metavar="N", type=_starts, default="auto", help="default: until the best is replicated")
    option("--finalists", metavar="N", type=int, help="starts that are taken to convergence (default: a quarter)")
    option("--seed", metavar="N", type=int, default=0, help="the same seed gives the same result (default: 0)")
    option("--device", choices=["cpu", "gpu"], help="default: the GPU, if JAX has one")


def add_outputs(command: ArgumentParser, table: str, result: str) -> None:
    option = command.add_argument_group("what to write").add_argument
    option("--report", metavar="FILE", type=path, help=".html with plots; .xlsx or .tex for tables alone", **MANY)
    option("--csv", metavar="FILE", type=path, help=f"{table}, unrounded")
    option("--save", metavar="FILE", type=path, help=f"{result}, for lcmjax score or lcmjax.load")


def add_process(command: ArgumentParser) -> None:
    option = command.add_argument_group("the process").add_argument
    option("--no-cache", action="store_true", help="do not keep compiled programs in the user's cache folder")
    option("--traceback", action="store_true", help="show where in Python an error arose")
