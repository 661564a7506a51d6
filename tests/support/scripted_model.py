"""A model's server that speaks OpenAI's and Anthropic's streams, and gives the replies that it was given, in order."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ASKED, ANSWERED = 1000, 100  # The tokens that every reply claims.


@dataclass
class Reply:
    text: str = ""
    tool: str = ""  # Then the text is its arguments.
    status: int = 200
    fault: str = ""  # `reset` hangs up in the stream, `ended` closes it early but tidily, and `noise` sends no JSON.
    error: str = ""  # The type of an error that ends the stream.


def call(tool, **arguments):
    return Reply(json.dumps(arguments), tool)


class Model(ThreadingHTTPServer):
    """The last reply is given again and again. `seen` has each request's body, with its `key`."""

    daemon_threads = True

    def __init__(self, *replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies, self.seen, self.port = list(replies), [], self.server_address[1]
        self.models = None  # What it lists.
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def url(self, kind):
        return f"http://127.0.0.1:{self.port}" + ("/v1" if kind == "openai" else "")

    def close(self):
        self.shutdown()
        self.server_close()


def _openai(reply, number):
    function = {"name": reply.tool, "arguments": reply.text}
    calls = [{"index": 0, "id": f"call{number}", "type": "function", "function": function}]
    delta = {"role": "assistant", **({"tool_calls": calls} if reply.tool else {"content": reply.text})}
    usage = {"prompt_tokens": ASKED, "completion_tokens": ANSWERED, "total_tokens": ASKED + ANSWERED}
    for chunk in (
        {"choices": [{"index": 0, "delta": delta}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if reply.tool else "stop"}]},
        {"choices": [], "usage": usage},
    ):
        yield f"data: {json.dumps({'id': f'r{number}', 'object': 'chat.completion.chunk', 'model': 'm', **chunk})}\n\n"
    yield "data: [DONE]\n\n"


def _anthropic(reply, number):
    usage = {"input_tokens": ASKED, "output_tokens": ANSWERED}
    message = {"id": f"r{number}", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    block, delta, ending = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}, "end_turn"
    if reply.tool:
        block = {"type": "tool_use", "id": f"call{number}", "name": reply.tool, "input": {}}
        delta, ending = {"type": "input_json_delta", "partial_json": reply.text}, "tool_use"
    for kind, fields in {
        "message_start": {"message": message},
        "content_block_start": {"index": 0, "content_block": block},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": ending}, "usage": usage},
        "message_stop": {},
    }.items():
        yield f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def _responses(reply, number):
    content = [{"type": "output_text", "text": reply.text, "annotations": []}]
    item = {"type": "message", "id": f"m{number}", "role": "assistant", "content": content}
    start, delta = item | {"content": []}, "output_text"
    if reply.tool:
        start = {"type": "function_call", "id": f"f{number}", "call_id": f"call{number}", "name": reply.tool}
        item, start, delta = start | {"arguments": reply.text}, start | {"arguments": ""}, "function_call_arguments"
    response = {"id": f"r{number}", "object": "response", "model": "m", "status": "in_progress", "output": []}
    usage = {"input_tokens": ASKED, "output_tokens": ANSWERED, "total_tokens": ASKED + ANSWERED}
    for kind, fields in {
        "created": {"response": response},
        "output_item.added": {"output_index": 0, "item": start},
        f"{delta}.delta": {"output_index": 0, "content_index": 0, "item_id": item["id"], "delta": reply.text},
        "output_item.done": {"output_index": 0, "item": item},
        "completed": {"response": response | {"status": "completed", "output": [item], "usage": usage}},
    }.items():
        yield f"event: response.{kind}\ndata: {json.dumps({'type': f'response.{kind}', **fields})}\n\n"


def _error(wire, kind):
    error = {"type": kind, "message": "Not now."}
    if wire is _responses:
        failed = {"id": "r", "status": "failed", "output": [], "error": {"code": kind, "message": "Not now."}}
        return f"event: response.failed\ndata: {json.dumps({'type': 'response.failed', 'response': failed})}\n\n"
    return "event: error\n" * (wire is _anthropic) + f"data: {json.dumps({'type': 'error', 'error': error})}\n\n"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        keyed = (self.headers["x-api-key"] and self.headers["anthropic-version"]) or self.headers["authorization"]
        listed = keyed and self.server.models is not None and self.path.partition("?")[0] == "/v1/models"
        body = json.dumps({"data": self.server.models}).encode()
        self.send_response(200 if listed else 404)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        body, replies = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.replies
        self.server.seen.append(body | {"key": self.headers["x-api-key"] or self.headers["authorization"].split()[-1]})
        reply = replies.pop(0) if replies[1:] else replies[0]
        wire = _anthropic if "/messages" in self.path else _responses if "/responses" in self.path else _openai
        events = list(wire(reply, len(self.server.seen)))
        if reply.error:
            events = [*events[:-3], _error(wire, reply.error)]
        if reply.status != 200:
            events = [json.dumps({"type": "error", "error": {"type": "scripted", "message": reply.text or "No."}})]
        if reply.fault:
            events = ["event: message_start\ndata: {<html>\n\n"] if reply.fault == "noise" else events[:-3]
        self.send_response(reply.status)
        self.send_header("Content-Type", "text/event-stream" if reply.status == 200 else "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.writelines(b"%x\r\n%s\r\n" % (len(event), event.encode()) for event in events)
        self.close_connection = reply.fault == "reset"
        self.wfile.write(b"" if self.close_connection else b"0\r\n\r\n")
