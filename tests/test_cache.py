import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from lossproof import cache
from lossproof.compiling import compile_formula
from lossproof.formula.reading import read


@pytest.fixture(scope="module")
def compiled():
    return compile_formula(read("z*Phi(z) + 0.3"))


@pytest.fixture
def entry(compiled, tmp_path, monkeypatch):
    monkeypatch.setenv("LOSSPROOF_CACHE", str(tmp_path))
    store(compiled)
    (path,) = tmp_path.iterdir()
    return path


def store(compiled):
    cache.store(compiled.formula, compiled.program, compiled.measured, compiled.kernels.source)


def test_an_entry_gives_back_the_verified_source(compiled, entry):
    program, report, source = cache.load(compiled.formula)
    assert (program, report, source) == (
        compiled.program,
        compiled.measured,
        compiled.kernels.source,
    )
    assert cache.load(read(compiled.formula.text, assume="z > 0")) is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda t: "",
        lambda t: t[: len(t) // 2],
        lambda t: t.replace('"mul"', '"div"', 1),
        lambda t: "\0" * len(t),
    ],
)
def test_a_damaged_entry_is_made_again(compiled, entry, damage):
    entry.write_text(damage(entry.read_text()))
    assert cache.load(compiled.formula) is None
    assert compile_formula(compiled.formula).kernels.source == compiled.kernels.source
    assert json.loads(entry.read_text().split("\n")[1])["report"]


def test_writers_at_once_leave_one_whole_entry(compiled, entry):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(store, [compiled] * 12))
    assert list(entry.parent.iterdir()) == [entry]
    assert cache.load(compiled.formula)


def test_a_cache_that_cannot_be_written_does_no_harm(entry, monkeypatch):
    monkeypatch.setenv("LOSSPROOF_CACHE", str(entry / "under a file"))
    assert compile_formula(read("z^2")).kernels.gradient(3) == 6
