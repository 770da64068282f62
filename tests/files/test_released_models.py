"""Models of version 1 fill in planes as they did, although the networks' sizes are now free."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from app.documents import MODEL_KEY
from app.networks.files import load_model, save_model

# The shapes of each network's weights in version 1, and a row that it made with those below.
RELEASED = json.loads(Path(__file__).with_name("networks-1.json").read_text())


def weights_named(name, shape):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    return torch.from_numpy(rng.normal(0, 0.7 / np.sqrt(np.prod(shape[1:])), shape)).float()


def stored_as_version_1(path, network):
    """A checkpoint, in which the optimiser's moments are twice the weights."""
    shapes = RELEASED[network]["shapes"]
    tensors = {name: weights_named(name, shape) for name, shape in shapes.items()}
    for number, name in enumerate(shapes):
        tensors[f"optimiser/{number}/exp_avg"] = 2 * tensors[name]
    about = {"format_version": 1, "network": network, "factor": 3, "loss": "mae", "steps": 9}
    about["trained_on"] = ["stack.tif"]
    safetensors.torch.save_file(tensors, path, {MODEL_KEY: json.dumps(about)})
    return path


@pytest.mark.parametrize("network", RELEASED)
def test_a_model_gives_what_it_gave_also_when_it_is_saved_again(tmp_path, network):
    model = load_model(stored_as_version_1(tmp_path / "old", network))
    save_model(model, tmp_path / "new")
    for each in (model, load_model(tmp_path / "new")):
        assert (each.about.steps, each.about.trained_on) == (9, ("stack.tif",))
        state = ()
        with torch.no_grad():
            for sparse in np.random.default_rng(0).random((2, 1, 3, 16, 24), np.float32):
                dense, state = each.network(torch.from_numpy(sparse), state)
        assert dense[0, 2, 5, :12].tolist() == pytest.approx(RELEASED[network]["row"], abs=1e-4)


@pytest.mark.parametrize("network", RELEASED)
def test_a_checkpoints_moments_stay_with_their_weights(tmp_path, network):
    model = load_model(stored_as_version_1(tmp_path / "old", network))
    for number, weights in enumerate(model.network.parameters()):
        torch.testing.assert_close(model.moments[f"{number}/exp_avg"], 2 * weights)
