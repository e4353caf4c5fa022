import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import cached_assets_path
from safetensors.torch import load_file

from emotone.models import hybrid_download
from tests.tiny_hybrid import save_backbones


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves tiny backbones by range, counts what it sends, and hangs up once `patience` bytes are sent."""
    save_backbones(tmp_path)

    class Ranges(BaseHTTPRequestHandler):
        def do_GET(self):
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            part = (tmp_path / self.path[1:] / "model.safetensors").read_bytes()[first : last + 1]
            self.send_response(206)
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            served.sent += self.wfile.write(part[: served.patience - served.sent])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as served:
        served.sent, served.patience = 0, 10**9
        threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{served.server_port}"
        monkeypatch.setattr(
            hybrid_download, "cached_assets_path", partial(cached_assets_path, assets_dir=tmp_path / "assets")
        )
        monkeypatch.setattr(hybrid_download, "hf_hub_url", lambda name, *_, **__: f"{address}/{name}")
        monkeypatch.setattr(hybrid_download, "file_exists", lambda *_, **__: True)
        yield served
        served.shutdown()


@pytest.mark.parametrize("name", ["w2v2", "whisper"])
def test_only_the_first_layers_are_fetched_and_an_interrupted_download_goes_on(
    server, tmp_path, name, capsys
):
    whole = tmp_path / name / "model.safetensors"
    header = 8 + int.from_bytes(whole.read_bytes()[:8], "little")
    server.patience = header + 20_001
    with pytest.raises(Exception, match="complete message body"):
        hybrid_download.first_layers(name, "0" * 40, 2)
    server.patience = 10**9
    folder = hybrid_download.first_layers(name, "0" * 40, 2)
    part, expected = load_file(f"{folder}/model.safetensors"), load_file(whole)
    unused = ("encoder.layers.2", "encoder.layers.3", "encoder.layers.4", "decoder")
    assert part.keys() == {key for key in expected if not any(word in key for word in unused)}
    assert all(tensor.equal(expected[key]) for key, tensor in part.items())
    assert server.sent == 2 * header + sum(tensor.nbytes for tensor in part.values())
    assert f"MB of {name}, its first 2 layers" in capsys.readouterr().err
    server.patience = 0
    assert hybrid_download.first_layers(name, "0" * 40, 2) == folder
