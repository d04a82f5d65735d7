"""The 1.x SDK. Messages are A2A 1.0 JSON, whichever version is on the wire."""

from contextlib import AsyncExitStack, asynccontextmanager

import grpc
from a2a import types
from a2a.client import ClientCallContext, ClientConfig, ClientFactory
from a2a.server.agent_execution import AgentExecutor, SimpleRequestContextBuilder
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryPushNotificationConfigStore, InMemoryTaskStore, TaskUpdater
from a2a.types import a2a_pb2_grpc
from google.protobuf.json_format import MessageToDict, ParseDict
from starlette.applications import Starlette


class Executor(AgentExecutor):
    def __init__(self, tests):
        self.tests = tests

    async def execute(self, context, queue):
        state = context.call_context.state
        call = {
            'taskId': context.task_id,
            'contextId': context.context_id,
            'message': MessageToDict(context.message),
            'referenceTasks': [{'id': task.id} for task in context.related_tasks],
            'headers': state.get('headers') or dict(state['grpc_context'].invocation_metadata()),
        }
        async for event in self.tests.script('run', call):
            await self.publish(event, context, queue)

    async def cancel(self, context, queue):
        # The queue closes as soon as this waits for anything, so the script is not asked.
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()

    async def publish(self, event, context, queue):
        if 'task' in event and context.current_task:
            # This SDK takes a task only once.
            ids = {'taskId': context.task_id, 'contextId': context.context_id}
            event = {'statusUpdate': {**ids, 'status': event['task']['status']}}
        response = ParseDict(event, types.StreamResponse())
        await queue.enqueue_event(getattr(response, response.WhichOneof('payload')))


class Recorded(grpc.aio.ServerInterceptor):
    def __init__(self, tests):
        self.tests = tests

    async def intercept_service(self, continuation, details):
        handler = await continuation(details)
        note = self.tests.record(dict(details.invocation_metadata))
        if not handler.unary_stream:
            return handler

        async def stream(request, context):
            context.add_done_callback(lambda _: note(closed=True))
            async for event in handler.unary_stream(request, context):
                yield event

        return handler._replace(unary_stream=stream)


@asynccontextmanager
async def agent(tests, urls, card, protocol, version):
    if protocol == 'GRPC':
        server = grpc.aio.server(interceptors=[Recorded(tests)])
        urls['GRPC'] = f'127.0.0.1:{server.add_insecure_port("127.0.0.1:0")}'
    interface = {'url': urls[protocol], 'protocolBinding': protocol, 'protocolVersion': version}
    card = ParseDict({**card, 'supportedInterfaces': [interface]}, types.AgentCard())
    tasks = InMemoryTaskStore()
    handler = DefaultRequestHandler(
        Executor(tests),
        tasks,
        card,
        push_config_store=InMemoryPushNotificationConfigStore(),
        request_context_builder=SimpleRequestContextBuilder(should_populate_referred_tasks=True, task_store=tasks),
    )
    legacy = {'enable_v0_3_compat': version == '0.3'}
    routes = [
        *create_agent_card_routes(card),
        *create_jsonrpc_routes(handler, '/a2a', **legacy),
        *create_rest_routes(handler, path_prefix='/rest', **legacy),
    ]
    async with AsyncExitStack() as stack:
        if protocol == 'GRPC':
            from a2a.server.request_handlers import GrpcHandler

            a2a_pb2_grpc.add_A2AServiceServicer_to_server(GrpcHandler(handler), server)
            await server.start()
            stack.push_async_callback(server.stop, None)
        yield Starlette(routes=routes)


METHODS = {
    'send': ('send_message', types.SendMessageRequest),
    'stream': ('send_message', types.SendMessageRequest),
    'subscribe': ('subscribe', types.SubscribeToTaskRequest),
    'getTask': ('get_task', types.GetTaskRequest),
    'listTasks': ('list_tasks', types.ListTasksRequest),
    'cancelTask': ('cancel_task', types.CancelTaskRequest),
    'createWebhook': ('create_task_push_notification_config', types.TaskPushNotificationConfig),
    'getWebhook': ('get_task_push_notification_config', types.GetTaskPushNotificationConfigRequest),
    'listWebhooks': ('list_task_push_notification_configs', types.ListTaskPushNotificationConfigsRequest),
    'deleteWebhook': ('delete_task_push_notification_config', types.DeleteTaskPushNotificationConfigRequest),
    'extendedCard': ('get_extended_agent_card', types.GetExtendedAgentCardRequest),
}


async def call(http, operation, params, url, interface, discover, tls, headers):
    async with AsyncExitStack() as stack:

        def open_channel(address):
            pems = [tls[name].encode() if name in tls else None for name in ('ca', 'key', 'cert')]
            credentials = grpc.ssl_channel_credentials(*pems)
            channel = grpc.aio.secure_channel(address, credentials, [('grpc.enable_http_proxy', 0)])
            stack.push_async_callback(channel.close)
            return channel

        config = ClientConfig(
            streaming=operation != 'send',
            httpx_client=http,
            grpc_channel_factory=open_channel,
            supported_protocol_bindings=[interface['protocolBinding']],
        )
        factory = ClientFactory(config)
        capabilities = {'streaming': True, 'pushNotifications': True, 'extendedAgentCard': True}
        known = ParseDict({'supportedInterfaces': [interface], 'capabilities': capabilities}, types.AgentCard())
        client = await factory.create_from_url(url) if discover else factory.create(known)

        method, Request = METHODS[operation]
        context = ClientCallContext(service_parameters=headers) if interface['protocolBinding'] == 'GRPC' else None
        result = getattr(client, method)(ParseDict(params, Request()), context=context)
        if hasattr(result, '__aiter__'):
            async for event in result:
                yield MessageToDict(event)
        elif (reply := await result) is not None:
            yield MessageToDict(reply)


def describe(error):
    described = {'kind': type(error).__name__}
    if isinstance(cause := error.__cause__, grpc.aio.AioRpcError):
        trailers = {name: list(value) if isinstance(value, bytes) else value for name, value in cause.trailing_metadata()}
        described.update(grpcCode=cause.code().value[0], trailers=trailers)
    return described
