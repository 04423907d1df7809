"""A play page on a loopback port, for as long as a test needs it."""

import contextlib
import json
import threading
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from guesswhat_jax.api.serving import open_server
from guesswhat_jax.commands.parser import parse


@contextlib.contextmanager
def serving(run, out, *more):
    """Yields its address."""
    flags = vars(
        parse(list(map(str, ["serve", "--workdir", run, "--port=0", "--out", out, *more])))
    )
    del flags["command"], flags["trust"]
    with open_server(**flags) as server:
        assert server.effective_host == "127.0.0.1"
        threading.Thread(target=server.run, daemon=True).start()
        yield f"http://127.0.0.1:{server.effective_port}/"


def call(url, body=None, **headers):
    """The reply, or the status of a refusal."""
    content = None if body is None else json.dumps(body).encode()
    request = Request(url, content, {"Content-Type": "application/json"} | headers)
    try:
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.load(response) if content else response.read()
    except HTTPError as error:
        return error.code


def start(page, role, participant="one"):
    reply = call(f"{page}games", {"participant": participant, "value": role})
    return reply if isinstance(reply, int) else reply["game"]


def move(page, game, name, value):
    reply = call(f"{page}games/{game['id']}/{name}", {"turn": len(game["turns"]), "value": value})
    return reply if isinstance(reply, int) else reply["game"]
