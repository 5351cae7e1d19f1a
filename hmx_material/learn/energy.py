"""The energy of an exported `Network`, in torch: what autograd differentiates to check the compiled kernel."""

import torch
from torch import Tensor

from hmx_material.learn.calculus import Energy, growth_terms, network_inputs
from hmx_material.model import Network


def activate(name: str, z: Tensor) -> Tensor:
    """The named activation of a `Layer`."""
    if name == "squareplus":
        return (z + (z * z + 4).sqrt()) / 2
    return z.relu() ** int(name.removeprefix("relu"))


def torch_energy(network: Network) -> Energy:
    """ψ as a function of F, (points, 3, 3), in float64."""
    arrays = {name: torch.tensor(array) for name, array in network.arrays().items()}

    def energy(F: Tensor) -> Tensor:
        x = hidden = network_inputs(network.inputs, F)
        for index, layer in enumerate(network.layers):
            hidden = activate(layer.activation, hidden @ arrays[f"weights.{index}"].T + arrays[f"bias.{index}"])
        polynomial = arrays["offset"] + ((arrays["slope"] + x @ arrays["quadratic"] / 2) * x).sum(-1)
        return polynomial + hidden @ arrays["output"] + growth_terms(F) @ arrays["growth"]

    return energy
