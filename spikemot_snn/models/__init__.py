"""The networks, their settings and their weight files."""
