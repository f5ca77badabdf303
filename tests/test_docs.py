"""Runs the examples of the README, the manual and the notebooks."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEW_FAMILIES = ROOT / "docs" / "new-families.md"


@pytest.fixture(autouse=True)
def _sandbox(tmp_path, monkeypatch):
    """The examples write files and draw figures."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def run(page):
    """Run a page's Python blocks in order, and return the names that they define."""
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        padding = "\n" * text.count("\n", 0, block.start(1))  # Tracebacks then give the page's line numbers.
        exec(compile(padding + block[1], str(page), "exec"), namespace)
    return namespace


@pytest.mark.parametrize("page", [page for page in PAGES if page != NEW_FAMILIES], ids=lambda page: page.name)
def test_examples_run(page):
    run(page)


@pytest.mark.slow
def test_new_family_recovers_its_truth_with_both_algorithms():
    example = run(NEW_FAMILIES)
    fit, truth = example["fit"], example["truth"]
    found = fit.parameters().loc[truth.index]
    assert ((found["estimate"] - truth).abs() < 3 * found["se"]).all()
    assert (found["se"] < 0.15 * truth).all()
    assert example["by_gradient"].loglik == pytest.approx(fit.loglik, abs=1e-4)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
@pytest.mark.slow
def test_notebook_runs(path):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "Store notebooks without outputs."
    NotebookClient(notebook, timeout=600).execute()
    printed = [output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ())]
    assert not [text for text in printed if "Warning:" in text]
