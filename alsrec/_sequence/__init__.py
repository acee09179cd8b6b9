"""ALS over events, whose rows are sums of the items before them. doc/sequences.rst has the loss."""
