"""Tables, summaries and plots to files."""

import os
from pathlib import Path
from typing import Any

from lcmjax.data.atomic import replacing
from lcmjax.errors import check_choice
from lcmjax.report.text import printable
lazy from lcmjax.report import document, html, latex, spreadsheets


def export(what: Any, path: str | os.PathLike[str], *, title: str | None = None) -> None:
    r"""Write tables, summaries and plots to a file, which is replaced only once the new one is complete.

    Parameters
    ----------
    what
        A DataFrame such as ``fit.table()``, a result that has a ``summary()``, a string, a matplotlib figure or its
        axes, or a dict from titles to any of those.
    path
        Its suffix picks the format: ".html" (a page that needs no other file, and the only format with plots), ".tex"
        (booktabs tables to ``\input``), ".xlsx" (a sheet for each table) or ".csv" (one table).
    title
        The heading of an HTML page. By default, the file's name.
    """
    writers = {
        ".html": html.write,
        ".tex": latex.write,
        ".xlsx": spreadsheets.write_workbook,
        ".csv": spreadsheets.write_csv,
    }
    suffix = Path(path).suffix.lower()
    check_choice("The file's suffix", suffix, tuple(writers))
    blocks = document.blocks(what)
    if all(isinstance(block, document.Heading) for block in blocks):
        raise ValueError("There is nothing to export. Give at least one table, result or plot.")
    if suffix != ".html" and any(isinstance(block, document.Picture) for block in blocks):
        raise ValueError(f"A {suffix} file cannot hold a plot. Export to .html, or use ax.figure.savefig(path).")
    with replacing(path) as temporary:
        writers[suffix](blocks, temporary, printable(Path(path).stem if title is None else title))
