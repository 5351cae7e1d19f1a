"""A closed-form isotropic solid, for binders, flyers and checks."""

import math

from hmx_material.errors import InputError
from hmx_material.kernel.laws.isotropic import NeoHookeanLaw
from hmx_material.model.protocol import CompiledModel
from hmx_material.model.range import Range


class NeoHookean(CompiledModel):
    """ψ = μ/2 (J^(-2/3) tr C − 3) + κ/4 (J² − 1 − 2 ln J), in any consistent units.

    >>> binder = NeoHookean(shear_modulus=0.3, bulk_modulus=3.6, density=1.1)
    >>> float(binder.energy([[1, 0.1, 0], [0, 1, 0], [0, 0, 1]]).round(6))
    0.0015
    """

    def __init__(self, shear_modulus: float, bulk_modulus: float, density: float) -> None:
        if not all(0 < value < math.inf for value in (shear_modulus, bulk_modulus, density)):
            raise InputError("a neo-Hookean solid needs a positive shear modulus, bulk modulus and density")
        self.law = NeoHookeanLaw(float(shear_modulus), float(bulk_modulus))
        self.density = float(density)
        self.range = Range()
        self._seal("shear_modulus", "bulk_modulus")
