"""Photonloom for scripts. These names are public; the packages behind them are free to change."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from app.jobs.convert import export, info, recover
    from app.jobs.reconstruct import reconstruct
    from app.jobs.record import record
    from reconstruction.ism.deconvolution import s2ism

__all__ = ["export", "info", "reconstruct", "record", "recover", "s2ism"]

# Imported on first use, so that a script that only records never waits for PyTorch.
_HOMES = {
    "export": "app.jobs.convert",
    "info": "app.jobs.convert",
    "reconstruct": "app.jobs.reconstruct",
    "record": "app.jobs.record",
    "recover": "app.jobs.convert",
    "s2ism": "reconstruction.ism.deconvolution",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'photonloom' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__


if __name__ == "__main__":
    from app.cli.main import main

    main()
