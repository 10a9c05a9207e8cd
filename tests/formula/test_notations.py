"""Formulas as papers, books and programs print them."""

import pickle
import re

import pytest
import sympy as sp
from typer.testing import CliRunner

import lossproof as lp
from lossproof.cli.app import app
from lossproof.errors import FormulaError
from lossproof.formula.lexicon import symbol
from lossproof.formula.parse import as_written, parse
from lossproof.formula.reading import follow, read, read_stored
from lossproof.formula.statements import parse_assumption


def rows(table):
    return [line.split("  ⟶  ") for line in table.strip().splitlines()]


READINGS = r"""
-y\log p-(1-y)\log(1-p)  ⟶  -y*log(p) - (1-y)*log(1-p)
-\left[y\log\hat{y} + (1-y)\log(1-\hat{y})\right]  ⟶  -(y*log(y_hat) + (1-y)*log(1-y_hat))
-(q log(p) + (1-q) log(1-p))  ⟶  -(q*log(p) + (1-q)*log(1-p))
ylog(p) + y log λ + \log p \log q  ⟶  y*log(p) + y*log(lambda) + log(p)*log(q)
-log σ(β(z - r))  ⟶  -log(sigmoid(beta*(z-r)))
\log\cosh z + \log 2\pi\sigma^2 + \tanh 2z  ⟶  log(cosh(z)) + log(2*pi*sigma^2) + tanh(2*z)
\operatorname{logit}^{-1}(\hat mu) f(\vec x)  ⟶  sigmoid(mu_hat)*f
\tanh^2 z + \tanh^{-1}(z) + \log p^2  ⟶  tanh(z)^2 + atanh(z) + log(p^2)
\log_2 z + \log_e z + \log_b z + log₁₀(z)  ⟶  log2(z) + log(z) + log(z)/log(b) + log10(z)
(z - r - 1/(2τ))² + z²³ + e⁻ᵏᶻ + ½z  ⟶  (z - r - 1/(2*tau))^2 + z^23 + e^(-k*z) + z/2
log(2b) + |y-z|/b  ⟶  log(2*b) + abs(y-z)/b
||z| - 1| + |a |z| - y| + |\log|z||  ⟶  abs(abs(z)-1) + abs(a*abs(z)-y) + abs(log(abs(z)))
\tfrac12\|y - z\|_2^2  ⟶  abs(y-z)^2/2
|α-2|/α ((z^2/|α-2| + 1)^(α/2) - 1)  ⟶  abs(α-2)/α*((z^2/abs(α-2) + 1)^(α/2) - 1)
\frac{1}{z(y-z)} + \frac\pi2 + {1 \over z}  ⟶  1/(z*(y-z)) + pi/2 + 1/z
\eta \left(\sqrt{2-z^2}+z\right) - 1/√π  ⟶  eta*(sqrt(2-z^2) + z) - 1/sqrt(pi)
\sqrt[3]{z}\sqrt y \cdot \exp\{-z\}  ⟶  z^(1/3)*sqrt(y)*exp(-z)
\frac{1}{1+\mathrm{e}^{-kz}} + ye^{z}  ⟶  1/(1+e^(-k*z)) + y*e^z
p^y(1-p)^{1-y}  ⟶  p^y*(1-p)^(1-y)
(y-z)(τ - (y < z))  ⟶  (y-z)*(tau - where(y < z, 1, 0))
1[z<0] + I(z<0) + \mathbb{1}_{z<0} + \mathbf{1}_{\{z<0\}} + ⟦z<0⟧  ⟶  5*where(z < 0, 1, 0)
\mathbb{I}[z \in [0, 1)]  ⟶  where(0 <= z < 1, 1, 0)
[1-yz]_+^2 + (z)^+ + \max\{0, y\}  ⟶  max(1-y*z, 0)^2 + max(z, 0) + max(0, y)
h_\theta p_t \gamma_+ \bar{x}_1 w^- y^* h_θ  ⟶  h_theta^2*p_t*gamma_plus*x_bar_1*w_minus*y_star
\sigma^2_k + \alpha_tz + y_pred + \mathit{my\_rate}  ⟶  sigma_k^2 + alpha_t*z + y_pred + my_rate
y^{(i)} z_i + yᵢ  ⟶  y*z + y
$\ell(z) = \dfrac12\big(z-y\big)^2$.  ⟶  (z-y)^2/2
\[ L(y, f(x)) := \operatorname{ReLU}(1 - y f(x)) \]  ⟶  max(1 - y*f, 0)
𝓛(𝑧) = −𝑦 ln 𝜎(𝑧)  ⟶  -y*log(sigmoid(z))
{\displaystyle f(z)={\frac {1}{\sigma {\sqrt {2\pi }}}}z^{2}}  ⟶  z^2/(sigma*sqrt(2*pi))
\begin{cases} z^2, & \text{if $z<0$} \\ z & \text{otherwise.} \end{cases}  ⟶  where(z<0, z^2, z)
\begin{cases} 1 & |z| \le d \\ 2 & |z| > d \end{cases}  ⟶  where(abs(z) <= d, 1, 2)
\left\{\begin{array}{ll} 1 & z<1 \\ z & \mbox{else} \end{array}\right.  ⟶  where(z<1, 1, z)
1 if z < 0 else 2 if z < 1 else 3  ⟶  where(z<0, 1, where(z<1, 2, 3))
Piecewise((1, (z < 0) | Eq(y, 1)), (Abs(z), True))  ⟶  where(z<0 or y==1, 1, abs(z))
\binom{n}{y}/y! + Γ(y) - lgamma(n)  ⟶  binomial(n, y)/factorial(y) + Gamma(y) - lgamma(n)
\mathrm{B}(z, y) + \beta z  ⟶  Gamma(z)*Gamma(y)/Gamma(z+y) + beta*z
beta*betaln(z, y-1)  ⟶  beta*(lgamma(z) + lgamma(y-1) - lgamma(z+y-1))
\log\Gamma(z) + ψ(z) - ψ′(z+y) + ψ₂(z)  ⟶  lgamma(z) + digamma(z) - trigamma(z+y) + polygamma2(z)
\psi^{(1)}(z) + polygamma(3, z)  ⟶  trigamma(z) + polygamma3(z)
ψ + ψ(z - y)  ⟶  psi + psi*(z-y)
\sin z \cos 2z - κ\cos^2(z-y) + \sin^{-1} z  ⟶  sin(z)*cos(2*z) - kappa*cos(z-y)^2 + asin(z)
"""

