"""Plain cameras as a kind of microscope."""

from pathlib import Path

from acquisition.kinds.cameras.geometry import CamerasGeometry
from acquisition.kinds.cameras.rig import CamerasRig
from app.kind import Kind
from app.live.camera_view import CAMERA_VIEW
from app.registry import Lazy

CAMERAS = Kind(
    name="cameras",
    rig=CamerasRig,
    geometry=CamerasGeometry,
    rig_files=Path(__file__).with_name("rigs"),
    assemble=Lazy("app.kinds.cameras.devices:assemble"),
    simulator=Lazy("app.kinds.cameras.devices:CamerasSimulator"),
    self_test=Lazy("app.kinds.cameras.self_test:steps"),
    preview=Lazy("app.kinds.cameras.preview:SensorPreview"),
    sight=Lazy("app.kinds.cameras.sight:sight_of"),
    analyses=(CAMERA_VIEW,),
    rig_from=Lazy("app.kinds.cameras.from_micromanager:rig_text"),
    focus_gauge=Lazy("app.kinds.cameras.focus_gauge:gauge"),
)
