"""The checks of the paper's sections 5 and 6.2, for any model. It imports `mechanics`, `model` and `md`.

>>> from hmx_material import NeoHookean
>>> validate(NeoHookean(shear_modulus=1.0, bulk_modulus=5.0, density=1.0)).passed
True
"""

from hmx_material.validate.anisotropy import ledbetter_migliori
from hmx_material.validate.check import Check
from hmx_material.validate.ellipticity import Weakest, search_ellipticity
from hmx_material.validate.isotherm import elastic_constants, isotherm
from hmx_material.validate.report import Report
from hmx_material.validate.suite import validate

__all__ = [
    "Check",
    "Report",
    "Weakest",
    "elastic_constants",
    "isotherm",
    "ledbetter_migliori",
    "search_ellipticity",
    "validate",
]
