"""The hub's own client against a local server: only "no such file" means that there is none."""

import hashlib
import http.server
import threading

import numpy as np
import pytest
from huggingface_hub import constants, file_download
from safetensors.numpy import save

from weight_transfer.errors import CheckpointError
from weight_transfer.files import open_checkpoint


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """File name -> its content, or the status with which asking for it fails."""
    files = {"model.safetensors": save({"w": np.ones(1, "float32")})}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            answer = files.get(self.path.rpartition("/")[2], 404)
            status, body = (answer, b"") if isinstance(answer, int) else (200, answer)
            self.send_response(status)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            if status == 404:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        for module in (constants, file_download):  # Older clients copy it on import.
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # The client waits to retry.
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield files
        server.shutdown()


def config():
    with open_checkpoint("someone/model") as checkpoint:
        return checkpoint.config


@pytest.mark.parametrize("status", [403, 503])
def test_a_lost_config_is_not_taken_for_none(status, hub):
    hub["config.json"] = status
    with pytest.raises(CheckpointError, match=rf"(?s)did not give config\.json.*{status}"):
        config()
    hub["config.json"] = b'{"size": 3}'
    assert config() == {"size": 3}


def test_a_model_without_a_config_also_opens_when_the_hub_is_down(hub):
    assert config() is None
    hub.update({"config.json": 503, "model.safetensors": 503})
    assert config() is None


def test_lost_weights_are_not_taken_for_none(hub):
    hub["model.safetensors"] = 503
    with pytest.raises(CheckpointError, match=r"did not give model\.safetensors.*503"):
        config()
