"""Looking through the neurons of a result, and deciding on them."""
