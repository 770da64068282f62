"""The job that joins the positions of a file into mosaics."""
