"""The names that users choose among, apart from the code behind them so that `--help` needs no torch."""

BACKENDS = ("native", "snntorch", "spikingjelly", "lava-dl", "loihi-emulator", "lava")
ASSOCIATORS = ("spikemot", "bytetrack", "botsort", "ocsort")
DEVICES = ("auto", "cpu", "cuda")
