"""How each provider's API words a reply: text, a call of the shell tool, or an error."""

import json
import time
from uuid import uuid4

# What every reply says that it used. `CACHED` is a part of `INPUT`, and `THOUGHT` of `OUTPUT`.
INPUT, CACHED, OUTPUT, THOUGHT = 1000, 300, 20, 7


def _event(kind, **content):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **content})}\n\n"


class Anthropic:
    agent = "claude"
    path = "/v1/messages"
    history = "messages"

    def say(self, text):
        delta = {"type": "text_delta", "text": text}
        return self._message({"type": "text", "text": ""}, delta, "end_turn")

    def run(self, command):
        return self.use("Bash", {"command": command})

    def use(self, tool, arguments):
        block = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        return self._message(block, delta, "tool_use")

    def error(self, status):
        kind = {401: "authentication_error", 429: "rate_limit_error"}.get(status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": "The mock says no."}}

    def usage_limit(self, resets_at):
        """Claude Code believes these headers only with a subscription's login."""
        limit = {"status": "rejected", "reset": resets_at, "representative-claim": "seven_day"}
        headers = [(f"anthropic-ratelimit-unified-{key}", value) for key, value in limit.items()]
        return 429, json.dumps(self.error(429)), *headers

    def too_long(self):
        message = "prompt is too long: 250000 tokens > 200000 maximum"
        error = {"type": "invalid_request_error", "message": message}
        return 400, json.dumps({"type": "error", "error": error})

    def _message(self, block, delta, stop_reason):
        usage = {
            "input_tokens": INPUT - CACHED - 100,
            "cache_creation_input_tokens": 100,
            "cache_read_input_tokens": CACHED,
            "output_tokens": OUTPUT,
        }
        message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant"}
        message |= {"model": "mock", "content": [], "usage": usage | {"output_tokens": 1}}
        return (
            _event("message_start", message=message)
            + _event("content_block_start", index=0, content_block=block)
            + _event("content_block_delta", index=0, delta=delta)
            + _event("content_block_stop", index=0)
            + _event("message_delta", delta={"stop_reason": stop_reason}, usage=usage)
            + _event("message_stop")
        )


class OpenAI:
    agent = "codex"
    path = "/v1/responses"
    history = "input"

    def say(self, text):
        content = [{"type": "output_text", "text": text}]
        return self._response({"type": "message", "role": "assistant", "content": content})

    def run(self, command):
        return self.use("exec_command", {"cmd": command})

    def use(self, tool, arguments):
        namespace, _, name = tool.rpartition(".")
        call = {"type": "function_call", "call_id": f"call_{uuid4().hex}", "name": name}
        call |= {"namespace": namespace} if namespace else {}
        return self._response(call | {"arguments": json.dumps(arguments)})

    def error(self, status):
        message = "Incorrect API key provided." if status == 401 else "The mock says no."
        return {"error": {"type": "mock_error", "message": message}}

    def usage_limit(self, resets_at):
        error = {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": resets_at}
        return 429, json.dumps({"error": error})

    def too_long(self):
        error = {"code": "context_length_exceeded", "message": "Your input exceeds the window."}
        return 200, _event("response.failed", response={"id": "resp_1", "error": error})

    def _response(self, item):
        usage = {
            "input_tokens": INPUT,
            "input_tokens_details": {"cached_tokens": CACHED},
            "output_tokens": OUTPUT,
            "output_tokens_details": {"reasoning_tokens": THOUGHT},
            "total_tokens": INPUT + OUTPUT,
        }
        return _event("response.output_item.done", item=item) + _event(
            "response.completed", response={"id": f"resp_{uuid4().hex}", "usage": usage}
        )


class Google:
    agent = "gemini"
    path = ":streamGenerateContent"
    history = "contents"

    def say(self, text):
        return self._candidate({"text": text})

    def run(self, command):
        return self.use("run_shell_command", {"command": command})

    def use(self, tool, arguments):
        return self._candidate({"functionCall": {"name": tool, "args": arguments}})

    def error(self, status):
        name = {401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}.get(status, "INTERNAL")
        return {"error": {"code": status, "status": name, "message": "The mock says no."}}

    def usage_limit(self, resets_at):
        minutes, seconds = divmod(int(resets_at - time.time()), 60)
        wait = f"{minutes // 60}h{minutes % 60}m{seconds}s"
        message = f"You have exhausted your capacity. Your quota will reset after {wait}."
        detail = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "QUOTA_EXHAUSTED"}
        detail["domain"] = "cloudcode-pa.googleapis.com"
        error = self.error(429)["error"] | {"message": message, "details": [detail]}
        return 429, json.dumps({"error": error})

    def too_long(self):
        message = "The input token count (1200000) exceeds the maximum number of tokens allowed."
        error = {"code": 400, "status": "INVALID_ARGUMENT", "message": message}
        return 400, json.dumps({"error": error})

    def _candidate(self, part):
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        usage = {
            "promptTokenCount": INPUT,
            "cachedContentTokenCount": CACHED,
            "candidatesTokenCount": OUTPUT - THOUGHT,
            "thoughtsTokenCount": THOUGHT,
            "totalTokenCount": INPUT + OUTPUT,
        }
        return f"data: {json.dumps({'candidates': [candidate], 'usageMetadata': usage})}\n\n"


class ChatCompletions:
    agent = "opencode"
    path = "/v1/chat/completions"
    history = "messages"

    def say(self, text):
        return self._choice({"content": text}, "stop")

    def run(self, command):
        return self.use("bash", {"command": command, "description": "A command"})

    def use(self, tool, arguments):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": f"call_{uuid4().hex}", "type": "function", "function": function}
        return self._choice({"tool_calls": [call]}, "tool_calls")

    def error(self, status):
        return OpenAI().error(status)

    def too_long(self):
        message = "This model's maximum context length is 128000 tokens."
        return 400, json.dumps({"error": {"code": "context_length_exceeded", "message": message}})

    def _choice(self, delta, finish_reason):
        usage = {
            "prompt_tokens": INPUT,
            "prompt_tokens_details": {"cached_tokens": CACHED},
            "completion_tokens": OUTPUT,
            "completion_tokens_details": {"reasoning_tokens": THOUGHT},
        }
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return f"data: {json.dumps({'choices': [choice], 'usage': usage})}\n\ndata: [DONE]\n\n"


DIALECTS = (Anthropic(), OpenAI(), Google(), ChatCompletions())
