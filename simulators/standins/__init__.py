"""Stand-ins at the wire, under the real drivers. Each refuses what its device would."""
