"""From a rig file to open devices."""
