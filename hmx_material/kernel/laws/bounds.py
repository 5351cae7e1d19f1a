"""Whether a state lies in a model's range, without an eigen-decomposition."""

import math
from typing import NamedTuple

from hmx_material.kernel.compiler import inline
from hmx_material.kernel.simd import Lanes, positive
from hmx_material.kernel.tensors import (
    Tensor,
    cofactor,
    cross,
    determinant,
    dot,
    inner,
    product,
    scale,
    shift,
    transpose,
)


class Bounds(NamedTuple):
    """A model's range, in terms that need no root."""

    min_J: float
    max_J: float
    min_C: float  # of the eigenvalues of C
    max_C: float
    max_shape: float  # of I₁³ / J²
    min_trace: float  # of the rotation Q in F = Q U, with U upper triangular


@inline
def _is_definite(S: Tensor) -> Lanes:
    return positive(S[0][0]) * positive(cofactor(S)[2][2]) * positive(determinant(S))


@inline
def inside(bounds: Bounds, F: Tensor) -> Lanes:
    """1 inside the bounds, and 0 outside them or where F is not finite."""
    J = determinant(F)
    I1 = inner(F, F)
    C = product(transpose(F), F)
    a, b, _ = transpose(F)
    normal = cross(a, b)
    length = math.sqrt(dot(a, a))
    area = math.sqrt(dot(normal, normal))
    trace = a[0] / length + cross(normal, a)[1] / (area * length) + normal[2] / area
    return (
        positive(J - bounds.min_J)
        * positive(bounds.max_J - J)
        * _is_definite(shift(C, -bounds.min_C))
        * _is_definite(shift(scale(-1.0 / bounds.max_C, C), 1.0))
        * positive(bounds.max_shape * J * J - I1 * I1 * I1)
        * positive(trace - bounds.min_trace)
    )
