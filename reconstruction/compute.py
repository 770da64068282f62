"""Which processor PyTorch computes on."""

import torch


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def describe_device() -> str:
    if default_device().type == "cuda":
        return f"GPU ({torch.cuda.get_device_name()})"
    threads = torch.get_num_threads()
    return f"CPU ({threads} thread{'s' * (threads > 1)})"


def leave_one_core() -> None:
    """For a process that shares the computer: threads that wait on a busy core stall the rest."""
    torch.set_num_threads(max(1, torch.get_num_threads() - 1))