REFUSALS = r"""
1/2z  ⟶  1/(2*z) or (1/2)*z
1/2(y-z)^2  ⟶  two readings
a/b z  ⟶  a/(b*z) or (a/b)*z
\log p (1-z)  ⟶  log(p)*(1 - z) or log(p*(1 - z))
\log z/2  ⟶  log(z)/2 or log(z/2)
\log\sigma(z)\sigma(-z)  ⟶  two readings
\log(1-z)^y  ⟶  (log(1 - z))^y or log((1 - z)^y)
e^2z  ⟶  e^(2*z) or e^(2)*z
√2z  ⟶  sqrt(2)*z or sqrt(2*z)
2\frac12 z  ⟶  2 + 1/2
(y-z)2  ⟶  operator is missing
1e-z  ⟶  power of e
log2π + z  ⟶  base or a factor
y logz + z  ⟶  Write log(z)
2kz + z  ⟶  Write k*z
\frac{rate}{z}  ⟶  looks like a product
|2|z|-1|  ⟶  two ways
\sigma^2(y-z)  ⟶  symbol or a function
σ + σ(z)  ⟶  symbol or a function
z_+^2  ⟶  max(z, 0) or a name
p^\gamma_t z  ⟶  Use braces
z^{(k)}  ⟶  index or a power
\epsilon z + \varepsilon  ⟶  one symbol here
f(z - y)  ⟶  Unknown function 'f'
S(-z)  ⟶  Unknown function 'S'
floor z  ⟶  Unknown function 'floor'
\Phi^{-1}(z)  ⟶  an inverse
\sum_i (y_i - z_i)^2  ⟶  one row
\sigma(w^T x)  ⟶  product of vectors
\begin{cases} z & z<0 \\ 2z & z>0 \end{cases}  ⟶  leave some values out
\begin{cases} z & y=1 \\ 2z & y=0 \end{cases}  ⟶  leave some values out
p^2, \text{ where } p = 2z  ⟶  definitions with `let`
y = z^2 + y  ⟶  both sides
L(\eta) = z\eta  ⟶  Name the score
exp(-yf)  ⟶  it holds yf
polygamma(y, z)  ⟶  a whole n from 0 to 4
z + lgamma(-1)  ⟶  not a real number
z + log2(0)  ⟶  not a real number
z + 999!  ⟶  too large
"""

ASSUMPTIONS = r"""
y \in \{\pm 1\}  ⟶  y in {-1, 1}
y = 0, 1  ⟶  y in {0, 1}
y \in \{0, 1, \dots, n\}  ⟶  y in Z, y >= 0, y <= n
y = 0, 1, 2, …  ⟶  y in Z, y >= 0
y \in \mathbb{N}  ⟶  y in Z, y >= 0
y ∈ ℝ₊  ⟶  y >= 0
y \in \mathbb{R}_{>0}  ⟶  y > 0
$a, b > 0$  ⟶  a > 0, b > 0
0 \le y \le 2n  ⟶  0 <= y, y <= 2*n
\alpha \ne 2 \text{ and } \gamma_+ \geq 0  ⟶  alpha != 2, gamma_plus >= 0
"""


@pytest.mark.parametrize(("text", "meaning"), rows(READINGS))
def test_a_notation_is_read(text, meaning):
    assert sp.expand_mul(parse(text) - as_written(meaning)) == 0


