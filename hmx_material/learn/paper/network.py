"""The paper's network (section 6.1): dense, two multiply layers, dense, one multiply layer, and a linear output.

The paper's text omits the last multiply layer. Its published weights have it, and without it the stress would jump.
"""

import numpy as np
import torch
from torch import Tensor, nn

from hmx_material.arrays import Array
from hmx_material.errors import InputError
from hmx_material.learn.calculus import network_inputs
from hmx_material.model import Layer, Network
from hmx_material.model.inputs import InputName


def _as_array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().double().numpy()


class PaperEnergy(nn.Module):
    """Each input is scaled to [0, 1] over the data (Eq. 36), and the energy by one factor, `stress` times `strain`.

    Stress then remains the derivative of one energy. An input that the data never varies takes the widest span.
    """

    low: Tensor
    span: Tensor

    def __init__(self, inputs: InputName, width: int, F: Tensor, stress: float, generator: torch.Generator) -> None:
        super().__init__()
        self.inputs = inputs
        low, high = network_inputs(inputs, F).aminmax(dim=0)
        self.stress = stress
        self.strain = float((high - low).max())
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
        """ψ in GPa, for F of shape (points, 3, 3)."""
        W1, W2, W3 = self.weights
        b1, b2, b3 = self.biases
        x = (network_inputs(self.inputs, F) - self.low) / self.span
        hidden = torch.addmm(b1, x, W1.T).relu().square().square()
        hidden = torch.addmm(b2, hidden, W2.T).relu().square()
        return self.stress * self.strain * torch.addmv(b3, hidden, W3[0])

    def export(self) -> Network:
        """The same energy with the scaling folded into the weights."""
        W1, W2, W3 = map(_as_array, self.weights)
        b1, b2, b3 = map(_as_array, self.biases)
        low = _as_array(self.low)
        span = _as_array(self.span)
        n = len(low)
        scale = self.stress * self.strain
        return Network(
            inputs=self.inputs,
            layers=(Layer(W1 / span, b1 - W1 @ (low / span), "relu4"), Layer(W2, b2, "relu2")),
            output=scale * W3[0],
            offset=np.array(scale * b3[0]),
            slope=np.zeros(n),
            quadratic=np.zeros((n, n)),
            growth=np.zeros(2),
        )

    def continue_from(self, network: Network) -> None:
        """Take the weights of an exported network: the inverse of `export`."""
        if network.inputs != self.inputs or network.widths != self.export().widths:
            raise InputError("start_from must name one of the paper's networks, with this recipe's pair and width")
        first, second = network.layers
        scale = self.stress * self.strain
        low = _as_array(self.low)
        span = _as_array(self.span)
        weights = first.weights * span, second.weights, network.output[None] / scale
        biases = first.bias + first.weights @ low, second.bias, network.offset[None] / scale
        for parameter, values in zip((*self.weights, *self.biases), (*weights, *biases), strict=True):
            parameter.data.copy_(torch.tensor(values))
