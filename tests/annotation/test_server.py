import http.client
import json
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from spikemot_snn.annotation import open_project
from spikemot_snn.annotation.server import create_app, create_server
from spikemot_snn.boxes import write_boxes
from spikemot_snn.errors import InputError

from .clip import car, detections, table


@pytest.fixture
def client(project):
    return create_app(project).test_client()


def post(client, headers=None, **edit):
    revision = client.get("/api/project").json["revision"]
    return client.post("/api/edits", json={"revision": revision, "frame": 0, **edit}, headers=headers)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.invalid"},
        {"Origin": "http://localhost:1234"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.invalid", "Origin": "http://other.invalid"},
    ],
)
def test_other_origins_can_neither_read_nor_edit(client, project, headers):
    for path in ("/", "/api/project", "/pictures/events/0", "/cvat.zip"):
        assert client.get(path).status_code == 200
        assert client.get(path, headers=headers).status_code in (400, 403)
    assert post(client, headers, action="put", box=car(0)).status_code in (400, 403)
    assert len(project.labels) == 0
    assert post(client, {"Origin": "http://localhost"}, action="put", box=car(0)).status_code == 200


@pytest.mark.parametrize("path", ["/page/../server.py", "/page/%2e%2e/server.py", "/page/..%2fserver.py", "/gt.txt"])
def test_only_the_page_s_own_files_are_served(client, path):
    assert client.get("/page/main.js").status_code == 200
    assert client.get(path).status_code == 404


def test_a_malformed_edit_is_refused_and_changes_nothing(client, project):
    post(client, action="put", box=car(0))
    post(client, action="put", box=car(9))
    before = (project.folder / "gt.txt").read_text()
    for edit in (
        {"action": "finish"},
        {"action": "put"},
        {"action": "put", "box": [1, 2, float("nan"), 4]},
        {"action": "put", "box": [1, 2, [3], 4]},
        {"action": "put", "box": "1234"},
        {"action": "put", "box": [900, 900, 5, 5]},
        {"action": "put", "box": car(0), "frame": -1},
        {"action": "put", "box": car(0), "track": 3},
        {"action": "classify", "track": 1, "class_number": 1.5},
        {"action": "join", "track": 1, "other": 2.0},
        {"action": "dismiss", "chain": 10**30},
        {"action": "judge", "track": 1, "verdict": "flagged", "note": "x" * 501},
    ):
        response = post(client, **edit)
        assert (response.status_code, list(response.json)) == (400, ["error"]), edit
    assert (project.folder / "gt.txt").read_text() == before


def test_a_window_that_missed_an_edit_cannot_edit(client, project):
    stale = client.get("/api/project").json["revision"]
    post(client, action="put", box=car(0))
    assert post(client, action="delete", track=1, revision=stale).status_code == 409
    assert len(project.labels) == 1


def test_it_listens_on_loopback_and_reports_a_taken_port(project):
    with create_server(project) as server:
        assert server.socket.getsockname() == ("127.0.0.1", server.port)
        with pytest.raises(InputError, match=f"port {server.port} cannot be used"):
            create_server(project, server.port)


def test_killing_the_command_loses_nothing(recording, folder, tmp_path):
    write_boxes(tmp_path / "det.txt", detections())
    words = ["annotate", recording.path, "--out", folder, "--proposals", tmp_path / "det.txt", "--no-browser"]
    with subprocess.Popen([sys.executable, "-m", "spikemot_snn", *words], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stdout if line.startswith("Open")).split()[1]
            connection = http.client.HTTPConnection(urlsplit(address).netloc)
            connection.request("GET", "/api/project")
            for frame in range(6):
                revision = json.load(connection.getresponse())["revision"]
                edit = {"action": "put", "frame": frame, "track": 1 if frame else None, "box": car(frame)}
                body = json.dumps(edit | {"revision": revision})
                connection.request("POST", "/api/edits", body, {"Content-Type": "application/json"})
        finally:
            server.kill()  # with the sixth edit under way
    connection.close()
    answered = {(n, 1): (*car(n), 0) for n in range(5)}
    either = (answered, answered | {(5, 1): (*car(5), 0)})
    assert table(folder / "gt.txt") in either
    with open_project(folder) as project:
        assert table(folder / "gt.txt") in either
        assert project.edit("undo")["action"] == "put"
