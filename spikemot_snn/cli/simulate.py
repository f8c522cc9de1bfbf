"""`spikemot simulate`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a video file or a MOTChallenge sequence folder")
    parser.add_argument("--out", metavar="DIR", required=True, help="the folder for events.h5 and gt.txt")
    parser.add_argument("--threshold", type=float, default=0.2, help="contrast threshold in log intensity (0.2)")
    parser.add_argument("--shake", type=float, default=0.0, metavar="PX", help="camera shake at 1 to 4 Hz (0)")
    parser.add_argument("--noise", type=float, default=0.1, metavar="HZ", help="random events a pixel a second (0.1)")
    parser.add_argument("--fps", type=float, help="the frame rate, in place of the source's own")
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    from spikemot_snn.simulation.convert import SimulationSettings, simulate
    from spikemot_snn.simulation.footage import Footage
    from spikemot_snn.simulation.sensor import SensorSettings

    sensor = SensorSettings(threshold=args.threshold, noise_hz=args.noise)
    simulate(Footage.open(args.source, args.fps), args.out, SimulationSettings(sensor, args.shake, seed=args.seed))
    print(f"wrote {args.out}")
