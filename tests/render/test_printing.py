import re

import pytest
import sympy as sp

from lossproof.document import Chain, Code, Section, Step, Table, Text
from lossproof.formula.parse import parse
from lossproof.render.latex import latex
from lossproof.render.latex_lines import break_lines, width
from lossproof.render.latex_math import latex_math
from lossproof.render.markdown import markdown
from lossproof.render.terminal import terminal
from lossproof.render.unicode_math import unicode_math

LONG = parse("(" + "+".join(f"log(z+{n})/(y+{n})" for n in range(1, 25)) + ")*sigmoid(z)")


@pytest.mark.parametrize(
    ("formula", "text", "tex"),
    [
        ("sigmoid(z)*(1-sigmoid(z))", "σ(z)(1 − σ(z))", r"\sigma(z)\bigl(1-\sigma(z)\bigr)"),
        ("-y+z", "z − y", "z-y"),
        ("tanh(z-y)", "tanh(z − y)", r"\tanh(z-y)"),
        ("a*tanh(z-y)^2", "a tanh(z − y)²", r"a\tanh(z-y)^{2}"),
        ("(z-y)/2", "(z − y)/2", r"\frac{z-y}{2}"),
        ("lambda*beta_0/(a*b)", "β₀ λ/(a b)", r"\frac{\beta_{0}\lambda}{ab}"),
        ("exp(-z^2/2)/sqrt(2*pi)", "e^(−z²/2)/√(2π)", r"\frac{e^{-z^{2}/2}}{\sqrt{2\pi}}"),
        ("my_long_name*z", "my_long_name z", r"\mathit{my\_long\_name}z"),
    ],
)
def test_textbook_arrangement(formula, text, tex):
    assert unicode_math(parse(formula)) == text
    assert re.sub(r" |\\,", "", latex_math(parse(formula))) == tex


@pytest.mark.parametrize(
    "formula",
    [
        "-(z-y)^2/(2*c^2)",
        "a/(b/c+1)*(1/z-1)",
        "(z/2+y/2)^2 - (z/3+y/3)",
        "a-tanh(z-y)^3*b+cosh(z-y)",
        "(a^b)^c + a^(b^c) + (1/2)^z + (1/z)^a",
        "2^z*3/(z*y) - 1/z^(3/2)",
        "exp(z)^a/b + exp(2*z)*y/(1+exp(z))",
        "z*sqrt(2)/2 + sqrt(3)*y/6",
        "a^(-(z-y)/2) + a^((b+1)/c)*z",
        "a/tanh(z-y) - b/(z/2+1/2)",
    ],
)
def test_terminal_maths_reads_back_as_the_same_number(formula):
    from sympy.parsing.sympy_parser import implicit_multiplication as juxtaposed
    from sympy.parsing.sympy_parser import parse_expr, standard_transformations

    text = re.sub(r"√(\w)", r"√(\1)", unicode_math(parse(formula)))
    text = text.translate(str.maketrans({"−": "-", "·": "*", "²": "**2", "³": "**3", "^": "**"}))
    text = re.sub(r"\be\b", "E", text).replace("√", " sqrt")
    back = parse_expr(text, transformations=(*standard_transformations, juxtaposed))
    at = {"a": 1.3, "b": 0.7, "c": 2.1, "y": 0.4, "z": 1.9}
    ours, theirs = (e.subs({s: at[s.name] for s in e.free_symbols}) for e in (back, parse(formula)))
    assert float(ours) == pytest.approx(float(theirs), rel=1e-12)


def test_floats_keep_their_exponent():
    assert unicode_math(sp.Float(-2.5e-10)) == "−2.5e−10"


def test_long_maths_is_broken_into_balanced_lines():
    lines = break_lines(latex_math(LONG, 30), 30)
    assert len(lines) > 3
    for line in lines:
        assert width(line) <= 30
        assert line.count(r"\left") == line.count(r"\right")
        assert line.count("{") == line.count("}")


@pytest.mark.parametrize("columns", [40, 100])
def test_terminal_lines_fit(columns):
    chain = Chain(LONG, (Step("a rule with a long name " * 3, LONG),))
    blocks = (Text("So ", LONG), chain, Table(("a", "b"), (("word " * 30, LONG),)))
    text = terminal("Title", [Section("Part", blocks)], columns)
    assert max(map(len, text.splitlines())) <= columns
    assert "\x1b" not in text


def test_text_stays_text():
    text = "\\input{x} $5 #1 50% a_b <b> [x](y) \x1b[31m"
    blocks = (Text(text), Table((text,), ((text,),)), Code("'''```\\end{alltt}'''"))
    sections = [Section(text, blocks)]
    tex, md = latex(text, sections), markdown(text, sections)
    assert "\\input" not in tex
    assert tex.count("\\end{alltt}") == 1
    assert r"\$5 \#1 50\% a\_b" in tex
    assert r"\$5 \#1 50% a\_b \<b> \[x\](y)" in md
    assert "````python" in md
    assert "\x1b" not in terminal(text, sections)


def test_a_subscript_of_indices_is_italic_and_a_word_is_upright():
    assert latex_math(sp.Symbol("D_jk")) == "D_{j k}"
    assert latex_math(sp.Symbol("w_in")) == r"w_{\mathrm{in}}"
