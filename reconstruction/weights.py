"""The trained weights that ship beside a network's code."""

from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from reconstruction.compute import default_device


def load_for_use(network: nn.Module, path: Path) -> None:
    network.load_state_dict(safetensors.torch.load(path.read_bytes()))
    network.to(default_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    network.eval()


def save_weights(network: nn.Module, path: Path) -> None:
    """In half precision, which halves the file."""
    weights = {name: each.half().cpu().contiguous() for name, each in network.state_dict().items()}
    safetensors.torch.save_file(weights, path)
