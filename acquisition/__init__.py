"""Settings, plans, the run, and under `files` everything that is stored."""
