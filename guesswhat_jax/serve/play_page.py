"""The play page's web application. The rules of the game are the room's."""

from collections.abc import Sequence
from typing import Any

import flask

from guesswhat_jax.errors import UsageError
from guesswhat_jax.pages import PAGES
from guesswhat_jax.serve.game_room import GameRoom
from guesswhat_jax.serve.questions import StrangeWordsError

MOST_BYTES = 8192
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; img-src 'self' data:; "
    "connect-src 'self'; frame-ancestors 'none'"
)


def play_page(room: GameRoom, trusted_hosts: Sequence[str] | None) -> flask.Flask:
    """Returns the Flask application that serves the page and passes its moves to `room`.

    Host names outside `trusted_hosts` are refused, so that a web page elsewhere cannot read this
    one under its own name. With None, every name is accepted.
    """
    app = flask.Flask(__name__, static_folder=None)
    app.config.update(TRUSTED_HOSTS=trusted_hosts, MAX_CONTENT_LENGTH=MOST_BYTES)

    def posted(*keys: str) -> list[object]:  # Only as JSON, which another site's form cannot send.
        body = flask.request.get_json()
        return [body.get(key) if isinstance(body, dict) else None for key in keys]

    @app.get("/")
    def page() -> str:
        return PAGES.get_template("play.html").render()

    @app.get("/play.js")
    def script() -> flask.Response:
        return flask.Response(PAGES.get_template("play.js").render(), mimetype="text/javascript")

    @app.post("/look")
    def look() -> dict[str, Any]:
        return room.look(*posted("participant"))

    @app.post("/games")
    def start() -> dict[str, Any]:
        return room.start(*posted("participant", "value"))

    @app.post("/games/<game_id>/<move>")
    def move(game_id: str, move: str) -> dict[str, Any]:
        return room.move(game_id, move, *posted("turn", "value"))

    @app.get("/photographs/<int:scene>")
    def photograph(scene: int) -> flask.Response:
        return flask.Response(room.photograph(scene) or flask.abort(404), mimetype="image/jpeg")

    @app.get("/games.jsonl")
    def download() -> flask.Response:
        headers = {"Content-Disposition": "attachment; filename=games.jsonl"}
        return flask.Response(room.finished(), mimetype="application/x-ndjson", headers=headers)

    @app.errorhandler(UsageError)
    def refuse(error: UsageError) -> tuple[dict[str, Any], int]:
        return {"error": f"{error}.", "mayInsist": isinstance(error, StrangeWordsError)}, 400

    @app.after_request
    def confine(response: flask.Response) -> flask.Response:
        response.headers.update(
            {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff"}
        )
        return response

    return app
