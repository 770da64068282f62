"""The built-in networks against interpolation, keeping every eighth plane.

python -m benchmarks.networks [measured] [simulated] [trained] [flicker]

PHOTONLOOM_OTHER_MODEL may name a model file to be scored beside them.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile

import photonloom
from app.networks.files import NETWORKS, load_model, shipped
from benchmarks import set_aside
from reconstruction.filters import blur
from reconstruction.volumes.densify import Densifier
from reconstruction.volumes.networks import Network
from reconstruction.volumes.normalisation import intensity_scale
from reconstruction.volumes.scoring import interpolations
from simulators.awkward_stacks import awkward_movie
from simulators.stacks import dense_stack
from tests.support import SHARED

FACTOR = 8
BLURS_PX = (0.5, 1, 1.5, 2, 3, 5, 8)
TRIBOLIUM = SHARED / "stacks" / "tribolium_nuclei_lightsheet.tif"


def networks() -> dict[str, Network]:
    paths = {name: shipped(name) for name in NETWORKS}
    if other := os.environ.get("PHOTONLOOM_OTHER_MODEL"):
        paths["other"] = Path(other)
    return {name: load_model(path).network for name, path in paths.items()}


def inferred(volumes: np.ndarray) -> np.ndarray:
    return volumes[..., np.arange(volumes.shape[-3]) % FACTOR > 0, :, :]


def leads_db(candidates: dict[str, Network], stack: np.ndarray) -> np.ndarray:
    """(network, rival): over linear interpolation, and over the best of all interpolations.

    The best blur is chosen with the truth in hand, which no user could do.
    """
    sparse = stack[::FACTOR]
    plain = interpolations(sparse, FACTOR)
    truth = inferred(stack[: len(plain["linear"])].astype(np.float32))

    def error(volume: np.ndarray) -> float:
        return float(np.mean((inferred(volume) - truth) ** 2))

    blurred = [np.array([blur(image, px) for image in plain["linear"]]) for px in BLURS_PX]
    rivals = [error(plain["linear"]), min(map(error, [*plain.values(), *blurred]))]
    scale = intensity_scale(sparse)
    ours = [error(Densifier(each, FACTOR, scale)(sparse)) for each in candidates.values()]
    return 10 * np.log10(np.outer(np.reciprocal(ours), rivals))


def show(title: str, names: dict[str, Network], values: np.ndarray) -> None:
    pairs = (f"{name} {value:+.2f}" for name, value in zip(names, values, strict=True))
    print(f"{title}: {', '.join(pairs)}", flush=True)


def measured(folder: Path) -> None:
    candidates = networks()
    leads = {name: leads_db(candidates, stack)[:, 1] for name, stack in set_aside.stacks().items()}
    for name, lead_db in leads.items():
        show(name, candidates, lead_db)
    show("mean", candidates, np.mean(list(leads.values()), axis=0))


def simulated(folder: Path) -> None:
    candidates = networks()
    leads = np.array([leads_db(candidates, dense_stack(seed)[0]) for seed in range(100, 160)])
    for rival, of_rival in zip(("linear", "the best"), np.moveaxis(leads, 2, 0), strict=True):
        for summary in (np.mean, np.median, np.min):
            show(f"{summary.__name__} over {rival}", candidates, summary(of_rival, axis=0))


def trained(folder: Path) -> None:
    part, rest = np.split(tifffile.imread(TRIBOLIUM), 2, axis=2)
    tifffile.imwrite(folder / "part.tif", part)
    photonloom.train(folder / "part.tif", folder / "model")
    paths = {"built in": shipped(), "trained on the left half": folder / "model"}
    candidates = {name: load_model(path).network for name, path in paths.items()}
    show("Tribolium's right half", candidates, leads_db(candidates, rest)[:, 1])


def flicker(folder: Path) -> None:
    """The change from volume to volume that the specimen did not make, against linear's."""
    candidates = networks()
    shares = []
    for seed in range(20):
        movie, truth = awkward_movie(seed, (25, 64, 64), times=12)
        sparse = movie[:, ::FACTOR]
        results = [[interpolations(volume, FACTOR)["linear"] for volume in sparse]]
        for network in candidates.values():
            fill = Densifier(network, FACTOR, intensity_scale(sparse))
            results.append([fill(volume) for volume in sparse])
        errors = inferred(np.array(results) - truth)[:, 2:]
        changes = np.diff(errors, axis=1)
        sizes = np.sqrt([np.mean(each**2, axis=(1, 2, 3, 4)) for each in (changes, errors)])
        shares.append(sizes[:, 1:] / sizes[:, :1])
    for title, share in zip(("flicker", "error"), np.mean(shares, axis=0), strict=True):
        show(f"{title}, as a share of linear's", candidates, share)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("measured", "simulated", "trained", "flicker"):
        with tempfile.TemporaryDirectory() as scratch:
            globals()[name](Path(scratch))
