"""An HTTP/2 client that reads, grants windows and resets only when told to."""

from collections import defaultdict
from dataclasses import dataclass, field

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection


@dataclass
class Stream:
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    interim: list = field(default_factory=list)
    is_complete: bool = False
    reset: int | None = None

    @property
    def status(self):
        return int(self.headers[":status"])


class Http2:
    def __init__(self, connection):
        self.socket = connection
        self.streams = defaultdict(Stream)
        self.goaway = None
        self.is_closed = False
        # Streams whose window is never opened again.
        self.stalled = set()
        self.protocol = H2Connection(
            H2Configuration(header_encoding="latin-1", validate_outbound_headers=False)
        )
        self.protocol.initiate_connection()
        self.protocol.increment_flow_control_window(2**30)
        self.flush()

    def flush(self):
        self.socket.sendall(self.protocol.data_to_send())

    def begin(self, path, *headers, method="GET", has_body=False, flush=True):
        number = self.protocol.get_next_available_stream_id()
        line = {":method": method, ":scheme": "http", ":authority": "test", ":path": path}
        self.protocol.send_headers(number, [*line.items(), *headers], end_stream=not has_body)
        if flush:
            self.flush()
        return number

    def send(self, number, data, is_last=True):
        while data:
            self.wait(lambda: self.protocol.local_flow_control_window(number))
            size = min(self.protocol.local_flow_control_window(number), 16384)
            self.protocol.send_data(number, data[:size])
            self.flush()
            data = data[size:]
        if is_last:
            self.protocol.end_stream(number)
            self.flush()

    def reset(self, number):
        self.protocol.reset_stream(number, 8)
        self.flush()

    def finish(self, number):
        stream = self.streams[number]
        self.wait(lambda: stream.is_complete or stream.reset is not None)
        return stream

    def get(self, path, *headers, **options):
        return self.finish(self.begin(path, *headers, **options))

    def wait(self, condition):
        while not condition():
            assert not self.is_closed, f"the connection closed, with GOAWAY {self.goaway}"
            data = self.socket.recv(65536)
            self.is_closed = not data
            for event in self.protocol.receive_data(data):
                self._handle(event)
            if self.goaway is None:
                self.flush()

    def _handle(self, event):
        match event:
            case events.InformationalResponseReceived():
                self.streams[event.stream_id].interim.append(dict(event.headers)[":status"])
            case events.ResponseReceived():
                self.streams[event.stream_id].headers = dict(event.headers)
            case events.DataReceived():
                self.streams[event.stream_id].body += event.data
                if event.stream_id not in self.stalled:
                    self.protocol.acknowledge_received_data(len(event.data), event.stream_id)
            case events.StreamEnded():
                self.streams[event.stream_id].is_complete = True
            case events.StreamReset():
                self.streams[event.stream_id].reset = event.error_code
            case events.ConnectionTerminated():
                self.goaway = event.error_code
