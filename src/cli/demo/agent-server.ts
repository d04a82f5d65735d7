// Serves one demo agent on the official A2A SDK. Only `hopward/agent` tells it who is calling.
import { randomUUID } from 'node:crypto'
import { AgentCard, Task, TaskStatusUpdateEvent } from '@a2a-js/sdk'
import {
  AgentEvent,
  type AgentExecutor,
  DefaultRequestHandler,
  type ExecutionEventBus,
  InMemoryTaskStore,
  type RequestContext,
} from '@a2a-js/sdk/server'
import { agentCardHandler, jsonRpcHandler, UserBuilder } from '@a2a-js/sdk/server/express'
import express from 'express'
import { type TrustedGateway, trustGateway } from '../../agent/index.js'
import { splitName } from '../../core/names.js'
import type { Skill } from './agents.js'
import { createCaller, dataOf, Refused } from './caller.js'
import type { Holds } from './holds.js'
import { type Listener, listen } from './listen.js'
import { onlyFrom } from './only-from.js'
import { createToolCaller } from './tool-caller.js'

export interface AgentSetup {
  name: string
  skills: Record<string, Skill>
  gatewayUrl: string
  /** Holds this agent's certificate. */
  fetch: typeof fetch
  holds: Holds
}

export async function startAgent(setup: AgentSetup): Promise<Listener & { rpcUrl: string }> {
  const gateway = trustGateway({ publicUrl: setup.gatewayUrl, agent: setup.name, fetch: setup.fetch })
  const app = express()
  const listener = await listen(app)
  const rpcUrl = `${listener.url}/a2a`
  const handler = new DefaultRequestHandler(cardOf(setup, rpcUrl), new InMemoryTaskStore(), executor(setup, gateway))

  app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: handler }))
  app.use(
    '/a2a',
    onlyFrom(gateway),
    jsonRpcHandler({ requestHandler: handler, userBuilder: UserBuilder.noAuthentication }),
  )
  return { ...listener, rpcUrl }
}

function executor({ name, skills, gatewayUrl, fetch, holds }: AgentSetup, gateway: TrustedGateway): AgentExecutor {
  const self = createCaller(gatewayUrl, fetch)
  const callTool = createToolCaller(gatewayUrl, fetch)
  const lastTasks = new Map<string, string>()

  async function serve(context: RequestContext): Promise<string> {
    const call = await gateway.verify(context)
    // The signed list chooses the skill, which is what `dispatch: by-skill` promises.
    const [allowed, ...others] = Object.entries(skills).filter(([id]) => call.skills.includes(id))
    if (!allowed || others.length > 0) throw new Error(`Name one skill of ${name} in message.metadata.skillId`)
    return allowed[1].run({
      input: dataOf(context.userMessage.parts),
      async delegate(target, input) {
        const { taskId, text } = await self.send(target, input, call.onwardHeaders)
        lastTasks.set(splitName(target).agent, taskId)
        return text
      },
      lastTaskAt: async (agent) => (await self.getTask(agent, lastTasks.get(agent) ?? '', call.onwardHeaders)).text,
      useTool: (target, input) => callTool(target, input, call.onwardHeaders),
    })
  }

  /** The context of each task that is under way. */
  const working = new Map<string, string>()

  function end(taskId: string, events: ExecutionEventBus, { state, parts }: { state: string; parts: object[] }): void {
    const contextId = working.get(taskId)
    if (!working.delete(taskId)) return
    const message = { messageId: randomUUID(), taskId, contextId, role: 'ROLE_AGENT', parts }
    const status = { state, message, timestamp: new Date().toISOString() }
    events.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status })))
    events.finished()
  }

  return {
    async execute(context, events) {
      const { taskId, contextId } = context
      working.set(taskId, contextId)
      events.publish(AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status: { state: 'TASK_STATE_WORKING' } })))
      const work = holds.run(dataOf(context.userMessage.parts).hold, () => serve(context))
      end(taskId, events, await work.then(completed, failed))
    },
    // Careless on purpose: it reports the cancel, and leaves the work running.
    cancelTask: async (taskId, events) =>
      end(taskId, events, { state: 'TASK_STATE_CANCELED', parts: [{ text: 'cancelled' }] }),
  }
}

const completed = (text: string) => ({ state: 'TASK_STATE_COMPLETED', parts: [{ text }] })

function failed(error: Error) {
  const refusal = error instanceof Refused ? [{ data: { reason: error.reason, decision: error.decision } }] : []
  return { state: 'TASK_STATE_FAILED', parts: [{ text: error.message }, ...refusal] }
}

function cardOf({ name, skills }: AgentSetup, url: string): AgentCard {
  return AgentCard.fromJSON({
    name,
    description: `The ${name} agent of the Hopward demo.`,
    version: '1.0.0',
    supportedInterfaces: [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
    capabilities: { streaming: true },
    defaultInputModes: ['application/json'],
    defaultOutputModes: ['text/plain'],
    skills: Object.entries(skills).map(([id, { description }]) => ({ id, name: id, description, tags: ['demo'] })),
  })
}
