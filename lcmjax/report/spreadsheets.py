"""Tables as an Excel workbook or a CSV file, in which no label can become a formula."""

import math
import re
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

lazy from openpyxl.styles import Alignment, Border, Font, Side
lazy from openpyxl.utils import get_column_letter

from lcmjax.data.extras import optional
from lcmjax.report.document import FIGURES, Block, Column, Heading, Paragraph, Table
from lcmjax.report.text import has_row_labels, printable

_FORMULA_STARTS = ("=", "+", "-", "@")
_PLAIN_NUMBER = re.compile(r"(?P<number>-?(?:0|[1-9]\d{0,11}|[1-9]\d{0,2}(?:,\d{3}){1,3})(?:\.(?P<decimals>\d+))?)\*?")


def write_csv(blocks: list[Block], path: Path, title: str) -> None:
    tables = [block.frame for block in blocks if isinstance(block, Table)]
    if len(tables) != 1:
        raise ValueError(
            f"A CSV file holds one table, but there are {len(tables)} here. Export one, such as fit.table(), or use "
            ".xlsx."
        )
    safe = tables[0].copy()
    for place, kind in enumerate(safe.dtypes):
        if kind.kind not in "biufmM":
            safe.isetitem(place, safe.iloc[:, place].astype(object).map(_defused))
    safe = safe.rename(index=_defused, columns=_defused)
    safe = safe.rename_axis(index=[*map(_defused, safe.index.names)], columns=[*map(_defused, safe.columns.names)])
    text = safe.to_csv(index=has_row_labels(safe))
    # Excel takes a file without a byte-order mark for the local code page.
    path.write_text(text, "utf-8" if text.isascii() else "utf-8-sig", newline="")


def _defused(value: Any) -> Any:
    """Text that a spreadsheet would calculate gets an apostrophe in front."""
    if not isinstance(value, str):
        return value
    text = printable(value).strip()
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not FIGURES.fullmatch(text) else text


def write_workbook(blocks: list[Block], path: Path, title: str) -> None:
    """A sheet for each table, and one for the text around them."""
    book, heading, notes = optional("openpyxl", "Writing an Excel file").Workbook(), "", []
    book.remove(book.active)
    book.properties.title = title
    for block in blocks:
        if isinstance(block, Heading):
            heading = block.title
            notes += [heading]
        elif isinstance(block, Paragraph):
            notes += [*block.lines, ""]
        elif isinstance(block, Table):
            _fill(book.create_sheet(_sheet_name(block.caption or heading or "Table", book.sheetnames)), block)
    if notes:
        sheet = book.create_sheet(_sheet_name("Notes", book.sheetnames))
        for row, line in enumerate(notes, 1):
            _put_text(sheet.cell(row, 1), line)
    book.save(path)


def _sheet_name(title: str, taken: Iterable[str]) -> str:
    """Excel allows 31 UTF-16 units, forbids some characters, ignores case and keeps "History" for itself."""
    used = {"history", *(name.casefold() for name in taken)}
    name = re.sub(r"[\\/*?:\[\]\U00010000-\U0010ffff]", " ", title)
    endings = ("" if n == 1 else f" {n}" for n in count(1))
    names = ((name[: 31 - len(ending)].strip("' ") or "Table") + ending for ending in endings)
    return next(name for name in names if name.casefold() not in used)


def _fill(sheet: Any, table: Table) -> None:
    bold, rule, top = Font(name="Calibri", size=11, bold=True), Border(bottom=Side("thin")), len(table.spanners) + 1
    for row, spanners in enumerate(table.spanners, 1):
        first = 1
        for title, width in spanners:
            _put_text(sheet.cell(row, first), title)
            sheet.cell(row, first).font, sheet.cell(row, first).alignment = bold, Alignment("center")
            if width > 1:
                sheet.merge_cells(start_row=row, end_row=row, start_column=first, end_column=first + width - 1)
            first += width
    for place, (title, column) in enumerate(zip(table.header, table.columns, strict=True), 1):
        alignment, head = Alignment("right" if column.has_figures else "left", wrap_text=True), sheet.cell(top, place)
        _put_text(head, title)
        head.font, head.border, head.alignment = bold, rule, alignment
        for row, text in enumerate(column.cells):
            cell = sheet.cell(top + 1 + row, place)
            _put(cell, column, row)
            cell.alignment = alignment
            if column.is_best(text):
                cell.font = bold
        sheet.column_dimensions[get_column_letter(place)].width = min(3 + max(map(len, [title, *column.cells])), 60)
    sheet.freeze_panes = f"{get_column_letter(1 + sum(column.is_label for column in table.columns))}{top + 1}"


def _put(cell: Any, column: Column, row: int) -> None:
    """A number stays a number at full precision, and a formatted one becomes a number that looks the same."""
    text, value = column.cells[row], column.values[row]
    is_number = isinstance(value, int | float) and math.isfinite(value)
    if (found := _PLAIN_NUMBER.fullmatch(text)) and (is_number or column.has_figures):
        cell.value = value if is_number else float(found["number"].replace(",", ""))
        decimals = "." + "0" * len(found["decimals"]) if found["decimals"] else ""
        cell.number_format = ("#,##0" if "," in text else "0") + decimals + '"*"' * text.endswith("*")
    elif is_number and not (isinstance(value, int) and abs(value) >= 1e15):
        cell.value = value
    else:
        _put_text(cell, value if column.is_label else text)


def _put_text(cell: Any, text: str) -> None:
    if text:
        cell.value = text
        cell.data_type = "s"
        cell.quotePrefix = text.startswith(_FORMULA_STARTS)
