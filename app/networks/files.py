"""Networks on disk. Safetensors holds only numbers and text, so loading one runs no code."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import safetensors
import safetensors.torch
from pydantic import Field, TypeAdapter
from torch import Tensor

from acquisition.errors import FileError
from acquisition.files.atomic import save_bytes
from acquisition.validation import Checked, validated
from app.documents import MODEL_KEY
from reconstruction.volumes.networks import Network
from reconstruction.volumes.slim import Level, Slim, SlimSize
from reconstruction.volumes.thesis_networks import Tdnn, ThesisSize, Tinn

NETWORKS: dict[str, Callable[..., Network]] = {"slim": Slim, "tinn": Tinn, "tdnn": Tdnn}
_MOMENTS = "optimiser/"
_SIZE = "size"

# Files of version 1 state no size, since each network had only one.
_SLIM_OF_VERSION_1 = SlimSize(
    (Level(32, 32, 0, 1), Level(56, 56, 1, 1), Level(80, 80, 2, 0)),
    head_px=6,
    tail_px=3,
    surveys=False,
)
_THESIS_OF_VERSION_1 = ThesisSize(widths=(8, 16, 32), cell_px=1)
_SLIM_LAYERS_OF_VERSION_1 = {
    "head": "head",
    "down.0": "halve.0",
    "down.1": "down.1.0",
    "bottom.0": "halve.1",
    "bottom.1": "down.2.0",
    "bottom.2": "down.2.1",
    "bottom.3": "enlarge.1",
    "up.0": "up.1.0",
    "up.1": "enlarge.0",
    "mix": "up.0.0",
    "tail": "tail",
}


class About(Checked):
    """What a model file says about its network and training.

    None stands for a size that the training data did not state, or that varied.
    """

    format_version: Literal[2] = 2
    network: Literal["slim", "tinn", "tdnn"]
    factor: int = Field(ge=2, le=32)
    spacing_um: float | None = None  # between the planes that it was shown
    pixel_um: float | None = None
    loss: str
    steps: int
    trained_on: tuple[str, ...]
    simulated: bool = False  # whether any of those files is
    warnings: tuple[str, ...] = ()  # of those files


@dataclass(frozen=True)
class Model:
    """A trained network, as it is saved and loaded."""

    network: Network
    about: About
    moments: dict[str, Tensor] = field(default_factory=dict)  # only in a checkpoint


def save_model(model: Model, path: Path) -> None:
    """Write the file atomically."""
    save_bytes(path, model_bytes(model))


def model_bytes(model: Model) -> bytes:
    tensors = model.network.state_dict()
    for name, moment in model.moments.items():
        tensors[_MOMENTS + name] = moment
    plain = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    stated = model.about.model_dump(mode="json") | {_SIZE: model.network.size}
    return safetensors.torch.save(plain, {MODEL_KEY: json.dumps(stated)})


def shipped(network: str = "slim") -> Path:
    """The file of the built-in model with that network."""
    return Path(__file__).with_name(f"{network}.safetensors")


def load_model(path: Path | None = None) -> Model:
    """Read the model at `path`, or by default the built-in `slim`."""
    path = path or shipped()
    if not path.is_file():
        raise FileError(f"there is no model file {path}")
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            stated = json.loads((file.metadata() or {})[MODEL_KEY])
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
        if stated["format_version"] == 1:
            stated, tensors = _from_version_1(stated, tensors)
        size = stated.pop(_SIZE, None)
        about = validated(About, stated, str(path))
        size_type = SlimSize if about.network == "slim" else ThesisSize
        checked_size = TypeAdapter(size_type).validate_python(size)
        network = NETWORKS[about.network](about.factor, checked_size)
        moments = {
            name.removeprefix(_MOMENTS): tensors.pop(name)
            for name in list(tensors)
            if name.startswith(_MOMENTS)
        }
        network.load_state_dict(tensors)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError):
        raise FileError(f"{path} is not a model written by `photonloom train`") from None
    return Model(network, about, moments)


def _from_version_1(
    stated: dict[str, Any], tensors: dict[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """What a file of version 2 would state and hold for the same model."""
    stated = stated | {"format_version": 2}
    if stated["network"] != "slim":
        return stated | {_SIZE: _THESIS_OF_VERSION_1}, tensors
    new_names = {
        name: new + name.removeprefix(old)
        for old, new in _SLIM_LAYERS_OF_VERSION_1.items()
        for name in sorted(tensors)
        if name.startswith(old)
    }
    renamed = {new: tensors[old] for old, new in new_names.items()}
    # A checkpoint numbers the optimiser's moments by the order of the weights.
    order = list(Slim(stated["factor"], _SLIM_OF_VERSION_1).state_dict())
    for number, new in enumerate(new_names.values()):
        for name in tensors:
            if name.startswith(f"{_MOMENTS}{number}/"):
                renamed[name.replace(f"/{number}/", f"/{order.index(new)}/")] = tensors[name]
    return stated | {_SIZE: _SLIM_OF_VERSION_1}, renamed
