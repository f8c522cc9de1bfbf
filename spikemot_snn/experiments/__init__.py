"""The SpikeMOT paper's experiments: its results on a data set, and its ablations."""
