"""`spikemot simulate`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a video file or a MOTChallenge sequence folder")
    parser.add_argument("--out", metavar="DIR", required=True, help="the folder for events.h5 and gt.txt")
    parser.add_argument("--threshold", type=float, default=0.2, help="contrast threshold in log intensity (0.2)")
    parser.add_argument("--shake", type=float, default=0.0, metavar="PX", help="camera shake at 1 to 4 Hz (0)")
    parser.add_argument("--noise", type=float, default=0.1, metavar="HZ", help="random events a pixel a second (0.1)")
    parser.add_argument("--fps", type=float, help="the frame rate, in place of the source's own")
    parser.add_argument(
        "--condition",
        choices=("daylight", "low-light", "small", "occlusion"),
        default="daylight",
        help="a hard case: half a lux, a quarter of the size, or 30%% hidden by poles and foliage (daylight)",
    )
    parser.add_argument("--frames", action="store_true", help="also write frames.mov, for `spikemot track --frames`")
    parser.add_argument("--seed", type=int, default=0, help="of the noise, the shake and the obstacles (0)")


def run(args: argparse.Namespace) -> None:
    from spikemot_snn.simulation.conditions import CONDITIONS
    from spikemot_snn.simulation.convert import SimulationSettings, simulate
    from spikemot_snn.simulation.footage import Footage
    from spikemot_snn.simulation.sensor import SensorSettings

    sensor = SensorSettings(threshold=args.threshold, noise_hz=args.noise)
    condition = CONDITIONS[args.condition]
    settings = SimulationSettings(sensor, args.shake, seed=args.seed, condition=condition, frames=args.frames)
    simulate(Footage.open(args.source, args.fps), args.out, settings)
    print(f"wrote {args.out}")
