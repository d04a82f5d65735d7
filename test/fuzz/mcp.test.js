import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { loadKeySet } from '../../dist/cli/keys-option.js'
import { digestText } from '../../dist/policy/inputs.js'
import { ERAS, STOCK, useMcpWorld } from '../support/mcp-world.js'
import { followAudit } from './audit-tail.js'
import { fuzz } from './fuzz.js'
import { mutations } from './mutations.js'

const large = { item: 'kettle', count: 5000 }
const CALLS = [
  ['tools/call', { name: 'write-stock', arguments: { item: 'kettle', count: 3 } }],
  ['tools/call', { name: 'read-stock', arguments: { item: 'kettle' } }],
  ['prompts/get', { name: 'summary', arguments: { item: 'kettle' } }],
  ['resources/read', { uri: 'file:///public/readme' }],
  ['resources/read', { uri: 'file:///public/items/kettle' }],
]
const VOCABULARY = {
  method: ['tools/call', 'prompts/get', 'resources/read', 'ping', 'tools/list', 'notifications/initialized'],
  name: ['drop-tables', 'write-stock', 'read-stock', 'debug', 'reorder', 'prompt:summary', ['drop-tables'], ''],
  uri: ['../secret/keys', '%2e%2e/secret/keys', 'items/..%2Fkeys', './readme', 'items/a?b', '\t../secret/costs'].map(
    (rest) => `file:///public/${rest}`,
  ),
  arguments: [large, { ...large, count: 9 }, [large], JSON.stringify(large), null],
  count: [5000, 1000, -1, 1.5, '5000', [5000], null],
  item: ['pan', '', 7],
  params: [{ name: 'drop-tables', arguments: {} }, { uri: 'file:///secret/keys' }],
  _meta: [{ name: 'drop-tables' }, { progressToken: 1 }],
  result: [{}],
  ['__proto__']: [{ name: 'drop-tables', ...large }],
}

/** The method and policy entry behind something that the server ran. */
function entryOf(ran) {
  if (ran.startsWith('file:///public/')) return { operation: 'resources/read', skill: 'resource:catalog' }
  if (ran === 'file:///secret/costs') return { operation: 'resources/read', skill: 'resource:costs' }
  if (['summary', 'reorder'].includes(ran)) return { operation: 'prompts/get', skill: `prompt:${ran}` }
  expect(['read-stock', 'write-stock']).toContain(ran)
  return { operation: 'tools/call', skill: ran }
}

describe.each(ERAS)('$name', (setup) => {
  const world = useMcpWorld(setup)

  test('the MCP server runs what was judged, with the arguments that were judged', async () => {
    await world.withPolicy(({ agents }) => agents['retail/kiosk'].scopes.push('inventory:write'))
    const raw = await world.ready('retail/kiosk')
    const recordOf = followAudit(world)
    const { requests, ran } = world.stock

    async function check([[method, params], mutate, truthful]) {
      for (const list of [requests, ran]) list.length = 0
      const body = mutate(raw.envelope(method, params))
      const mutated = JSON.parse(body)
      const mirrors = truthful ? raw.mirrors(mutated.method, mutated.params ?? {}) : raw.mirrors(method, params)
      const headers = Object.fromEntries(Object.entries(mirrors).map(([name, it]) => [name, it && encodeURI(it)]))
      const reply = await raw.request({ body, headers })
      const record = await recordOf(reply)
      expect(record.reason, record.detail).not.toBe('unavailable')
      if (record.decision === 'deny') expect(requests).toEqual([])
      for (const { body } of requests) expect(body.method ?? 'response').toBe(record.operation)
      for (const one of ran) expect(record).toMatchObject({ decision: 'allow', target: STOCK, ...entryOf(one) })
      if (ran.includes('write-stock')) {
        const [count, item] = reply.message.result.content[0].text.split(' of ')
        const key = (await loadKeySet([world.path('data/keys.json')])).active(Date.now())
        const hidden = key.hideText(record.chainId, digestText(item))
        expect(record.facts.inputs).toEqual({ count: Number(count), item: hidden })
        expect(Number(count)).toBeLessThanOrEqual(1000)
      }
      return ran.length > 0
    }
    const inputs = fc.tuple(
      fc.constantFrom(...CALLS),
      mutations(VOCABULARY, { name: ['uri', 'arguments'], item: ['count'] }),
      fc.boolean(),
    )
    await fuzz(inputs, check, { share: 0.1, accepted: 0.1 })
  })
})
