"""Writes the catalogue's modules again: `python -m lossproof.regenerate`."""

from pathlib import Path

from lossproof.compiling import compile_formula
from lossproof.formula.catalogue import CATALOGUE, SOFTMAX
from lossproof.formula.reading import read
from lossproof.softmax import module as softmax

FOLDER = Path(__file__).parent / "kernels"


def source(name: str) -> str:
    return softmax.source() if name == SOFTMAX else compile_formula(read(name)).kernels.source


if __name__ == "__main__":
    for name in (*CATALOGUE, SOFTMAX):
        (FOLDER / f"{name}.py").write_text(source(name), "utf-8")
        print(name)
