"""Runs all the parts at each size."""

import sys
import tempfile
from contextlib import chdir

from PySide6.QtWidgets import QApplication

from app.gui.application import apply_theme
from benchmarks.everything.inputs import SIZES, write_inputs
from benchmarks.everything.jobs import time_jobs
from benchmarks.everything.others import time_others, time_rig_commands
from benchmarks.everything.viewing import time_viewing

if __name__ == "__main__":
    apply_theme(QApplication([]))
    for name in sys.argv[1:] or ("rigs", *SIZES):
        print(name)
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            if name == "rigs":
                time_rig_commands()
                continue
            write_inputs(SIZES[name])
            time_jobs()
            time_others()
            time_viewing()
