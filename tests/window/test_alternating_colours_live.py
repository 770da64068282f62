"""Live shows two colours that alternate together, each with its own picture."""

import pytest

from simulators.sensor import OFFSET_COUNTS

pytestmark = pytest.mark.usefixtures("pytorch_on_demand")

BOTH = {"colours": ("green", "red"), "colour_mw": (2, 40), "alternate_colours": True}


def light_shown(viewer):
    stills = [pane.panel.still for pane in viewer.panes if pane.panel.still]
    images = {name: image for still in stills for name, image in still.images.items()}
    return {name: image.mean() - OFFSET_COUNTS for name, image in images.items()}


@pytest.mark.parametrize(
    ("name", "edits", "layers"),
    [
        ("sim-cameras", {"filter_slot = 1": "filter_slot = 0"}, ("green, camera1", "red, camera1")),
        ("sim-transim", {"columns = 1200": "columns = 360"}, ("green", "red")),
    ],
)
def test_both_are_shown(open_window, edited_rig, click, until, shoot, name, edits, layers):
    window = open_window(edited_rig(name, edits))
    window.setup.change(BOTH | {"rows": 128, "rate_hz": 20})
    viewer = window.live.panel.view.viewer
    click(window.controls.live)
    until(lambda: light_shown(viewer).keys() >= set(layers))
    green, red = (light_shown(viewer)[layer] for layer in layers)
    assert red > 5 * green > 0
    shoot(window, f"{name}-alternating")
