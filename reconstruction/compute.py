"""Which processor PyTorch computes on."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# The rest is for the transforms' scratch space, and for the gaps between arrays.
_WORKING_SHARE_OF_GPU = 0.5


def default_device() -> torch.device:
    """The GPU if there is one that PyTorch can use, and otherwise the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("cpu")


def has_quick_bfloat16(device: torch.device) -> bool:
    """Whether it is a CPU whose convolutions are twice as quick with 8 bits of mantissa."""
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def describe_device() -> str:
    """Name the default device for a user, as in "CPU (4 threads)"."""
    if default_device().type == "cuda":
        return f"GPU ({torch.cuda.get_device_name()})"
    threads = torch.get_num_threads()
    if threads == 1:
        return "CPU (1 thread)"
    return f"CPU ({threads} threads)"


def gpu_working_bytes() -> float:
    """What a new computation's arrays may take on the GPU. Without one, this sets no limit."""
    if default_device().type != "cuda":
        return math.inf
    unclaimed_bytes, total_bytes = torch.cuda.mem_get_info()
    reachable_bytes = unclaimed_bytes + torch.cuda.memory_reserved()
    allowed_bytes = total_bytes * torch.cuda.get_per_process_memory_fraction()
    free_bytes = min(reachable_bytes, allowed_bytes) - torch.cuda.memory_allocated()
    return _WORKING_SHARE_OF_GPU * max(free_bytes, 0)


@contextmanager
def repeatable_convolutions(*, tf32: bool) -> Iterator[None]:
    """Make a GPU's convolutions add in a fixed order, so that the same input gives the same result.

    With `tf32` they may round their inputs to 10 bits, and then differ from a CPU's.
    """
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.allow_tf32
    cudnn.deterministic = True
    cudnn.allow_tf32 = tf32
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.allow_tf32 = before


def leave_one_core() -> None:
    """Use one thread fewer, in a process that shares the computer with a recording.

    A thread that waits for a busy core stalls all the others.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads - 1))
