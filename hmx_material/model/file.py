"""The model file: a network's arrays, with its range and its description."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hmx_material.container import Format
from hmx_material.errors import InputError
from hmx_material.files import PathLike, refuse_to_overwrite
from hmx_material.model.network import Description, Layer, Network, NetworkModel
from hmx_material.model.range import Range

MODEL_FILE = Format("hmx-material model", version=1)
SHIPPED = Path(__file__).parent / "shipped"


def save(model: NetworkModel, path: PathLike, *, overwrite: bool = False) -> None:
    """Write `model` to `path`. An existing file is replaced only with `overwrite`."""
    refuse_to_overwrite([path], overwrite)
    network = model.network
    content = {
        "inputs": network.inputs,
        "activations": [layer.activation for layer in network.layers],
        "range": asdict(model.range),
        "description": asdict(model.description),
    }
    MODEL_FILE.write(path, network.arrays(), content)


def _with_tuples(table: dict[str, Any], *names: str) -> dict[str, Any]:
    return table | {name: tuple(table[name]) for name in names if table[name] is not None}


def load(source: PathLike = "beta-hmx") -> NetworkModel:
    """Open a model file, or a shipped model: "beta-hmx", or "authors", which is from the paper's data alone.

    A model that failed validation opens with a warning.
    """
    shipped = {path.stem: path for path in SHIPPED.glob("*.safetensors")}
    path = shipped[source] if isinstance(source, str) and source in shipped else Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"there is no model file {path}; the shipped models are {', '.join(sorted(shipped))}")
    stored = MODEL_FILE.read(path)
    arrays = stored.arrays
    try:
        layers = tuple(
            Layer(arrays.pop(f"weights.{index}"), arrays.pop(f"bias.{index}"), activation)
            for index, activation in enumerate(stored.content["activations"])
        )
        model = NetworkModel(
            Network(stored.content["inputs"], layers, **arrays),
            Range(**_with_tuples(stored.content["range"], "J", "stretch")),
            Description(**_with_tuples(stored.content["description"], "cell")),
        )
    except (KeyError, TypeError, InputError) as error:
        raise InputError(f"{path} does not hold a whole model: {error}") from None
    verdict = model.description.validation
    if verdict and not verdict["passed"]:
        warnings.warn(f"{path} failed validation: {', '.join(verdict['failed'])}", stacklevel=2)
    return model
