"""`spikemot annotate`."""

import argparse
import contextlib
import importlib.util
import threading
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING

from spikemot_snn.cli.frame_options import add_frame_options, frame_source, milliseconds
from spikemot_snn.cli.recording_options import add_recording_options, recording_options
from spikemot_snn.errors import InputError
from spikemot_snn.tracking.choices import DEVICES

if TYPE_CHECKING:
    from spikemot_snn.annotation import Project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("events", type=Path, metavar="EVENTS|DIR", help="a recording, or the folder of a project to carry on with")
    add("--out", type=Path, metavar="DIR", help="the project's folder (NAME-labels for the recording NAME)")
    source = parser.add_mutually_exclusive_group().add_argument
    source("--proposals", type=Path, metavar="FILE", help="detections or tracks (the shipped detector's)")
    source("--weights", type=Path, metavar="DIR", help="propose with the detector from `spikemot train`")
    source("--detector", type=Path, metavar="FILE", help="propose with your own ultralytics model")
    source("--no-proposals", action="store_true", help="draw every box")
    add("--labels", type=Path, metavar="FILE", help="start from these labels, to correct or review them")
    clock = parser.add_mutually_exclusive_group().add_argument
    clock("--every", type=milliseconds, metavar="MS", help="the time between frames (as in the other inputs, or 50)")
    clock("--at", type=Path, metavar="FILE", help="label at the times in this file's first column")
    add("--port", type=int, default=0, help="on 127.0.0.1 (any free one)")
    add("--no-browser", action="store_true", help="only print the page's address")
    add("--export", type=Path, metavar="FILE.zip", help="write labels and pictures for CVAT, in place of serving")
    add("--device", choices=DEVICES, default="auto", help="for the detector")
    add_frame_options(parser)
    add_recording_options(parser)


def run(args: argparse.Namespace) -> None:
    from spikemot_snn.annotation import Detection, open_project
    from spikemot_snn.boxes import Boxes, make_boxes, read_boxes, read_times
    from spikemot_snn.events import open_recording

    if not args.export and importlib.util.find_spec("flask") is None:
        raise InputError("the page needs Flask; install the `annotate` extra, or: pip install flask")
    if args.export and args.export.suffix.lower() != ".zip":
        raise InputError(f"--export writes an archive, so its name ends in .zip, unlike {args.export}")
    recording, frames, source = None, None, frame_source(args)
    if not args.events.is_dir():
        recording = open_recording(args.events, **recording_options(args))
        frames = source.open(recording) if source else None
    elif args.out or source or recording_options(args):
        raise InputError(f"{args.events} is a folder; --out, --frames and the reading options need a recording's file")
    times = read_times(args.at) if args.at else None
    numbered = frames.times if frames and times is None else times  # what a MOTChallenge file's frames count
    proposals: Boxes | Detection | None = Detection(args.weights, args.detector, args.device)
    if args.proposals:
        proposals = read_boxes(args.proposals, times=numbered)
    elif args.no_proposals:
        proposals = make_boxes(0, -1, [])
    elif args.export and not (args.weights or args.detector):
        proposals = None
    labels = read_boxes(args.labels, times=numbered) if args.labels else None
    # Data sets call every recording `events`, so its folder gives the name.
    name = args.events.absolute().parent.name if args.events.stem == "events" else args.events.stem
    folder = args.out or (Path(f"{name}-labels") if recording else args.events)
    with open_project(
        folder, recording, proposals=proposals, labels=labels, frames=frames, times=times, every_us=args.every
    ) as project:
        for path in project.files.set_aside:
            print(f"{path.name.split('.')[0]}.txt differed from the saved work, and is kept as {path}")
        if args.export:
            project.export_cvat(args.export)
        else:
            _serve(project, args.port, browse=not args.no_browser)
        tracks = len(project.labels.tracks)
        print(f"boxes: {len(project.labels):,}, tracks: {tracks:,}, in {args.export or folder / 'gt.txt'}")
        if unfinished := project.unfinished_frames():
            count, first = len(unfinished), unfinished[0] + 1
            print(f"labelled frames with proposals left: {count:,}, from frame {first}; finish them before training")


def _serve(project: "Project", port: int, browse: bool) -> None:
    from spikemot_snn.annotation.server import create_server

    with create_server(project, port) as server, contextlib.suppress(KeyboardInterrupt):
        address = f"http://{server.host}:{server.port}/"
        print(f"{project.name}: {len(project.times):,} frames, {len(project.proposals):,} proposed boxes")
        print(f"Open {address}  Each edit is saved in {project.folder} at once; Ctrl-C stops.", flush=True)
        if browse:  # in a thread, since some browsers are waited for
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        server.serve_forever()
