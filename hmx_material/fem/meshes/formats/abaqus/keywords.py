"""Which keywords and options are read, and which cannot change the body. Any other is refused."""


def _squeezed(words: str) -> frozenset[str]:
    return frozenset("".join(word.split()) for word in words.split(","))


# Abaqus ignores the spaces in keywords and options, so they are compared without.
OPTIONS = {
    "part": _squeezed("name"),
    "endpart": frozenset(),
    "assembly": _squeezed("name"),
    "endassembly": frozenset(),
    "instance": _squeezed("name, part"),
    "endinstance": frozenset(),
    "include": _squeezed("input"),
    "system": frozenset(),
    "node": _squeezed("nset, system, input"),
    "element": _squeezed("type, elset, input"),
    "nset": _squeezed("nset, elset, instance, generate, internal, unsorted"),
    "elset": _squeezed("elset, instance, generate, internal, unsorted"),
    "surface": _squeezed("name, type, combine, internal, trim, property"),
    "orientation": _squeezed("name, system, definition"),
    "solidsection": _squeezed("elset, material, orientation, controls, order"),
}

# A case file gives its own materials, loads, steps and output.
_MATERIALS = """material, density, elastic, hyperelastic, anisotropic hyperelastic, hyperfoam, hypoelastic,
    viscoelastic, plastic, rate dependent, potential, cyclic hardening, creep, viscous, deformation plasticity,
    drucker prager, drucker prager hardening, mohr coulomb, mohr coulomb hardening, cap plasticity, cap hardening,
    clay plasticity, crushable foam, crushable foam hardening, porous elastic, porous metal plasticity,
    concrete damaged plasticity,
    concrete compression hardening, concrete tension stiffening, concrete compression damage, concrete tension damage,
    brittle cracking, brittle shear, brittle failure, damage initiation, damage evolution, damage stabilization,
    shear failure, tensile failure, fail stress, fail strain, mullins effect, uniaxial test data, biaxial test data,
    planar test data, volumetric test data, shear test data, eos, viscosity, damping, expansion, conductivity,
    specific heat, latent heat, inelastic heat fraction, permeability, user material, depvar, user defined field,
    user output variables, section controls, hourglass stiffness, surface interaction, surface behavior, friction"""
_LOADS = """boundary, cload, dload, dsload, cflux, dflux, dsflux, film, sfilm, radiate, sradiate, temperature, field,
    initial conditions, amplitude, transform, load case, end load case, inertia relief, physical constants"""
_STEPS = """step, end step, static, dynamic, frequency, buckle, visco, heat transfer, coupled temperature-displacement,
    dynamic temperature-displacement, steady state dynamics, modal dynamic, modal damping, select eigenmodes, geostatic,
    soils, controls, solution technique, solver controls, bulk viscosity, fixed mass scaling, variable mass scaling"""
_OUTPUT = """heading, preprint, parameter, restart, output, node output, element output, energy output, contact output,
    integrated output, incrementation output, node print, el print, energy print, section print, node file, el file,
    energy file, file format, file output, print, monitor, time points, filter, diagnostics"""
HARMLESS = _squeezed(",".join([_MATERIALS, _LOADS, _STEPS, _OUTPUT]))
