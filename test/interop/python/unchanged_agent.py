"""An agent on the official SDKs that knows nothing of any gateway, like test/system/unchanged/agent.js.

The first word of a message may choose one of the ways in which real agents lose or outlive a request's context.
Only with `by-hand` does it pass the ticket on itself.
"""

import asyncio
import os
import uuid
from contextlib import asynccontextmanager
from functools import partial

import httpx
import uvicorn
from a2a import types
from a2a.client import ClientConfig, ClientFactory
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from google.protobuf.json_format import MessageToDict, ParseDict
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client
from starlette.applications import Starlette

NAME, SKILL, PORT = (os.environ[name] for name in ('NAME', 'SKILL', 'PORT'))
NEXT_URL, TOOLS_URL = os.environ.get('NEXT_URL'), os.environ.get('TOOLS_URL')
TRANSPORT = os.environ.get('TRANSPORT', 'JSONRPC')


async def ask_agent(text, headers):
    async with httpx.AsyncClient(timeout=60, headers=headers) as http:
        config = ClientConfig(httpx_client=http, supported_protocol_bindings=[TRANSPORT])
        client = await ClientFactory(config).create_from_url(NEXT_URL)
        message = {'messageId': str(uuid.uuid4()), 'role': 'ROLE_USER', 'parts': [{'text': text}]}
        request = ParseDict({'message': message}, types.SendMessageRequest())
        events = [MessageToDict(event) async for event in client.send_message(request)]
    (last,) = events[-1].values()
    return last['status']['message']['parts'][0]['data']


@asynccontextmanager
async def new_session():
    async with streamable_http_client(TOOLS_URL) as (read, write, _), ClientSession(read, write) as session:
        await session.initialize()
        yield session


async def call_tool(session, text):
    result = await session.call_tool('get-tiny-image' if text.startswith('image') else 'echo', {'message': text})
    return {'text': result.content[0].text}


queue = asyncio.Queue()
kept = {}


async def keep_session(opened):
    async with new_session() as session:
        opened.set_result(session)
        await asyncio.Event().wait()


async def kept_session(name):
    if name not in kept:
        opened = asyncio.get_running_loop().create_future()
        kept[name] = (opened, asyncio.create_task(keep_session(opened)))
    return await kept[name][0]


async def work(text, headers):
    way = text.split()[0]
    try:
        if NEXT_URL:
            return await ask_agent(text, headers)
        if way in ('early', 'kept'):
            return await call_tool(await kept_session(way), text)
        async with new_session() as session:
            return await call_tool(session, text)
    except Exception as error:
        return {'error': repr(error)}


async def worker():
    while True:
        start, done = await queue.get()
        done.set_result(await start())


async def queued(start):
    """Runs in a task that began before any request."""
    done = asyncio.get_running_loop().create_future()
    queue.put_nowait((start, done))
    return await done


class Executor(AgentExecutor):
    async def execute(self, context, events):
        text = context.get_user_input()
        task = TaskUpdater(events, context.task_id, context.context_id)
        if not context.current_task:
            begun = {'id': context.task_id, 'contextId': context.context_id, 'status': {'state': 'TASK_STATE_WORKING'}}
            await events.enqueue_event(ParseDict(begun, types.Task()))
        if text == 'unclear':
            return await task.requires_input()
        if text.startswith('early') and TOOLS_URL:
            await queued(lambda: kept_session('early'))
        by_hand = text.startswith('by-hand') and NEXT_URL
        headers = {'Hopward-Chain': context.call_context.state['headers']['hopward-chain']} if by_hand else {}
        start = partial(work, text, headers)
        answer = await (queued(start) if by_hand or text.startswith('queue') else start())
        data = {'metadata': MessageToDict(context.message).get('metadata'), 'next': answer}
        await task.complete(task.new_agent_message([ParseDict({'data': data}, types.Part())]))

    async def cancel(self, context, events):
        await TaskUpdater(events, context.task_id, context.context_id).cancel()


@asynccontextmanager
async def lifespan(_app):
    task = asyncio.create_task(worker())
    yield
    task.cancel()


origin = f'http://127.0.0.1:{PORT}'
card = ParseDict(
    {
        'name': NAME,
        'description': 'Passes a message on.',
        'version': '1.0.0',
        'supportedInterfaces': [
            {'url': f'{origin}/a2a', 'protocolBinding': 'JSONRPC', 'protocolVersion': '1.0'},
            {'url': f'{origin}/rest', 'protocolBinding': 'HTTP+JSON', 'protocolVersion': '1.0'},
        ],
        'capabilities': {'streaming': True},
        'defaultInputModes': ['text/plain'],
        'defaultOutputModes': ['application/json'],
        'skills': [{'id': SKILL, 'name': SKILL, 'description': SKILL, 'tags': ['shop']}],
    },
    types.AgentCard(),
)
handler = DefaultRequestHandler(Executor(), InMemoryTaskStore(), card)
routes = [
    *create_agent_card_routes(card),
    *create_jsonrpc_routes(handler, '/a2a'),
    *create_rest_routes(handler, path_prefix='/rest'),
]
uvicorn.run(Starlette(routes=routes, lifespan=lifespan), host='127.0.0.1', port=int(PORT), access_log=False)
