"""The local web server behind the annotation page."""

import io
import logging
import socket
import sqlite3
import threading
import uuid
from typing import Any

from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from spikemot_snn.annotation import views
from spikemot_snn.annotation.exports import write_cvat
from spikemot_snn.annotation.project import EXPOSURE_US, Project
from spikemot_snn.errors import InputError

_LOOPBACK = "127.0.0.1"
_MAX_EXPOSURE_US = 1_000_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # the same address may serve another recording tomorrow
}


def create_app(project: Project) -> Flask:
    """The page and its API. The only files served are the page's own."""
    app = Flask(__name__, static_folder="page", static_url_path="/page")
    # Checking the host's name stops a site whose own name has been pointed at this machine.
    app.config.update(TRUSTED_HOSTS=[_LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=1 << 16)
    _guard(app)
    _serve_pictures(app, project)
    revision = uuid.uuid4().hex

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/project")
    def overview() -> views.Data:
        with project.lock:
            return views.overview(project) | {"revision": revision}

    @app.get("/api/frames/<int:frame>")
    def frame_view(frame: int) -> views.Data:
        track = request.args.get("track", type=int)
        with project.lock:
            return views.frame_view(project, frame, track if track in project.labels.tracks else None)

    @app.get("/api/frames/<int:frame>/lost")
    def lost_tracks(frame: int) -> list[int]:
        box = request.args.getlist("box", type=float)
        with project.lock:
            return views.lost_tracks(project, frame, box if len(box) == 4 else None)

    @app.get("/api/frames/<int:frame>/next-open")
    def next_open(frame: int) -> views.Data:
        with project.lock:
            return {"found": project.proposals.next_open(frame, request.args.get("chain", -1, int))}

    @app.get("/api/tracks/<int:track>")
    def track_samples(track: int) -> views.Data:
        with project.lock:
            return views.samples(project.labels.of_track(track).values())

    @app.get("/api/chains/<int:chain>")
    def chain_samples(chain: int) -> views.Data:
        return views.samples(project.proposals.chain(chain))

    @app.post("/api/edits")
    def edit() -> views.Data:
        nonlocal revision
        details = request.get_json()
        with project.lock:
            if not isinstance(details, dict) or details.pop("revision", None) != revision:
                abort(409, "the labels changed in another window or session, so this edit was not made")
            try:
                result = project.edit(**details)
            except InputError:
                raise
            except (TypeError, ValueError, OverflowError) as error:
                abort(400, f"malformed edit: {error}")
            revision = uuid.uuid4().hex
            shown = {*result["changed"], result["track"]} - {None}  # a skip changes no box, but settles a gap
            return result | views.progress(project, list(shown)) | {"revision": revision}

    @app.get("/cvat.zip")
    def cvat() -> Response:
        archive = io.BytesIO()
        with project.lock:
            write_cvat(archive, project.labels, project.times)
        archive.seek(0)
        return send_file(archive, as_attachment=True, download_name="cvat.zip")

    return app


def _guard(app: Flask) -> None:
    @app.before_request
    def refuse_other_origins() -> None:
        ours = request.host_url.rstrip("/")
        site = request.headers.get("Sec-Fetch-Site", "none")
        if request.headers.get("Origin", ours) != ours or site not in ("none", "same-origin"):
            abort(403, "requests from other sites are refused; type this page's address instead")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def http_error(error: HTTPException) -> tuple[dict[str, Any], int]:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(InputError)
    def refused(error: InputError) -> tuple[dict[str, Any], int]:
        return {"error": str(error)}, 400

    @app.errorhandler(OSError)
    @app.errorhandler(sqlite3.Error)
    def not_saved(error: Exception) -> tuple[dict[str, Any], int]:
        return {"error": f"the disk refused: {error}"}, 500


def _serve_pictures(app: Flask, project: Project) -> None:
    reading_events = threading.Lock()  # of its own, so that fetching pictures ahead never delays an edit

    @app.get("/pictures/events/<int:frame>")
    def events(frame: int) -> Response:
        exposure = min(max(request.args.get("exposure_us", EXPOSURE_US, int), 1), _MAX_EXPOSURE_US)
        with reading_events:
            # Over loopback, compressing takes longer than it saves.
            return Response(project.picture(frame, exposure, ".bmp"), mimetype="image/bmp")

    @app.get("/pictures/camera/<int:frame>")
    def camera(frame: int) -> Response:
        if project.camera is None:
            abort(404, "this project has no frames")
        jpeg = project.camera.jpeg(project.time(frame))
        return Response(jpeg, 200 if jpeg else 204, mimetype="image/jpeg")


def create_server(project: Project, port: int = 0) -> BaseWSGIServer:
    """A server on the loopback interface, ready for `serve_forever`. Port 0 takes a free one."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    try:
        # Bound here because Werkzeug would end the process if the port were taken.
        with socket.create_server((_LOOPBACK, port)) as listener:
            return make_server(_LOOPBACK, port, create_app(project), threaded=True, fd=listener.fileno())
    except (OSError, OverflowError) as error:
        raise InputError(f"port {port} cannot be used: {error}") from error
