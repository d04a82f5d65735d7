"""The 0.3 SDK. Messages are A2A 0.3 JSON."""

from contextlib import asynccontextmanager

from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory, minimal_agent_card
from a2a.client.errors import A2AClientJSONRPCError
from a2a.server.agent_execution import AgentExecutor, SimpleRequestContextBuilder
from a2a.server.apps import A2ARESTFastAPIApplication, A2AStarletteApplication
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryPushNotificationConfigStore, InMemoryTaskStore
from pydantic import TypeAdapter

EVENT = TypeAdapter(types.Task | types.Message | types.TaskStatusUpdateEvent | types.TaskArtifactUpdateEvent)


def as_json(model):
    return model.model_dump(mode='json', exclude_none=True)


class Executor(AgentExecutor):
    def __init__(self, tests):
        self.tests = tests

    async def execute(self, context, queue):
        call = {
            'taskId': context.task_id,
            'contextId': context.context_id,
            'message': as_json(context.message),
            'referenceTasks': [{'id': task.id} for task in context.related_tasks],
            'headers': context.call_context.state['headers'],
        }
        async for event in self.tests.script('run', call):
            await queue.enqueue_event(EVENT.validate_python(event))

    async def cancel(self, context, queue):
        async for event in self.tests.script('cancel', {'taskId': context.task_id}):
            await queue.enqueue_event(EVENT.validate_python(event))


@asynccontextmanager
async def agent(tests, urls, card, protocol, version):
    card = types.AgentCard.model_validate({**card, 'url': urls[protocol], 'preferredTransport': protocol})
    tasks = InMemoryTaskStore()
    handler = DefaultRequestHandler(
        Executor(tests),
        tasks,
        push_config_store=InMemoryPushNotificationConfigStore(),
        request_context_builder=SimpleRequestContextBuilder(should_populate_referred_tasks=True, task_store=tasks),
    )
    app = A2AStarletteApplication(card, handler).build(rpc_url='/a2a')
    app.mount('/rest', A2ARESTFastAPIApplication(card, handler).build())
    yield app


METHODS = {
    'getTask': ('get_task', types.TaskQueryParams),
    'cancelTask': ('cancel_task', types.TaskIdParams),
    'createWebhook': ('set_task_callback', types.TaskPushNotificationConfig),
    'getWebhook': ('get_task_callback', types.GetTaskPushNotificationConfigParams),
}


async def call(http, operation, params, url, interface, discover, **_):
    protocol = interface['protocolBinding']
    if discover:
        card = await A2ACardResolver(http, url).get_agent_card()
    else:
        card = minimal_agent_card(url, [protocol])
        card.capabilities = types.AgentCapabilities(streaming=True, push_notifications=True)
    sending = types.MessageSendConfiguration.model_validate(params.get('configuration', {}))
    config = ClientConfig(
        streaming=operation != 'send',
        polling=sending.blocking is False,
        push_notification_configs=[sending.push_notification_config] if sending.push_notification_config else [],
        httpx_client=http,
        supported_transports=[protocol],
    )
    client = ClientFactory(config).create(card)

    if operation == 'extendedCard':
        yield as_json(await client.get_card())
    elif operation in METHODS:
        method, Params = METHODS[operation]
        yield as_json(await getattr(client, method)(Params.model_validate(params)))
    else:
        if operation == 'subscribe':
            events = client.resubscribe(types.TaskIdParams.model_validate(params))
        else:
            events = client.send_message(types.Message.model_validate(params['message']))
        async for event in events:
            yield as_json(event if isinstance(event, types.Message) else event[1] or event[0])


def describe(error):
    if not isinstance(error, A2AClientJSONRPCError):
        return {'kind': type(error).__name__}
    # This SDK has one exception for all codes.
    models = types.A2AError.model_fields['root'].annotation.__args__
    names = {model.model_fields['code'].default: model.__name__ for model in models}
    return {'kind': names.get(error.error.code, type(error).__name__)}
