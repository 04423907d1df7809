"""The part of Cloud Storage's JSON API that gcsfs uses, on loopback, over a local folder.

As in a real bucket, there are no folders: a name exists only while some object starts with it.
"""

import contextlib
import io
import logging
import threading
import uuid

import flask
from werkzeug.serving import make_server


class Bucket:
    def __init__(self, root):
        self.root, self.downloads, self.refusal = root, [], None
        self._uploads = {}
        self._app = app = flask.Flask(__name__)
        app.before_request(self._refuse)
        app.get("/storage/v1/b/bucket", endpoint="bucket")(lambda: {"name": "bucket"})
        app.get("/storage/v1/b/bucket/o")(self._list)
        app.get("/storage/v1/b/bucket/o/<path:name>")(self._described)
        app.delete("/storage/v1/b/bucket/o/<path:name>")(self._delete)
        app.get("/download/storage/v1/b/bucket/o/<path:name>")(self._download)
        app.post("/upload/storage/v1/b/bucket/o")(self._begin_upload)
        app.post("/uploads/<token>")(self._upload)

    @contextlib.contextmanager
    def serving(self):
        """Gives the port."""
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = make_server("127.0.0.1", 0, self._app, threaded=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.port
        finally:
            server.shutdown()

    def _refuse(self):
        if self.refusal:
            return {"error": {"code": self.refusal, "message": "no access"}}, self.refusal
        return None

    def _object(self, name):
        return self.root / name if (self.root / name).is_file() else flask.abort(404)

    def _described(self, name):
        size = self._object(name).stat().st_size
        return {"kind": "storage#object", "bucket": "bucket", "name": name, "size": str(size)}

    def _list(self):
        prefix, delimiter = (flask.request.args.get(key, "") for key in ("prefix", "delimiter"))
        paths = (self.root / prefix.rpartition("/")[0]).rglob("*")
        names = sorted(str(path.relative_to(self.root)) for path in paths if path.is_file())
        rests = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
        deeper = {rest for rest in rests if delimiter and delimiter in rest}
        return {
            "kind": "storage#objects",
            "items": [self._described(prefix + rest) for rest in rests if rest not in deeper],
            "prefixes": sorted({f"{prefix}{rest.partition('/')[0]}/" for rest in deeper}),
        }

    def _delete(self, name):
        self._object(name).unlink()
        return "", 204

    def _download(self, name):
        self.downloads.append(name)
        return flask.send_file(self._object(name), "application/octet-stream", conditional=True)

    def _begin_upload(self):
        token = uuid.uuid4().hex
        self._uploads[token] = flask.request.get_json(force=True)["name"], io.BytesIO()
        return "", 200, {"Location": f"{flask.request.host_url}uploads/{token}"}

    def _upload(self, token):
        name, content = self._uploads[token]
        content.write(flask.request.get_data())
        if flask.request.headers["Content-Range"].endswith("/*"):
            return "", 308, {"Range": f"bytes=0-{content.tell() - 1}"}
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        whole = self.root.with_name(token)
        whole.write_bytes(content.getvalue())
        whole.replace(self.root / name)
        return self._described(name)
