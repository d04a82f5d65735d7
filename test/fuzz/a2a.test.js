import * as a2a from '@a2a-js/sdk'
import { A2AService } from '@a2a-js/sdk/server/grpc'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { service } from '../support/company.js'
import { frame, rawGrpc } from '../support/raw-grpc.js'
import { everyBinding, noVersion, onlyV03, rpcSendV03 } from '../support/wire.js'
import { useWorld } from '../support/world.js'
import { readings } from './a2a-readings.js'
import { CALLS_V1, CALLS_V03, HOOKS, NEIGHBOURS, REST_V1, REST_V03, VOCABULARY } from './a2a-requests.js'
import { followAudit } from './audit-tail.js'
import { attempt, byteEdits, edit, editBytes, edits, fuzz } from './fuzz.js'
import { mutations } from './mutations.js'

const types = { ...a2a }
const [NEW, OLD] = ['retail/orders', 'retail/old-orders']
const world = useWorld({
  agents: { [NEW]: everyBinding, [OLD]: onlyV03 },
  policy({ agents, require }) {
    agents[NEW].skills.refund = { scopes: ['help:refund'] }
    agents[OLD] = service(OLD, agents[NEW].skills)
    Object.assign(agents['retail/kiosk'], { scopes: ['orders:read', 'orders:write'], webhooks: [HOOKS] })
    require['large-orders'].to.push(`${OLD}/place-order`)
  },
})

const overJsonRpc =
  (headers) =>
  ({ caller, target, fill }, [method, params], { mutate }) =>
    caller.request(`/agents/${target}/`, { headers, body: fill(mutate({ jsonrpc: '2.0', id: 1, method, params })) })

const overRest =
  (prefix, headers) =>
  ({ caller, target, fill }, [line, params], { mutate, inPath }) => {
    const [method, sound] = line.split(' ')
    const path = `/agents/${target}${prefix}${edit(fill(sound), inPath ?? []).replace('$FOREIGN', fill)}`
    const body = fill(mutate(params))
    if (method === 'POST') return caller.request(path, { headers, body })
    return caller.request(`${path}?${new URLSearchParams(JSON.parse(body))}`, { method, headers })
  }

/** Protobuf merges messages that follow one another, so the mutated one may come after the sound one. */
function overGrpc({ caller, target, fill }, [method, params], { mutate, inBytes, merged }) {
  const type = types[`${method.replace('Streaming', '')}Request`] ?? a2a.TaskPushNotificationConfig
  const { requestSerialize } = A2AService[method[0].toLowerCase() + method.slice(1)]
  const encode = (text) => requestSerialize(type.fromJSON({ tenant: target, ...JSON.parse(fill(text)) }))
  const mutated = attempt(() => encode(mutate(params))) ?? Buffer.alloc(0)
  const bytes = merged ? Buffer.concat([encode(JSON.stringify(params)), mutated]) : mutated
  return rawGrpc(world.url, caller, method, frame(editBytes(bytes, inBytes ?? [])))
}

/** Two finished tasks of the caller's, and one of somebody else's. */
async function setScene(target) {
  const caller = world.caller('retail/kiosk')
  const body = rpcSendV03('place-order', { parts: [{ kind: 'data', data: { amount: 10 } }] })
  const start = async (who) => (await who.request(`/agents/${target}/`, { body, headers: noVersion })).json.result
  const [own, second, foreign] = [await start(caller), await start(caller), await start(world.caller('retail/batch'))]
  const ids = { $OWN: own.id, $SECOND: second.id, $FOREIGN: foreign.id, $THEIRS: foreign.contextId }
  return { caller, target, ids, fill: (text) => text.replace(/\$[A-Z]+/g, (word) => ids[word] ?? word) }
}

function expectJudged(reading, record, { ids, target }) {
  const { operation, task, context, references = [], skills, data, webhook } = reading
  // The gateway makes a list by fetching the caller's own tasks.
  if (record.operation === 'ListTasks' && operation === 'GetTask') return expect(task).not.toBe(ids.$FOREIGN)
  expect(record).toMatchObject({ decision: 'allow', target, operation })
  expect(task || undefined).toBe(record.task)
  // The record names neither references nor contexts. What was judged of them is that they are the caller's own.
  for (const id of [task, ...references].filter(Boolean)) expect([ids.$OWN, ids.$SECOND]).toContain(id)
  expect(String(context)).not.toContain(ids.$THEIRS)
  expect(webhook ? new URL(webhook).href.slice(0, HOOKS.length) : undefined).toBe(record.facts.webhook)
  if (!skills) return

  expect(new Set(skills)).toEqual(new Set([record.skill]))
  expect(['place-order', 'track-order']).toContain(record.skill)
  const keepsInputs = task && data.length === 0
  if (record.skill !== 'place-order' || keepsInputs) return
  expect(data.map((part) => part?.amount)).toEqual([record.facts.inputs.amount])
  expect(data[0].amount).toBeLessThanOrEqual(10000)
}

const sometimes = (arbitrary) => fc.oneof({ arbitrary: fc.constant(undefined), weight: 4 }, arbitrary)
const spoilers = fc.record({
  mutate: mutations(VOCABULARY, NEIGHBOURS),
  inPath: sometimes(edits(fc.constantFrom('/', '/../$FOREIGN', '%2F', '%3A', ':cancel', '?id=$FOREIGN&', '/v1', ';'))),
  inBytes: sometimes(byteEdits),
  merged: fc.boolean(),
})

test.each([
  ['1.0 JSON-RPC', '1.x', NEW, CALLS_V1, overJsonRpc()],
  ['1.0 HTTP+JSON', '1.x', NEW, REST_V1, overRest('')],
  ['1.0 gRPC', '1.x', NEW, CALLS_V1, overGrpc],
  ['0.3 JSON-RPC', '1.x', NEW, CALLS_V03, overJsonRpc(noVersion)],
  ['0.3 HTTP+JSON', '1.x', NEW, REST_V03, overRest('/v1', noVersion)],
  ['0.3 JSON-RPC', '0.3', OLD, CALLS_V03, overJsonRpc(noVersion)],
  ['0.3 HTTP+JSON', '0.3', OLD, REST_V03, overRest('/v1', noVersion)],
])('over %s, the %s server understands what was judged', async (_binding, _sdk, target, calls, send) => {
  const scene = await setScene(target)
  const recordOf = followAudit(world)
  const { requests, received } = world.agents[target]

  async function check([call, spoiler]) {
    for (const list of [readings, requests, received]) list.length = 0
    const reply = await send(scene, call, spoiler)
    const record = await recordOf(reply)
    expect(record.reason, record.detail).not.toBe('unavailable')
    if (record.decision === 'deny') expect(requests).toEqual([])
    for (const reading of readings) expectJudged(reading, record, scene)
    return readings.length > 0
  }
  await fuzz(fc.tuple(fc.noBias(fc.constantFrom(...calls)), spoilers), check, { share: 0.1, accepted: 0.1 })
})
