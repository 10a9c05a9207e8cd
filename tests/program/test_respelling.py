from lossproof.program import graph
from lossproof.program.nodes import variable
from lossproof.program.respelling import Spellings
from lossproof.program.terms import Term

Z, Y, C = (Term(variable(name, True)) for name in "zyc")


def test_two_spellings_of_an_exponent_become_one():
    spellings, first = Spellings(), ((Z - Y) / C * (Z - Y) / C).apply("exp").node
    assert spellings.shared(first) is first
    assert spellings.shared((-(Y - Z) * (Z - Y) / (C * C)).apply("exp").node) is first
    opposite = spellings.shared(((Y - Z) * (Z - Y) / (C * C)).apply("expm1").node)
    assert opposite is graph.call("expm1", graph.neg(first.args[0]))


def test_another_exponent_stays():
    spellings = Spellings()
    for exponent in (Z / C, Z * C, Z / C / C, Z / C * 2, Z - C, Z + C):
        assert spellings.shared(exponent.apply("exp").node) is exponent.apply("exp").node
