"""Which processor PyTorch computes on."""

import torch


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def describe_device() -> str:
    if default_device().type == "cuda":
        return f"GPU ({torch.cuda.get_device_name()})"
    return f"CPU ({torch.get_num_threads()} threads)"
