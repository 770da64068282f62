"""Motion of the sample: measuring it, undoing it, and naming the frames that are spoilt."""
