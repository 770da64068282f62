"""The application: rigs, jobs, the live view, the command line and the window."""

import os

# PyTorch's threads otherwise spin while they wait, which is ten times slower beside a recording.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
