"""A FastMCP server that offers more than the policy lists. Usage: server.py stateful|stateless json|sse

It prints its port, then the method of each request, and ends when its input does.
"""

import os
import socket
import sys
import threading

import uvicorn
from mcp import types
from mcp.server.fastmcp import Context, FastMCP
from pydantic import BaseModel

state, replies = sys.argv[1:]
server = FastMCP("stock-db", stateless_http=state == "stateless", json_response=replies == "json", log_level="ERROR")


class Reason(BaseModel):
    why: str


@server.tool("read-stock")
def read_stock(item: str) -> str:
    return f"12 of {item}"


@server.tool("write-stock")
def write_stock(item: str, count: int) -> str:
    return f"{count} of {item}"


@server.tool("drop-tables")
def drop_tables() -> str:
    return "dropped"


@server.tool("write-off")
async def write_off(context: Context) -> str:
    return f"written off: {(await context.elicit('Why?', Reason)).data.why}"


@server.tool("slow-count")
async def slow_count(context: Context) -> str:
    # `report_progress` would use the session's own stream, which a stateless server lacks.
    token = context.request_context.meta.progressToken
    await context.session.send_progress_notification(token, 1, related_request_id=context.request_id)
    return "counted"


@server.tool("name-it")
async def name_it(context: Context) -> str:
    question = types.SamplingMessage(role="user", content=types.TextContent(type="text", text="Name a kettle"))
    answer = await context.session.create_message([question], max_tokens=5, related_request_id=context.request_id)
    return answer.content.text


def add_prompt(name):
    @server.prompt(name)
    def prompt(item: str) -> str:
        return f"{name} of {item}"


def add_resource(uri):
    @server.resource(uri)
    def resource() -> str:
        return f"text of {uri}"


for name in ["summary", "översikt", "reorder", "debug"]:
    add_prompt(name)
for uri in ["file:///public/readme", "file:///secret/costs", "file:///secret/keys"]:
    add_resource(uri)


@server.resource("file:///public/items/{item}")
def public_item(item: str) -> str:
    return f"text of file:///public/items/{item}"


@server.resource("file:///secret/items/{item}")
def secret_item(item: str) -> str:
    return f"text of file:///secret/items/{item}"


# FastMCP has no tasks of its own, so the server beneath it runs a call as one when the client asks.
core = server._mcp_server
core.experimental.enable_tasks()


@core.call_tool(validate_input=False)
async def call_tool(name, arguments):
    experimental = core.request_context.experimental
    if not experimental.is_task:
        return await server.call_tool(name, arguments)

    async def work(task):
        answer = await task.elicit("Why?", Reason.model_json_schema())
        return types.CallToolResult(content=[types.TextContent(type="text", text=f"{name}: {answer.content['why']}")])

    return await experimental.run_task(work)


mcp_app = server.streamable_http_app()


async def app(scope, receive, send):
    if scope["type"] == "http":
        print(scope["method"], flush=True)
    await mcp_app(scope, receive, send)


def end_with_input():
    sys.stdin.read()
    os._exit(0)


listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
threading.Thread(target=end_with_input, daemon=True).start()
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
