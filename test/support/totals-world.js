import { randomUUID } from 'node:crypto'
import { expect, onTestFinished } from 'vitest'
import { auditLog } from './audit-log.js'
import { envelope } from './caller.js'
import { identityOf, PuppetWorld } from './puppet-world.js'

export const [ORDERS, PAYMENTS, OFFICE] = ['retail/orders', 'retail/payments', 'retail/office']
export const FIRST_CALLERS = ['retail/portal', 'retail/batch', 'acme/portal']

/** Portals call for people. All may order, and orders may charge and use the office's tools. */
export function shopPolicy(rules = {}) {
  const starter = (name) => {
    const { oauth } = identityOf(name)
    return [name, { identity: { oauth: { ...oauth, forPeople: name.endsWith('portal') } }, startsChains: true }]
  }
  const mayCall = [PAYMENTS, OFFICE]
  return {
    version: 1,
    tenants: ['retail', 'acme'],
    limits: { maxCallsPerChain: 10_000, chainLifetime: '1h' },
    agents: {
      ...Object.fromEntries(FIRST_CALLERS.map(starter)),
      [ORDERS]: {
        identity: identityOf(ORDERS),
        dispatch: 'by-skill',
        skills: { place: { inputs: { amount: 'number', customer: 'string' }, mayCall }, track: { mayCall } },
      },
      [PAYMENTS]: { dispatch: 'by-skill', skills: { charge: { inputs: { amount: 'number' } } } },
    },
    mcpServers: {
      [OFFICE]: {
        tools: {
          inbox: { marks: ['untrusted'] },
          salaries: { marks: ['confidential'] },
          mail: {},
          customer: { inputs: { 'query.customer': 'string' } },
        },
      },
    },
    allow: {
      start: { from: FIRST_CALLERS, to: [ORDERS, OFFICE], crossTenant: true },
      onward: { from: ORDERS, to: mayCall, for: ['retail', 'acme'] },
    },
    ...rules,
  }
}

/** A number as it is spelt on the wire. */
export const exact = (digits) => `#${digits}#`
const spelt = (body) => body.replace(/"#([^#"]+)#"/g, '$1')

/** A `PuppetWorld` until the test ends. Every call proves that it reached its target only if it was allowed. */
export async function startShop(policy, deployment, prepare) {
  const world = await PuppetWorld.create({ policy, ...deployment })
  onTestFinished(() => world.stop())
  prepare?.(world)
  await world.serve()
  let turn = 0
  let allowed = 0
  const underWay = new Set()

  async function call(caller, path, body, headers) {
    const replica = turn++ % world.gateways.length
    const sent = world.request({ subject: caller.agent, replica, ...caller }, path, { body: spelt(body), headers })
    underWay.add(sent)
    const reply = await sent
    underWay.delete(sent)
    if (!reply.reason) allowed++
    if (underWay.size === 0) expect(world.callCount(), 'calls that reached a target').toBe(allowed)
    const record = () => auditLog(world.path(`audit-${replica}.jsonl`)).find(reply.decision)
    return { outcome: reply.reason ?? 'allow', decision: reply.decision, task: reply.result?.task?.id, record }
  }

  async function send(caller, target, skill, data, taskId) {
    const parts = [{ text: 'WORKING' }, ...(data ? [{ data }] : [])]
    const message = { messageId: randomUUID(), role: 'ROLE_USER', parts, metadata: { skillId: skill }, taskId }
    const reply = await call(caller, `/agents/${target}/`, envelope('SendMessage', { message }))
    const seen = world.puppets[target].calls.findLast(({ params }) => params.message?.messageId === message.messageId)
    return { ...reply, ticket: seen?.ticket, holder: { agent: target, ticket: seen?.ticket } }
  }

  return {
    world,
    send,
    order: (caller, amount, { customer = 'c-1', task } = {}) =>
      send(caller, ORDERS, 'place', amount === undefined ? undefined : { amount, customer }, task),
    charge: ({ holder }, amount, task) =>
      send(holder, PAYMENTS, 'charge', amount === undefined ? undefined : { amount }, task),
    poll: (caller, target, id) => call(caller, `/agents/${target}/`, envelope('GetTask', { id })),
    tool: (caller, name, args = {}) =>
      call(caller, `/mcp/${OFFICE}`, envelope('tools/call', { name, arguments: args }), {
        'a2a-version': undefined,
        accept: 'application/json, text/event-stream',
        'mcp-protocol-version': '2025-11-25',
      }),
    async reload(next) {
      const reloads = (gateway) => gateway.metric('hopward_reloads_total', { what: 'policy' })
      const before = await Promise.all(world.gateways.map(reloads))
      world.write('policy.yaml', next)
      for (const [at, gateway] of world.gateways.entries()) {
        await gateway.pollFiles()
        await expect.poll(() => reloads(gateway)).toBeGreaterThan(before[at])
      }
    },
  }
}
