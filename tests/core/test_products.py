"""The kernels' own products and exponential, against NumPy's."""

import numpy as np
import pytest

from galpost.core.exponential import exponential
from galpost.core.products import as_panels, product


@pytest.mark.parametrize(("rows", "columns", "length"), [(1, 1, 1), (7, 16, 650), (40, 70, 33), (6, 32, 2)])
def test_a_product_of_any_shape_is_numpys(rows, columns, length):
    left, right = np.split(np.random.default_rng(0).standard_normal((rows + columns, length), "f4"), [rows])
    found = product(left, as_panels(right))
    np.testing.assert_allclose(found[:, :columns], left.astype(float) @ right.T, atol=1e-4)
    assert not found[:, columns:].any()


def test_the_exponential_has_single_precision_and_never_overflows():
    values = np.linspace(-60, 60, 1001)
    np.testing.assert_allclose(list(map(exponential, values)), np.exp(values), rtol=1e-5)
    assert 0 < exponential(-1e9) < 1e-29
    assert 1e29 < exponential(1e9) < np.inf
