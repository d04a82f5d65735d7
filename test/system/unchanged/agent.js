// An agent on the official SDKs that knows nothing of any gateway. It passes its message on to NEXT_URL, or to the
// `echo` tool at TOOLS_URL, and answers with the metadata that it was sent and the answer that it got.
import { randomUUID } from 'node:crypto'
import { AgentCard, Message, SendMessageRequest, Task } from '@a2a-js/sdk'
import { ClientFactory, ClientFactoryOptions } from '@a2a-js/sdk/client'
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server'
import { agentCardHandler, jsonRpcHandler, restHandler, UserBuilder } from '@a2a-js/sdk/server/express'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import express from 'express'

const { NAME, SKILL, PORT, NEXT_URL, TOOLS_URL, TRANSPORT = 'JSONRPC' } = process.env

const clients = new ClientFactory(
  ClientFactoryOptions.createFrom(ClientFactoryOptions.default, { preferredTransports: [TRANSPORT] }),
)

async function askAgent(text) {
  const client = await clients.createFromUrl(NEXT_URL)
  const message = { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text }] }
  let answer
  for await (const { payload } of client.sendMessageStream(SendMessageRequest.fromJSON({ message }))) {
    answer = payload.value.status?.message ?? answer
  }
  return Message.toJSON(answer).parts[0].data
}

async function useTool(message) {
  const client = new Client({ name: NAME, version: '1.0.0' })
  const transport = new StreamableHTTPClientTransport(new URL(TOOLS_URL))
  await client.connect(transport)
  try {
    await client.listTools()
    const { content } = await client.callTool({
      name: message.startsWith('image') ? 'get-tiny-image' : 'echo',
      arguments: { message },
    })
    return { text: content[0].text }
  } finally {
    await transport.terminateSession()
    await client.close()
  }
}

/** Work that waits for a timer which was started before any request. */
const queue = []
setInterval(() => queue.shift()?.(), 20)
const queued = (work) => new Promise((resolve) => queue.push(() => resolve(work())))

const executor = {
  async execute({ taskId, contextId, userMessage }, events) {
    const { parts, metadata } = Message.toJSON(userMessage)
    const [{ text }] = parts
    const work = () => (NEXT_URL ? askAgent(text) : useTool(text))
    const next = await (text.startsWith('queue') ? queued(work) : work()).catch((error) => ({ error: error.message }))
    const message = { messageId: randomUUID(), role: 'ROLE_AGENT', parts: [{ data: { metadata, next } }] }
    events.publish(
      AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status: { state: 'TASK_STATE_COMPLETED', message } })),
    )
    events.finished()
  },
  async cancelTask() {},
}

const origin = `http://127.0.0.1:${PORT}`
const card = AgentCard.fromJSON({
  name: NAME,
  description: 'Passes a message on.',
  version: '1.0.0',
  supportedInterfaces: [
    { url: `${origin}/a2a`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' },
    { url: `${origin}/rest`, protocolBinding: 'HTTP+JSON', protocolVersion: '1.0' },
  ],
  capabilities: { streaming: true },
  defaultInputModes: ['text/plain'],
  defaultOutputModes: ['application/json'],
  skills: [{ id: SKILL, name: SKILL, description: SKILL, tags: ['shop'] }],
})
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor)
const options = { requestHandler, userBuilder: UserBuilder.noAuthentication }
express()
  .use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }))
  .use('/a2a', jsonRpcHandler(options))
  .use('/rest', restHandler(options))
  .listen(PORT, '127.0.0.1', () => console.log('running'))
