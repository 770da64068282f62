"""ISM as a kind of microscope."""

from pathlib import Path

from acquisition.kinds.ism.geometry import ScanGeometry
from acquisition.kinds.ism.rig import IsmRig
from app.kind import Kind
from app.kinds.ism.analysis import RECONSTRUCTION
from app.registry import Lazy

ISM = Kind(
    name="ism",
    rig=IsmRig,
    geometry=ScanGeometry,
    rig_files=Path(__file__).with_name("rigs"),
    assemble=Lazy("app.kinds.ism.devices:assemble"),
    simulator=Lazy("app.kinds.ism.devices:IsmSimulator"),
    self_test=Lazy("app.kinds.ism.self_test:steps"),
    preview=Lazy("app.kinds.ism.preview:ScanPreview"),
    sight=Lazy("app.kinds.ism.sight:sight_of"),
    analyses=(RECONSTRUCTION,),
    result_job="reconstruct",
    calibration_misfit=Lazy("app.kinds.ism.saved_response:misfit"),
    panel=Lazy("app.gui.kinds.ism.panel:IsmPanel"),
    focus_gauge=Lazy("app.kinds.ism.focus_gauge:gauge"),
)
