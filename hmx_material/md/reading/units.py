"""Units of stress, and LAMMPS's unit styles, in GPa."""

from hmx_material.errors import InputError

STRESS_UNITS = {"GPa": 1.0, "MPa": 1e-3, "kPa": 1e-6, "Pa": 1e-9, "bar": 1e-4, "kbar": 0.1, "atm": 1.01325e-4}
UNIT_STYLES = {
    "real": 1.01325e-4,
    "metal": 1e-4,
    "si": 1e-9,
    "cgs": 1e-10,
    "electron": 1e-9,
    "micro": 1e-6,
    "nano": 1e-3,
}
_IN_GPA = {name.lower(): value for name, value in (STRESS_UNITS | UNIT_STYLES).items()}
_IN_GPA |= {"bars": 1e-4, "atmospheres": 1.01325e-4}


def in_gpa(unit: str) -> float:
    """One stress unit, or the pressure unit of one LAMMPS unit style, in GPa."""
    if unit.lower() not in _IN_GPA:
        choices = ", ".join(STRESS_UNITS | UNIT_STYLES)
        raise InputError(f"'{unit}' is no stress unit that can be turned into GPa; the choices are {choices}")
    return _IN_GPA[unit.lower()]
