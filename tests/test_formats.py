import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lossproof.formats import FLOAT32, FLOAT64


@pytest.mark.parametrize("format", [FLOAT32, FLOAT64])
@given(data=st.data(), side=st.sampled_from([1, -1]))
def test_neighbours_are_those_of_numpy(format, data, side):
    kind = np.dtype(format.name).type
    ends = [1.0, -2.0, format.smallest_normal, format.largest]
    x = data.draw(st.floats(allow_nan=False, width=8 * kind().itemsize) | st.sampled_from(ends))
    with np.errstate(all="ignore"):
        assert format.beside(x, side) == np.nextafter(kind(x), kind(side * math.inf))


@given(st.floats(allow_nan=False))
def test_rounding_is_that_of_numpy(x):
    with np.errstate(all="ignore"):
        assert FLOAT32.nearest(x) == float(np.float32(x))
