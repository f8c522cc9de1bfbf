"""SRM and LIF as citizens of snnTorch, SpikingJelly and Lava-DL. Each module imports its own host only."""
