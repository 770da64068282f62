"""The application: rigs, jobs, the live view, the command line and the window."""
