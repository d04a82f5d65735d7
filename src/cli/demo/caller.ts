// Calls agents through the gateway with the official A2A client, finding each by its card.
import { randomUUID } from 'node:crypto'
import { CancelTaskRequest, type Part, SendMessageRequest, TaskState, type TaskStatus } from '@a2a-js/sdk'
import { type Client, ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from '@a2a-js/sdk/client'
import { splitName } from '../../core/names.js'

type ExtraHeaders = Record<string, string>

/** The gateway refused this call, or one that an agent made while serving it. */
export class Refused extends Error {
  constructor(
    readonly reason: string,
    /** The audit record's id. */
    readonly decision: string,
  ) {
    super(`refused: ${reason}`)
  }
}

/** The SDKs' errors leave out the response's headers, which is where a refusal's reason is. */
export function throwingRefusals(send: typeof fetch): typeof fetch {
  return async (url, init) => {
    const response = await send(url, init)
    const reason = response.headers.get('hopward-reason')
    if (!reason) return response
    await response.body?.cancel()
    throw new Refused(reason, response.headers.get('hopward-decision') ?? '')
  }
}

export interface Answer {
  taskId: string
  text: string
}

export interface Caller {
  /** Streams a task of `tenant/agent/skill` to its end. */
  send(target: string, input: Record<string, unknown>, headers: ExtraHeaders): Promise<Answer>
  /** Starts such a task, and gives its id without waiting for its end. */
  start(target: string, input: Record<string, unknown>, headers: ExtraHeaders): Promise<string>
  /** Gives the agent's answer. */
  cancel(agent: string, taskId: string, headers: ExtraHeaders): Promise<string>
  getTask(agent: string, taskId: string, headers: ExtraHeaders): Promise<Answer>
  /** The skills on the agent's extended card. */
  skills(agent: string, headers: ExtraHeaders): Promise<string[]>
}

/** `send` holds the caller's certificate. `traceparent` goes on requests that have none, such as finding a card. */
export function createCaller(gatewayUrl: string, send: typeof fetch, token?: string, traceparent?: string): Caller {
  const fetchImpl = throwingRefusals((url, init) => {
    const headers = new Headers(init?.headers)
    if (token) headers.set('authorization', `Bearer ${token}`)
    if (traceparent && !headers.has('traceparent')) headers.set('traceparent', traceparent)
    return send(url, { ...init, headers })
  })
  const factory = new ClientFactory({
    transports: [new JsonRpcTransportFactory({ fetchImpl })],
    cardResolver: new DefaultAgentCardResolver({ fetchImpl }),
  })
  const clients = new Map<string, Client>()

  async function discover(agent: string): Promise<Client> {
    const client = clients.get(agent) ?? (await factory.createFromUrl(`${gatewayUrl}/agents/${agent}/`))
    clients.set(agent, client)
    return client
  }

  return {
    async send(target, input, serviceParameters) {
      const request = requestFor(target, input)
      const client = await discover(splitName(target).agent)
      let last: { taskId: string; status?: TaskStatus | undefined } = { taskId: '' }
      for await (const { payload } of client.sendMessageStream(request, { serviceParameters })) {
        if (payload?.$case === 'statusUpdate') last = payload.value
        if (payload?.$case === 'task') last = { taskId: payload.value.id, status: payload.value.status }
      }
      return answerOf(last.taskId, last.status)
    },
    async start(target, input, serviceParameters) {
      const client = await discover(splitName(target).agent)
      const reply = await client.sendMessage(requestFor(target, input, { returnImmediately: true }), {
        serviceParameters,
      })
      if (!('id' in reply)) throw new Error('The agent started no task')
      return reply.id
    },
    async cancel(agent, id, serviceParameters) {
      const task = await (await discover(agent)).cancelTask(CancelTaskRequest.fromJSON({ id }), { serviceParameters })
      return textOf(task.status?.message?.parts)
    },
    async getTask(agent, id, serviceParameters) {
      const task = await (await discover(agent)).getTask({ tenant: '', id }, { serviceParameters })
      return answerOf(task.id, task.status)
    },
    async skills(agent, serviceParameters) {
      const card = await (await discover(agent)).getAgentCard({ serviceParameters })
      return card.skills.map((skill) => skill.id)
    },
  }
}

function requestFor(target: string, input: Record<string, unknown>, configuration?: object): SendMessageRequest {
  const metadata = { skillId: splitName(target).skill }
  const message = { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ data: input }], metadata }
  return SendMessageRequest.fromJSON({ message, configuration })
}

const textOf = (parts: Part[] = []) =>
  parts.flatMap(({ content }) => (content?.$case === 'text' ? content.value : [])).join(' ')

/** The fields of the first data part. */
export function dataOf(parts: Part[] = []): Record<string, unknown> {
  return { ...parts.find((part) => part.content?.$case === 'data')?.content?.value }
}

function answerOf(taskId: string, status: TaskStatus | undefined): Answer {
  const parts = status?.message?.parts ?? []
  const text = textOf(parts)
  if (status?.state === TaskState.TASK_STATE_COMPLETED) return { taskId, text }
  // An agent that only passes on the protocol's error has the reason in upper case, and no id.
  const { reason, decision = '' } = dataOf(parts)
  throw reason
    ? new Refused(String(reason).toLowerCase(), String(decision))
    : new Error(text || 'The task did not complete')
}
