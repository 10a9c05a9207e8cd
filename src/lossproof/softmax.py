"""Stored pickles name `lossproof.softmax.derivation.SoftmaxDerivation`."""

import functools
import sys

from lossproof.derivation import derive

SoftmaxDerivation = functools.partial(derive, "softmax")
sys.modules[f"{__name__}.derivation"] = sys.modules[__name__]
