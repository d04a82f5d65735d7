"""Runs the installed A2A SDK's clients and servers for the tests, which drive it with JSON lines. See ../bridge.js."""

import asyncio
import importlib
import itertools
import json
import os
import socket
import ssl
import sys
import tempfile
from functools import cache

import httpx
import uvicorn

sdk = importlib.import_module(sys.argv[1])
numbers = itertools.count()
inboxes = {}


def tell(**fields):
    print(json.dumps(fields), flush=True)


class Tests:
    """One agent's way to the tests, which hold its script and count its requests."""

    def __init__(self, job):
        self.job = job

    async def script(self, action, call):
        """The events that the script publishes."""
        run = next(numbers)
        inbox = inboxes[run] = asyncio.Queue()
        tell(job=self.job, value={'action': action, 'run': run, 'call': call})
        while event := await inbox.get():
            yield event

    def record(self, headers):
        """Notes a request, and gives what adds to the note."""
        request = next(numbers)

        def note(**fields):
            tell(job=self.job, value={'action': 'note', 'request': request, 'fields': fields})

        note(headers=headers, closed=False)
        return note


async def serve(job, card_for):
    tests = Tests(job)
    listener = socket.create_server(('127.0.0.1', 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    origin = f'http://127.0.0.1:{listener.getsockname()[1]}'
    urls = {'JSONRPC': f'{origin}/a2a', 'HTTP+JSON': f'{origin}/rest'}

    async with sdk.agent(tests, urls, **card_for) as app:

        async def recorded(scope, receive, send):
            if '/.well-known/' in scope['path']:
                return await app(scope, receive, send)
            note = tests.record({name.decode(): value.decode() for name, value in scope['headers']})

            async def noted(message):
                await send(message)
                if message['type'] == 'http.response.start':
                    # After the SDK has begun to read the task's events.
                    asyncio.get_running_loop().call_later(0.05, lambda: note(answering=True))

            try:
                await app(scope, receive, noted)
            finally:
                note(closed=True)

        config = uvicorn.Config(recorded, lifespan='off', log_level='critical', timeout_keep_alive=600)
        server = uvicorn.Server(config)
        tell(job=job, value={'action': 'listening', 'urls': urls})
        try:
            await server.serve([listener])
        finally:
            for one in server.servers:
                one.close()


@cache
def ssl_context(ca, cert=None, key=None):
    context = ssl.create_default_context(cadata=ca)
    if cert:
        with tempfile.NamedTemporaryFile('w') as pair:
            pair.write(f'{cert}\n{key}')
            pair.flush()
            context.load_cert_chain(pair.name)
    return context


class Copied(httpx.AsyncByteStream):
    """Keeps a copy of a body, since the SDKs drop the details that the tests check."""

    def __init__(self, stream, seen):
        self.stream, self.seen = stream, seen

    async def __aiter__(self):
        async for chunk in self.stream:
            self.seen['text'] += chunk.decode(errors='replace')
            yield chunk

    async def aclose(self):
        await self.stream.aclose()


async def call(job, request):
    seen = {}

    async def watch(response):
        seen.update(status=response.status_code, headers=dict(response.headers), text='')
        response.stream = Copied(response.stream, seen)

    options = {'verify': ssl_context(**request['tls']), 'headers': request['headers'], 'timeout': 60}
    async with httpx.AsyncClient(**options, trust_env=False, event_hooks={'response': [watch]}) as http:
        try:
            async for value in sdk.call(http, **request):
                tell(job=job, value=value)
        except Exception as error:
            tell(job=job, error={'message': str(error), **seen, **sdk.describe(error)})


async def run(job, command, argument):
    try:
        await {'serve': serve, 'call': call}[command](job, argument)
    except Exception as error:
        tell(job=job, error={'message': repr(error)})
    tell(job=job, done=True)


async def main():
    lines = asyncio.StreamReader(limit=2**26)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    jobs = {}
    async for line in lines:
        order = json.loads(line)
        if 'run' in order:
            inboxes[order['run']].put_nowait(order.get('event'))
        elif 'cancel' in order:
            jobs[order['cancel']].cancel()
        else:
            jobs[order['job']] = asyncio.create_task(run(**order))
    # Tasks that are held would never end by themselves.
    os._exit(0)


asyncio.run(main())
