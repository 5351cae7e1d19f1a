"""Quantities with units, such as "50 m/s", turned into GPa, mm, µs and g/cm³."""

import math
import re
from functools import cache
from typing import Annotated, Any

import pint
from pydantic import BeforeValidator, Field

_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\d\s,.].*)")
_UNIT = re.compile(r"(?:[^\W\d]|[ /*·°]|(?<=[^\W\d])(?:\^|\*\*)?-?\d(?![\d^]|\*\*))+")


@cache
def _registry() -> Any:
    return pint.UnitRegistry()


@cache
def factor(unit: str, target: str) -> float:
    """One `unit`, in `target`s."""
    try:
        if not _UNIT.fullmatch(unit):
            raise pint.UndefinedUnitError(unit)
        return float(_registry().Quantity(1.0, re.sub(r"(?<=[a-z])(-?\d)", r"^\1", unit)).m_as(target))
    except pint.DimensionalityError:
        raise ValueError(f"'{unit}' is not a unit of the right kind, such as {target}") from None
    except (pint.PintError, SyntaxError, TypeError, AssertionError):
        raise ValueError(f"'{unit}' is not a known unit; letter case matters, as in {target}") from None


def _in(target: str) -> BeforeValidator:
    def convert(value: Any) -> float:
        if value in (0, "0") and value is not False:
            return 0.0
        if not isinstance(value, str) or not (parts := _QUANTITY.fullmatch(value.replace("−", "-"))):
            raise ValueError(
                f'write a number with a decimal point and then its unit, such as "1.5 {target}", not {value!r}'
            )
        if not math.isfinite(result := float(parts[1]) * factor(parts[2].strip(), target)):
            raise ValueError(f"{value} is not finite")
        return result

    return BeforeValidator(convert)


Length = Annotated[float, _in("mm")]
Time = Annotated[float, _in("us"), Field(gt=0)]
Speed = Annotated[float, _in("km/s")]
Stress = Annotated[float, _in("GPa")]
Density = Annotated[float, _in("g/cm^3"), Field(gt=0)]
LengthUnit = Annotated[float, BeforeValidator(lambda unit: factor(str(unit).strip(), "mm"))]
