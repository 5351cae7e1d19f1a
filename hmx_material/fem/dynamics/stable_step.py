"""The longest stable step of central differences.

No mode is stiffer than the Laplacian whose modulus is the largest eigenvalue of A anywhere in each material. That
Laplacian's top frequency is found once; after that the step follows the moduli alone.
"""

import math
from collections.abc import Sequence

import numpy as np
from dolfinx import fem, la
from scipy.linalg import eigvalsh_tridiagonal

from hmx_material.arrays import Array
from hmx_material.fem.material.material import Material
from hmx_material.fem.parallel import total
from hmx_material.kernel.laws.dispatch import LaplaceLaw
from hmx_material.kernel.loops.cells import add_internal_force

_SAFETY = 0.92  # covers the Lanczos estimate, and the stiffening between two audits
_LANCZOS_STEPS = 16


def on_grid(value: float) -> float:
    """Rounded down by up to 1%, so that round-off does not give each number of ranks its own time step."""
    return 1.01 ** math.floor(math.log(value, 1.01) + 1e-6)


class StableStep:
    def __init__(self, materials: Sequence[Material], moduli: Array, mass: Array) -> None:
        self._moduli, u = moduli, materials[0].u
        x, y = (fem.Function(u.space).x for _ in range(2))
        root, owned = np.sqrt(mass), len(mass)

        def dot(a: Array, b: Array) -> float:
            return float(total(u.comm, np.einsum("i,i", a, b)))

        def apply(vector: Array) -> Array:
            """M^(-1/2) L M^(-1/2), at an amplitude that suits the mesh's units."""
            amplitude = u.size * math.sqrt(dot(root, root))
            x.array[:owned], y.array[:] = amplitude * vector / root, 0
            x.scatter_forward()
            for material, modulus in zip(materials, moduli, strict=True):
                add_internal_force(LaplaceLaw(float(modulus)), material.elements.data, x.array, None, y.array)
            y.scatter_reverse(la.InsertMode.add)
            return y.array[:owned] / root / amplitude

        # A start that looks random, but depends on position alone and so not on the partition.
        phases = 1e4 * np.sqrt([[2, 3, 5], [7, 11, 13], [17, 19, 23]])[: u.dimension, : u.dimension]
        vector = np.sin(((u.coordinates - u.extent[0]) / u.size + 1) ** 2 @ phases).ravel()
        previous, diagonal, off_diagonal = np.zeros(owned), [], [math.sqrt(dot(vector, vector))]
        for _ in range(_LANCZOS_STEPS):
            vector = vector / off_diagonal[-1]
            product = apply(vector)
            diagonal.append(dot(vector, product))
            vector, previous = product - diagonal[-1] * vector - off_diagonal[-1] * previous, vector
            off_diagonal.append(math.sqrt(dot(vector, vector)))
            if off_diagonal[-1] < 1e-8 * max(diagonal):
                break
        self._frequency = math.sqrt(eigvalsh_tridiagonal(diagonal, off_diagonal[1:-1])[-1])

    def __call__(self, moduli: Array, damping: float) -> float:
        """For the materials' present moduli, and the viscosity as a share of critical damping."""
        frequency = self._frequency * math.sqrt((moduli / self._moduli).max())
        return on_grid(_SAFETY * 2 / frequency * (math.sqrt(1 + damping**2) - damping))
