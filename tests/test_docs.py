import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_the_examples_run_in_order(page, tmp_path):
    """As a script, and under pytest if the page writes tests."""
    source = "\n".join(examples(page))
    for optional in {*re.findall(r"^import (torch|jax)$", source, re.MULTILINE)}:
        if not importlib.util.find_spec(optional):
            pytest.skip(f"needs {optional}")
    (tmp_path / "test_page.py").write_text(source, "utf-8")
    runner = ["-m", "pytest", "-q"] if "def test_" in source else []
    done = subprocess.run(
        [sys.executable, *runner, "test_page.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([\w./-]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
