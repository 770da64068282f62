"""Photonloom for scripts and for other packages. Only these names are public."""

import pkgutil
from importlib import metadata
from typing import TYPE_CHECKING, Any

from photonloom._shadowing import check_nothing_shadows_us

check_nothing_shadows_us()

from app.jobs.catalogue import JOBS  # noqa: E402

if TYPE_CHECKING:
    from acquisition.errors import AcquisitionError, FileError, SettingsError
    from acquisition.files.series import Series
    from acquisition.preview import Frame
    from acquisition.validation import Checked as Options
    from app.analysis import Curve, LiveAnalysis, Picture, Result
    from app.errors import Cancelled
    from app.instrument.check import check_rig as check
    from app.jobs.answers import JobResult
    from app.jobs.batch import batch
    from app.jobs.convert import info, recover
    from app.jobs.job import Job
    from app.jobs.neurons.curate import curate
    from app.jobs.report import Report
    from app.jobs.request import Request
    from app.lazy_images import LazyImages, open_file
    from app.live.neurons.activity import Activity
    from app.live.open_rig import open_rig
    from app.live.record import continue_recording, record
    from app.live.tune import tune_galvos
    from app.region_lifetimes import region_lifetime
    from app.rigs.editing import revert_calibration
    from app.rigs.settings_files import load_settings
    from drivers import contracts
    from drivers.accessories import CardTrigger, FilterWheel, Shutter, TriggerInput, XyStage
    from drivers.camera import Camera, CameraRequest, CameraSetup
    from drivers.connections import Connections
    from drivers.daq import EdgeStart, WaveformOutput, Waveforms
    from drivers.errors import DeviceError
    from drivers.focus import Focus
    from drivers.laser import Laser
    from drivers.plain_camera import FrameStamp, PlainCamera, PlainCameraRequest, PlainCameraSetup
    from drivers.scanner import PhotonScanner, Raster
    from drivers.signals import Changes, InputWiring, OutputWiring, SignalCard
    from photonloom._ism_functions import calibrate_detector, ism_psfs
    from photonloom.jobs import (
        align,
        beads,
        denoised,
        densify,
        destripe,
        export,
        figure,
        fuse,
        lifetime,
        neurons,
        reconstruct,
        response,
        stitch,
        traces,
        train,
    )
    from reconstruction.errors import ReconstructionError
    from reconstruction.ism.public import DetectorFit
    from reconstruction.ism.s2ism import s2ism
    from reconstruction.measuring.profiles import line_profile
    from reconstruction.measuring.traces import region_trace
    from reconstruction.measuring.widths import peak_width

    __version__: str

# Imported on first use, so that a script that only records never waits for PyTorch.
_HOMES = {
    "AcquisitionError": "acquisition.errors:AcquisitionError",
    "Activity": "app.live.neurons.activity:Activity",
    "Camera": "drivers.camera:Camera",
    "CameraRequest": "drivers.camera:CameraRequest",
    "CameraSetup": "drivers.camera:CameraSetup",
    "Cancelled": "app.errors:Cancelled",
    "Connections": "drivers.connections:Connections",
    "Curve": "app.analysis:Curve",
    "DetectorFit": "reconstruction.ism.public:DetectorFit",
    "DeviceError": "drivers.errors:DeviceError",
    "FileError": "acquisition.errors:FileError",
    "FilterWheel": "drivers.accessories:FilterWheel",
    "Focus": "drivers.focus:Focus",
    "Frame": "acquisition.preview:Frame",
    "FrameStamp": "drivers.plain_camera:FrameStamp",
    "Job": "app.jobs.job:Job",
    "JobResult": "app.jobs.answers:JobResult",
    "Laser": "drivers.laser:Laser",
    "LazyImages": "app.lazy_images:LazyImages",
    "LiveAnalysis": "app.analysis:LiveAnalysis",
    "Options": "acquisition.validation:Checked",
    "PhotonScanner": "drivers.scanner:PhotonScanner",
    "Picture": "app.analysis:Picture",
    "PlainCamera": "drivers.plain_camera:PlainCamera",
    "PlainCameraRequest": "drivers.plain_camera:PlainCameraRequest",
    "PlainCameraSetup": "drivers.plain_camera:PlainCameraSetup",
    "Raster": "drivers.scanner:Raster",
    "ReconstructionError": "reconstruction.errors:ReconstructionError",
    "Report": "app.jobs.report:Report",
    "Request": "app.jobs.request:Request",
    "Result": "app.analysis:Result",
    "Series": "acquisition.files.series:Series",
    "SettingsError": "acquisition.errors:SettingsError",
    "Shutter": "drivers.accessories:Shutter",
    "CardTrigger": "drivers.accessories:CardTrigger",
    "EdgeStart": "drivers.daq:EdgeStart",
    "TriggerInput": "drivers.accessories:TriggerInput",
    "WaveformOutput": "drivers.daq:WaveformOutput",
    "Waveforms": "drivers.daq:Waveforms",
    "XyStage": "drivers.accessories:XyStage",
    "batch": "app.jobs.batch:batch",
    "calibrate_detector": "photonloom._ism_functions:calibrate_detector",
    "check": "app.instrument.check:check_rig",
    "continue_recording": "app.live.record:continue_recording",
    "curate": "app.jobs.neurons.curate:curate",
    "info": "app.jobs.convert:info",
    "ism_psfs": "photonloom._ism_functions:ism_psfs",
    "line_profile": "reconstruction.measuring.profiles:line_profile",
    "load_settings": "app.rigs.settings_files:load_settings",
    "open_file": "app.lazy_images:open_file",
    "open_rig": "app.live.open_rig:open_rig",
    "peak_width": "reconstruction.measuring.widths:peak_width",
    "record": "app.live.record:record",
    "recover": "app.jobs.convert:recover",
    "region_lifetime": "app.region_lifetimes:region_lifetime",
    "region_trace": "reconstruction.measuring.traces:region_trace",
    "revert_calibration": "app.rigs.editing:revert_calibration",
    "s2ism": "reconstruction.ism.s2ism:s2ism",
    "Changes": "drivers.signals:Changes",
    "InputWiring": "drivers.signals:InputWiring",
    "OutputWiring": "drivers.signals:OutputWiring",
    "SignalCard": "drivers.signals:SignalCard",
    "tune_galvos": "app.live.tune:tune_galvos",
}
# It imports pytest, which only those who write drivers have. So `import *` leaves it out.
_CONTRACTS = "drivers.contracts"

__all__ = [*_HOMES, *JOBS.built_in_names]


def _find(name: str) -> Any:
    if name == "contracts":
        return pkgutil.resolve_name(_CONTRACTS)
    if name == "__version__":
        return metadata.version("photonloom")
    return pkgutil.resolve_name(_HOMES.get(name, f"photonloom.jobs:{name}"))


if not TYPE_CHECKING:  # or else a type checker would accept any misspelt name
    __getattr__ = _find


def __dir__() -> list[str]:
    return [*_HOMES, *(job.replace("-", "_") for job in JOBS)]
