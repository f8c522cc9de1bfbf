"""Where detections come from: the shipped YOLO, a user's own model or function, or a file."""
