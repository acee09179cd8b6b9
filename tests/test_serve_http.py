"""examples/serve_http.py, run by uvicorn with two workers on a socket that the test opens."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import pytest
from events import fitted, make_events

from alsrec import ImplicitALS, Recommender, save

EXAMPLES = Path(__file__).parents[1] / "examples"
ODD_USER = '<script>"é"/&?#%\n</script>'

pytest.importorskip("fastapi")
pytest.importorskip("uvicorn")
pytestmark = pytest.mark.skipif(
    os.name != "posix" or not EXAMPLES.exists(), reason="needs POSIX and the source tree"
)


class Server:
    def __init__(self, folder, port):
        self.path, self.log, self.port = folder / "shop.npz", folder / "log", port

    def ask(self, **parameters):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("GET", f"/recommend?{urlencode(parameters)}")
            response = connection.getresponse()
            assert response.getheader("Content-Type") == "application/json"
            return response.status, json.load(response)

    def serve(self, model):
        """Save the model, and wait until both workers have it."""
        expected = self.log.read_text().count("Serving the new") + 2
        save(model, self.path)
        self.wait_for("Serving the new", expected)

    def wait_for(self, message, count):
        wait_until(lambda: self.log.read_text().count(message) >= count, self.log.read_text)


def wait_until(condition, describe=str):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, describe()
        time.sleep(0.02)


def shop(seed):
    return fitted(ImplicitALS, make_events(seed=seed).replace({"who": {"u39": ODD_USER}}))


def items(model, user, n=10):
    return model.recommend(user, n)["item"].tolist()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server, number = Server(folder, listener.getsockname()[1]), listener.fileno()
        save(shop(0), server.path)
        command = [sys.executable, "-P", "-m", "uvicorn", "serve_http:app"]
        command += [f"--app-dir={EXAMPLES}", "--workers=2", f"--fd={number}", "--no-access-log"]
        with server.log.open("w") as log:
            process = subprocess.Popen(
                command,
                env=os.environ | {"MODEL_PATH": str(server.path)},
                pass_fds=[number],
                stderr=log,
            )
        try:
            server.wait_for("Application startup complete", 2)
            yield server
        finally:
            process.terminate()
            process.wait(120)


def test_no_request_fails_while_a_damaged_and_then_a_retrained_model_arrive(server):
    old, new, answers, done = shop(1), shop(2), [], threading.Event()
    assert items(old, "u01") != items(new, "u01")
    server.serve(old)

    def keep_asking():
        while not done.is_set():
            answers.append(server.ask(user="u01"))

    def both_have_given(model):
        wanted = items(model, "u01")
        return len({body["worker"] for _, body in answers[:] if body.get("items") == wanted}) == 2

    with ThreadPoolExecutor(3) as clients:
        asking = [clients.submit(keep_asking) for _ in range(3)]
        try:
            wait_until(lambda: both_have_given(old))
            (cut := server.path.with_name("cut")).write_bytes(server.path.read_bytes()[:-100])
            cut.replace(server.path)
            server.wait_for("Keeping the old model", 2)
            server.serve(new)
            wait_until(lambda: both_have_given(new))
        finally:
            done.set()
    assert [client.exception() for client in asking] == [None] * 3
    assert {status for status, _ in answers} == {200}
    given = {tuple(body["items"]) for _, body in answers}
    assert given == {tuple(items(model, "u01")) for model in (old, new)}


def test_any_text_is_an_id_and_bad_parameters_are_refused(server):
    server.serve(model := shop(3))
    assert items(model, ODD_USER, 5) != items(model, "stranger", 5)
    for user in (ODD_USER, "stranger", "../../x", "\0", "7", "😀"):
        status, body = server.ask(user=user, n=5)
        assert (status, body["user"], body["items"]) == (200, user, items(model, user, 5))
    for user in ("", " ", " u01", "x" * 201):
        assert server.ask(user=user)[0] == 422
    for n in (0, -1, 101, 1.5, "ten", "nan", ""):
        assert server.ask(user="u01", n=n)[0] == 422
    assert server.ask(n=3)[0] == 422


def test_numbers_are_ids_where_the_model_has_those(server):
    model = Recommender(ImplicitALS(4), user="what", item="who").fit(make_events())
    server.serve(model)
    for user in (101, -1, 10**30):
        assert server.ask(user=user)[1]["items"] == items(model, user)
    assert server.ask(user="u01")[0] == 422
