"""From slices and detections to tracks."""
