"""Jobs on TranSIM volumes: alignment, networks and activity."""
