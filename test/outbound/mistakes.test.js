import { expect, test } from 'vitest'
import { auditLog } from '../support/audit-log.js'
import { BOOKS, LEDGER, PAYMENTS, useHandlesWorld } from '../support/handles.js'
import { message } from '../support/messages.js'

const world = useHandlesWorld()

async function refused(reason, call) {
  const reached = () => world.requestCount() + world.books.requests.length
  const before = reached()
  const reply = await call()
  expect([reply.reason, reached()]).toEqual([reason, before])
  const { detail } = await auditLog(world.path('audit.jsonl')).find(reply.decision)
  return { told: reply.json.error.message, detail }
}

test('an agent without instrumentation is told of it, and one that calls the gateway itself of the header', async () => {
  const from = (caller) => refused('chain_required', () => caller.send(LEDGER, message('record')))
  expect((await from(world.through(PAYMENTS))).told).toContain("OpenTelemetry's instrumentation")
  expect((await from(world.caller(PAYMENTS))).told).toContain('Hopward-Chain')
})

test('the record of a wrong URL names the mistake, and the caller learns nothing from it', async () => {
  const card = (base) => {
    const url = new URL('.well-known/agent-card.json', `http://listener.test${base}`)
    return refused('not_found', () => world.through(PAYMENTS).request(url.pathname, { method: 'GET' }))
  }
  const [noSlash, server] = [await card(`/agents/${LEDGER}`), await card(`/agents/${BOOKS}/`)]
  expect(noSlash.detail).toContain('with the last slash')
  expect(server.detail).toContain('it is an MCP server')
  expect(server.told).toBe((await card('/agents/finance/nobody/')).told)
})
