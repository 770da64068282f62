"""Jobs on ISM scans: images, responses and lifetimes."""
