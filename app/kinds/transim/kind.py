"""TranSIM as a kind of microscope."""

from pathlib import Path

from acquisition.kinds.transim.geometry import PlaneGeometry
from acquisition.kinds.transim.rig import TransimRig
from app.kind import Kind
from app.kinds.transim.analysis import VOLUME
from app.registry import Lazy

TRANSIM = Kind(
    name="transim",
    rig=TransimRig,
    geometry=PlaneGeometry,
    rig_files=Path(__file__).with_name("rigs"),
    assemble=Lazy("app.kinds.transim.devices:assemble"),
    simulator=Lazy("app.kinds.transim.devices:TransimSimulator"),
    self_test=Lazy("app.kinds.transim.self_test:steps"),
    preview=Lazy("app.kinds.transim.preview:VolumePreview"),
    sight=Lazy("app.kinds.transim.sight:sight_of"),
    analyses=(VOLUME,),
    result_job="reconstruct",
    panel=Lazy("app.gui.kinds.transim.panel:TransimPanel"),
    tuning=Lazy("app.kinds.transim.tuning:tune"),
    focus_gauge=Lazy("app.kinds.transim.focus_gauge:gauge"),
)
