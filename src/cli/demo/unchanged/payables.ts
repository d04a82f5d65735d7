// An agent that was not written for the gateway: the official SDK, one URL to call, and no credential or ticket.
import { randomUUID } from 'node:crypto'
import type { AddressInfo } from 'node:net'
import { AgentCard, type Part, SendMessageRequest, Task } from '@a2a-js/sdk'
import { type Client, ClientFactory } from '@a2a-js/sdk/client'
import { AgentEvent, type AgentExecutor, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server'
import { agentCardHandler, jsonRpcHandler, UserBuilder } from '@a2a-js/sdk/server/express'
import express from 'express'

let bank: Client | undefined
let lastTransfer = ''

async function payInvoice(parts: Part[]): Promise<Task> {
  const { amount, lastTaskAt } = parts.find(({ content }) => content?.$case === 'data')?.content?.value ?? {}
  bank ??= await new ClientFactory().createFromUrl(process.env.BANK_URL ?? '')
  if (lastTaskAt) return bank.getTask({ tenant: '', id: lastTransfer })
  const message = { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ data: { amount } }] }
  const transfer = await bank.sendMessage(
    SendMessageRequest.fromJSON({ message: { ...message, metadata: { skillId: 'transfer' } } }),
  )
  if (!('id' in transfer)) throw new Error('The bank started no task')
  lastTransfer = transfer.id
  return transfer
}

const executor: AgentExecutor = {
  async execute({ taskId, contextId, userMessage }, events) {
    const status = await payInvoice(userMessage.parts).then(
      (transfer) => (Task.toJSON(transfer) as { status: Status }).status,
      failed,
    )
    const message = { messageId: randomUUID(), role: 'ROLE_AGENT', parts: status.message?.parts }
    events.publish(AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status: { state: status.state, message } })))
    events.finished()
  },
  async cancelTask() {},
}

interface Status {
  state: string
  message?: { parts: object[] }
}

/** Passes on the details that A2A errors come with. */
const failed = ({ message, data = [] }: Error & { data?: object[] }): Status => ({
  state: 'TASK_STATE_FAILED',
  message: { parts: [{ text: message }, ...data.map((detail) => ({ data: detail }))] },
})

const app = express()
const server = app.listen(0, '127.0.0.1', () => {
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/a2a`
  const card = AgentCard.fromJSON({
    name: 'Payables',
    description: 'Pays invoices.',
    version: '1.0.0',
    supportedInterfaces: [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
    capabilities: { streaming: true },
    defaultInputModes: ['application/json'],
    defaultOutputModes: ['text/plain'],
    skills: [
      {
        id: 'pay-invoice',
        name: 'pay-invoice',
        description: 'Checks an invoice and orders its transfer.',
        tags: ['demo'],
      },
    ],
  })
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor)
  app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }))
  app.use('/a2a', jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }))
  console.log(url)
})

// It ends with whatever started it.
process.stdin.on('end', () => process.exit()).resume()
