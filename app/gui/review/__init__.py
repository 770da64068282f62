"""Looking through files, and running jobs on them."""