@pytest.mark.parametrize(("text", "advice"), rows(REFUSALS))
def test_what_could_be_misread_is_refused(text, advice):
    with pytest.raises(FormulaError, match=re.escape(advice)):
        read(text)


@pytest.mark.parametrize(("text", "meaning"), rows(ASSUMPTIONS))
def test_an_assumption_is_read_in_any_notation(text, meaning):
    assert parse_assumption(text) == parse_assumption(meaning)


def test_whole_numbers_are_integers_and_bounds():
    y = symbol("y")
    assert parse_assumption("y in {3, 4, ..., 9}") == [
        sp.Contains(y, sp.Integers, evaluate=False),
        y >= 3,
        y <= 9,
    ]


@pytest.mark.parametrize("text", ["0 < a, b < 1", "y in {1, 3, ...}", "y", "y in [0, 1, 2]"])
def test_a_doubtful_assumption_is_refused(text):
    with pytest.raises(FormulaError):
        parse_assumption(text)


@pytest.mark.parametrize(
    ("text", "options", "names"),
    [
        ("x Φ(x)", {}, "x y"),
        ("log(1+e^x) - yx", {}, "x y"),
        ("L(y, f) = [1 - yf]_+", {}, "f y"),
        (r"L_\delta(a) = \delta^2\sqrt{1 + (a/\delta)^2}", {}, "a y delta"),
        (r"p(y \mid \mu; b) = |y - \mu|/b", {}, "mu y b"),
        ("loss = (y_true - y_pred)**2", {}, "y_pred y_true"),
        ("β₀z + beta0", {}, "z y beta0"),
        ("p(y | μ, b) = |y - μ|/b", {"let": {"μ": "e^z"}}, "z y b"),
        ("(z - y_i)^2", {}, "z y y_i"),
        (r"t \hat{y}^2", {"scores": r"\hat y", "labels": "t"}, "y_hat t"),
        ("σ(w(2Φ(w)-1) + 2φ(w))", {"let": {"w": "(y-z)/σ"}, "assume": "σ > 0"}, "z y sigma"),
        ("log(π + (1-π)e^{-λ})", {"let": {"λ": "e^z"}, "assume": "0 < π < 1"}, "z y pi"),
        (r"-y \log \pi", {"let": {r"\pi": "σ(z)"}}, "z y"),
        (r"y\log h_\theta(x^{(i)})", {"let": {r"h_\theta(x)": r"\sigma(z)"}}, "z y"),
        (r"\begin{cases} z & y=1 \\ 2z & y=0 \end{cases}", {"assume": "y in {0, 1}"}, "z y"),
    ],
)
def test_each_symbol_gets_its_part_and_keeps_it(text, options, names):
    formula = read(text, **options)
    assert " ".join(map(str, (formula.score, formula.label, *formula.parameters))) == names
    assert follow(formula.recipe) == formula
    assert not re.search(r"[^ -~]|[\\\"']", formula.text + "".join(formula.let.values()))


def test_a_name_defined_with_an_argument_takes_no_other():
    with pytest.raises(FormulaError, match="g stands for g"):
        read("g(z) + g(-z)", {"g(z)": "e^z"})


@pytest.mark.parametrize(
    "text", ["lambda_+z", "in*z + if - for", "max(z, with)", "sign^-2*z + Max", "z*sigma*E*inf"]
)
def test_names_that_now_mean_something_else_too_are_still_symbols(text):
    names = set(re.findall(r"[A-Za-z_]+", text)) - {"max"}
    assert set(map(str, read(text).expr.free_symbols)) == names


def test_a_stored_run_of_superscripts_keeps_its_meaning():
    assert read_stored("z²³", {}, ()).expr == symbol("z") ** 8


def test_a_string_that_lost_its_backslash_is_refused():
    with pytest.raises(FormulaError, match="backslash"):
        read("\tanh z")


def test_an_error_points_into_the_text_as_it_was_typed():
    with pytest.raises(FormulaError) as error:
        read("½ ŷ² + \\foo z")
    _, shown, caret = str(error.value).splitlines()
    assert shown[caret.index("^") :] == "\\foo z"


def test_printed_names_reach_the_kernels_and_the_estimators():
    text = r"L(y, \hat y) = \frac{\gamma_+}{2}(y - \hat y)^2"
    d = pickle.loads(pickle.dumps(lp.derive(text, assume="γ₊ > 0")))
    assert d.compile().all(y_hat=3, y=1, gamma_plus=2) == (4, 4, 2)
    model = lp.Regressor(text, loss_params={r"\gamma_+": 2}, assume="γ₊ > 0")
    X, y = [[0], [1], [2]], [1, 2, 3]
    assert model.fit(X, y).coef_ == pytest.approx(lp.Regressor("(y-z)^2").fit(X, y).coef_)


def test_the_command_line_reads_latex():
    options = ["--let", r"\hat{y} = \sigma(z)", "--assume", r"y \in \{0, 1\}"]
    result = CliRunner().invoke(app, ["derive", r"(\hat y - y)^2", *options])
    assert result.exit_code == 0, result.output
