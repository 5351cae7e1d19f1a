"""The paper's network (section 6.1): dense, two multiply layers, dense, one multiply layer, and a linear output.

The paper's text omits the last multiply layer. Its published weights have it, and without it the stress would jump.
"""

import numpy as np
import torch
from torch import Tensor, nn

from hmx_material.errors import InputError
from hmx_material.learn.calculus import network_inputs
from hmx_material.model import Layer, Network
from hmx_material.model.network import InputMap

ACTIVATIONS = ("relu4", "relu2")


class PaperEnergy(nn.Module):
    """Each input is scaled to [0, 1] over the data (Eq. 36), and the energy by one factor, `stress` times `strain`.

    Stress then remains the derivative of one energy. An input that the data never varies takes the widest span.
    """

    low: Tensor
    span: Tensor

    def __init__(self, inputs: InputMap, width: int, F: Tensor, stress: float, generator: torch.Generator) -> None:
        super().__init__()
        self.inputs = inputs
        low, high = network_inputs(inputs, F).aminmax(dim=0)
        self.stress, self.strain = stress, float((high - low).max())
        varies = high - low > 0.05 * self.strain
        self.register_buffer("span", torch.where(varies, high - low, self.strain))
        self.register_buffer("low", torch.where(varies, low, (low + high - self.strain) / 2))
        sizes = [len(low), width, width, 1]
        self.weights = nn.ParameterList(
            nn.init.xavier_uniform_(torch.empty(rows, columns, dtype=F.dtype), generator=generator)
            for columns, rows in zip(sizes, sizes[1:], strict=False)
        )
        self.biases = nn.ParameterList(torch.zeros(size, dtype=F.dtype) for size in sizes[1:])

    def forward(self, F: Tensor) -> Tensor:
        (W1, W2, W3), (b1, b2, b3) = self.weights, self.biases
        x = (network_inputs(self.inputs, F) - self.low) / self.span
        hidden = torch.addmm(b1, x, W1.T).relu().square().square()
        hidden = torch.addmm(b2, hidden, W2.T).relu().square()
        return self.stress * self.strain * torch.addmv(b3, hidden, W3[0])

    def export(self) -> Network:
        """The same energy with the scaling folded into the weights."""
        W1, W2, W3, b1, b2, b3, low, span = (
            part.detach().cpu().double().numpy() for part in (*self.weights, *self.biases, self.low, self.span)
        )
        n, scale = len(low), self.stress * self.strain
        layers = Layer(W1 / span, b1 - W1 @ (low / span), ACTIVATIONS[0]), Layer(W2, b2, ACTIVATIONS[1])
        unused = np.zeros(n), np.zeros((n, n)), np.zeros(2)
        return Network(self.inputs, layers, scale * W3[0], np.array(scale * b3[0]), *unused)

    def continue_from(self, network: Network) -> None:
        """Take the weights of an exported network: the inverse of `export`."""
        if network.inputs != self.inputs or network.widths != self.export().widths:
            raise InputError("start_from must name one of the paper's networks, with this recipe's pair and width")
        (first, second), scale = network.layers, self.stress * self.strain
        low, span = self.low.double().numpy(), self.span.double().numpy()
        weights = first.weights * span, second.weights, network.output[None] / scale
        biases = first.bias + first.weights @ low, second.bias, network.offset[None] / scale
        for parameter, values in zip((*self.weights, *self.biases), (*weights, *biases), strict=True):
            parameter.data.copy_(torch.tensor(values))
