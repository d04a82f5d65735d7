"""The official client, driven by lines of JSON. It answers each with a line, and ends when its input does.

The first line has `url`, `headers`, and the files `ca`, `cert` and `key`. Each later one is [method, arguments].
"""

import json
import ssl
import sys
from operator import attrgetter

import anyio
import httpx
from mcp import ClientSession, McpError, types
from mcp.client.streamable_http import streamable_http_client


class Unknown(types.Request):
    method: str = "admin/reset"
    params: None = None


async def elicit(_context, _params):
    return types.ElicitResult(action="accept", content={"why": "broken"})


async def sample(_context, _params):
    content = types.TextContent(type="text", text="Whistler")
    return types.CreateMessageResult(role="assistant", model="test", content=content)


async def run(session, method, arguments):
    progress = []

    async def note(done, _total, _message):
        progress.append(done)

    if method == "call_tool":
        arguments["progress_callback"] = note
    if method == "experimental.get_task_result":
        arguments["result_type"] = types.CallToolResult
    try:
        if method == "unknown":
            result = await session.send_request(Unknown(), types.EmptyResult)
        else:
            result = await attrgetter(method)(session)(**arguments)
    except McpError as error:
        return {"error": error.error.model_dump(mode="json")}
    return {"result": result.model_dump(mode="json", by_alias=True, exclude_none=True), "progress": progress}


async def main():
    lines = anyio.wrap_file(sys.stdin)
    settings = json.loads(await lines.readline())
    tls = ssl.create_default_context(cafile=settings["ca"])
    if "cert" in settings:
        tls.load_cert_chain(settings["cert"], settings["key"])
    last = {}

    async def remember(response):
        if response.request.method == "POST":
            last.update(status=response.status_code, decision=response.headers.get("hopward-decision"))

    hooks = {"response": [remember]}
    async with (
        httpx.AsyncClient(verify=tls, headers=settings["headers"], event_hooks=hooks, trust_env=False, timeout=60) as http,
        streamable_http_client(settings["url"], http_client=http) as (read, write, session_id),
        ClientSession(read, write, elicitation_callback=elicit, sampling_callback=sample) as session,
    ):
        async for line in lines:
            answer = await run(session, *json.loads(line))
            print(json.dumps({**answer, **last, "session": session_id()}), flush=True)


anyio.run(main)
