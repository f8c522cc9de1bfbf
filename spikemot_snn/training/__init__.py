"""Training the tracker and the detector, on Lightning."""
