"""Beside the TranSIM planes: what the preview does, tuning the rescan, and aligning on beads."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from app.gui.kinds.transim.sweep_form import SweepForm
from app.gui.number_editor import NumberEditor, NumberRules
from app.gui.widgets import button, check_box, column, heading, plain_label, row, steady, with_tip
from app.kinds.transim.analysis import VolumeOptions, VolumePicture

_STEP_RULES = NumberRules("bead_step_um", "Step", lowest=0.1, highest=20)


class TransimTools(QWidget):
    """The widgets of TranSIM's tools. Its panel acts on them."""

    chosen = Signal()

    def __init__(self, sweeps: SweepForm) -> None:
        super().__init__()
        self.network = self._option_box("network")
        self.destripe = self._option_box("destripe")
        self.sharpness = plain_label(wrap=True)
        self.sharpness.setToolTip("The contrast of fine detail. Tune for the most.")
        self.tune = button(
            "Tune the galvos",
            "Finds the lag and amplitude of each rescan galvo, and saves them in the rig. "
            "It needs a steady, thick sample, such as a dye or beads in a gel.",
        )
        self.revert = button("Revert", "Brings back the values from before the last tuning.")
        self.save = button("Save the tuning to the rig", "As its starting settings.")
        self.step = with_tip(NumberEditor(_STEP_RULES, value=2), "The piezo's step.")
        self.align = button(
            "Scan and align", "Records a z-stack, aligns on it, and uses the result."
        )
        guide = plain_label("Put a sheet of beads on the stage and focus it in plane 0.", wrap=True)
        self.setLayout(
            column(
                heading("Reconstruction"),
                row(self.network, self.destripe),
                heading("Tuning"),
                row(self.tune, self.revert),
                sweeps,
                steady(self.sharpness, lines=1),
                self.save,
                heading("Alignment"),
                guide,
                row(self.align, self.step),
            )
        )

    def show_picture(self, picture: VolumePicture) -> None:
        by_camera = ", ".join(f"{value:.3g}" for value in picture.sharpness.values())
        self.sharpness.setText(f"Sharpness: {by_camera}")

    def _option_box(self, name: str) -> QCheckBox:
        field = VolumeOptions.model_fields[name]
        box = check_box(str(field.title), str(field.description))
        box.toggled.connect(self.chosen)
        return box
