import http.server
import threading
import time

import pytest


class _Slow(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.3)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def slow_service():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Slow) as service:
        threading.Thread(target=service.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{service.server_port}/"
        service.shutdown()
