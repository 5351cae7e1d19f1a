"""A trained network as plain arrays, and the model that runs it in the compiled kernel."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from hmx_material.arrays import Array
from hmx_material.errors import InputError
from hmx_material.kernel.laws.layers import BLOCK, SQUAREPLUS, DeepLayers, Layers
from hmx_material.kernel.laws.network import GradientLaw, StrainLaw
from hmx_material.model.protocol import CompiledModel, runs_compiled
from hmx_material.model.range import Range

InputMap: TypeAlias = Literal["balanced", "green+J", "green", "gradient"]

INPUTS = {"balanced": 7, "green+J": 7, "green": 6, "gradient": 9}
ACTIVATIONS = {"squareplus": SQUAREPLUS, "relu2": 2, "relu3": 3, "relu4": 4}
MAX_WIDTH, MAX_UNITS = 1024, 8192  # the kernel keeps every layer on the stack


@dataclass(frozen=True)
class Layer:
    weights: Array  # (units, inputs)
    bias: Array
    activation: str


@dataclass(frozen=True)
class Network:
    """ψ = offset + slope · x + ½ x · quadratic x + output · layers(x) + growth · (I₁/2 − 3/2 − ln J, J⁻⁶ + 6 J − 7).

    The inputs x are one of these, with strains in Voigt order and no factor on the shears:
    "balanced", (C − C⁻¹)/4 and J − 1; "green", (C − I)/2; "green+J", that and J − 1;
    "gradient", F − I row by row, with no growth terms.
    """

    inputs: InputMap
    layers: tuple[Layer, ...]
    output: Array
    offset: Array  # of shape ()
    slope: Array
    quadratic: Array
    growth: Array

    def __post_init__(self) -> None:
        if self.inputs not in INPUTS or any(layer.activation not in ACTIVATIONS for layer in self.layers):
            raise InputError(f"a network takes one of {list(INPUTS)} and has activations from {list(ACTIVATIONS)}")
        n, widths = INPUTS[self.inputs], self.widths
        if not widths or max(widths) > MAX_WIDTH or max(widths) * len(widths) > MAX_UNITS:
            raise InputError(f"a network has 1 to {MAX_WIDTH} units a layer and at most {MAX_UNITS} in all: {widths}")
        shapes = {"output": (widths[-1],), "offset": (), "slope": (n,), "quadratic": (n, n), "growth": (2,)}
        for index, (below, width) in enumerate(zip([n, *widths], widths, strict=False)):
            shapes |= {f"weights.{index}": (width, below), f"bias.{index}": (width,)}
        for name, array in self.arrays().items():
            if array.shape != shapes[name] or not np.isfinite(array).all():
                raise InputError(f"the network's {name} must be finite and of shape {shapes[name]}")
        if self.inputs == "gradient" and self.growth.any():
            raise InputError("a network of F itself has no growth terms")

    @property
    def widths(self) -> list[int]:
        return [len(layer.bias) for layer in self.layers]

    def arrays(self) -> dict[str, Array]:
        arrays = {name: getattr(self, name) for name in ("output", "offset", "slope", "quadratic", "growth")}
        for index, layer in enumerate(self.layers):
            arrays |= {f"weights.{index}": layer.weights, f"bias.{index}": layer.bias}
        return arrays

    def scaled(self, factor: float) -> "Network":
        linear = self.output, self.offset, self.slope, self.quadratic, self.growth
        return Network(self.inputs, self.layers, *(np.asarray(factor * array) for array in linear))

    def compile(self) -> StrainLaw | GradientLaw:
        def padded(array: Array, *shape: int) -> Array:
            result = np.zeros(shape)
            result[tuple(map(slice, array.shape))] = array
            return result

        def in_blocks(count: int) -> int:
            return -(-count // BLOCK) * BLOCK

        first, *rest = self.layers
        n = 9 if self.inputs == "gradient" else 7
        width = in_blocks(max(self.widths)) if rest else len(first.bias)
        deep = None
        if rest:
            stack = np.array([padded(layer.weights, width, width) for layer in rest])
            bias = np.array([padded(layer.bias, width) for layer in rest])
            deep = DeepLayers(stack, stack.mT.copy(), bias, np.array([ACTIVATIONS[layer.activation] for layer in rest]))
        W, (rows, columns) = padded(first.weights, width, n), np.tril_indices(n)
        layers = Layers(
            offset=float(self.offset),
            slope=tuple(padded(self.slope, n).tolist()),
            quadratic=padded((self.quadratic + self.quadratic.T) / 2, n, n),
            weights=W,
            outer=padded(W[:, rows] * W[:, columns], width, in_blocks(len(rows))),
            bias=padded(first.bias, width),
            activation=ACTIVATIONS[first.activation],
            deep=deep,
            output=padded(self.output, width),
        )
        if self.inputs == "gradient":
            return GradientLaw(layers)
        alpha, beta = (0.25, 0.25) if self.inputs == "balanced" else (0.5, 0.0)
        return StrainLaw(layers, alpha, beta, *self.growth.tolist())


@dataclass(frozen=True)
class Description:
    """What a model file says beside its arrays."""

    name: str
    material: str
    density: float
    symmetry: str = "-1"  # the crystal's Laue class
    cell: tuple[float, ...] | None = None  # a, b, c in Å and α, β, γ in degrees
    units: dict[str, str] = field(default_factory=lambda: {"stress": "GPa", "density": "g/cm^3"})
    data: list[dict[str, Any]] = field(default_factory=list)  # each source's origin, paths and errors
    training: dict[str, Any] = field(default_factory=dict)
    validation: dict[str, Any] | None = None  # {"passed": bool, "failed": [names of checks]}

    def __post_init__(self) -> None:
        if not 0 < self.density < np.inf:
            raise InputError(f"the density must be positive, not {self.density}")


class NetworkModel(CompiledModel):
    """A learned energy. `hmx_material.load` returns one."""

    def __init__(self, network: Network, range: Range, description: Description) -> None:
        self.network = network
        self.range = range
        self.description = description
        self.law = network.compile()
        self._seal("network")

    @property
    def density(self) -> float:
        return self.description.density

    def to_si(self) -> "NetworkModel":
        """The same solid with stress and energy density in Pa, and density in kg/m³."""
        if not runs_compiled(self):
            raise InputError("to_si() would drop this model's overrides; convert the model first, and then override it")
        si = {"stress": "Pa", "density": "kg/m^3"}
        if self.description.units == si:
            return self
        description = replace(self.description, density=1e3 * self.density, units=si)
        return NetworkModel(self.network.scaled(1e9), self.range, description)

    def __repr__(self) -> str:
        return f"<NetworkModel {self.description.name!r}: {self.range}>"
