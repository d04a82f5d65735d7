import { readdir, rm } from 'node:fs/promises'
import { afterEach, describe, expect, test } from 'vitest'
import { grpc, jsonRpcV03, restV03 } from '../support/bindings/index.js'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { message } from '../support/messages.js'
import { PORTAL, revokePerson, someone } from '../support/people-world.js'
import {
  AGENT,
  CALLER,
  connect,
  denyAll,
  heldBy,
  OLD_AGENT,
  pushOptions,
  startTask,
  useWebhooks,
  ways,
  withListeners,
} from '../support/push-world.js'
import { useWorld } from '../support/world.js'

const webhooks = useWebhooks()
const world = useWorld({ ...pushOptions(webhooks), config: withListeners })
afterEach(async () => {
  if (JSON.stringify(world.policy) !== JSON.stringify(world.editedPolicy())) await world.changePolicy()
})

const secrets = { token: 'token-of-ours', authentication: { scheme: 'Bearer', credentials: 'credentials-of-ours' } }
const secretsV03 = { ...secrets, authentication: { schemes: ['Bearer'], credentials: 'credentials-of-ours' } }
const recordOf = (task, reason) =>
  world.audit.find((one) => one.operation === 'PushNotification' && one.task === task && one.reason === reason)
const update = (taskId, more) => ({ artifactUpdate: { taskId, artifact: { parts: [{ text: 'news' }] }, ...more } })

async function post(url, body, headers) {
  const written = typeof body === 'string' ? body : JSON.stringify(body)
  const reply = await fetch(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...headers },
    body: written,
  })
  await reply.text()
  return { status: reply.status, reason: reply.headers.get('hopward-reason') }
}

/** A task that says nothing until it is released, and the address that its agent was given. */
async function pushTask(options, hook = webhooks.create()) {
  const client = connect(world, options)
  const { id } = await startTask(client)
  await client.createWebhook(id, { id: 'hook', url: hook.url, ...secrets })
  const [{ url: address }] = await heldBy(world, options?.agent ?? AGENT, id)
  return { client, id, hook, address }
}

describe.each([...ways, { name: '0.3 at a 1.x agent', binding: jsonRpcV03, agent: AGENT }])(
  'push over $name',
  (way) => {
    const agent = () => world.agents[way.agent]
    const ours = [jsonRpcV03, restV03].includes(way.binding) ? secretsV03 : secrets

    test("a webhook in a send gets the caller's credentials and context id, and the agent sees none of them", async () => {
      const hook = webhooks.create()
      const client = connect(world, way)
      const webhook = { url: hook.url, ...ours }
      // The reply comes only when the task is done, so the notifications overtake it.
      const { id } = await client.send(message('write', { contextId: 'our-session' }), {
        taskPushNotificationConfig: webhook,
      })
      await hook.sees(/completed/i)

      expect(hook.bodies()).toContain('echo: hello')
      expect(hook.bodies()).toContain('our-session')
      expect(hook.bodies()).not.toContain(world.received(way.agent).contextId)
      for (const { headers } of hook.got) {
        expect(headers).toMatchObject({
          authorization: 'Bearer credentials-of-ours',
          'x-a2a-notification-token': 'token-of-ours',
        })
      }
      const seen = JSON.stringify([
        await heldBy(world, way.agent, id),
        agent().requests.map(({ text, bytes }) => String(text ?? bytes)),
      ])
      expect(seen).not.toMatch(/of-ours|\/hooks\//)
      expect(seen).not.toContain(world.config.outbound[way.agent].secret)
      expect(await client.listWebhooks(id)).toMatchObject([webhook])
      expect(await recordOf(id, null)).toMatchObject({
        decision: 'allow',
        caller: CALLER,
        target: way.agent,
        skill: 'write',
      })
      expect(world.audit.text()).not.toContain('of-ours')
    })

    test('the caller reads back what it registered, and a deleted registration delivers nothing', async () => {
      const { client, id, hook, address } = await pushTask(way)
      const kept = webhooks.create()
      const registered = { id: 'kept', url: kept.url, ...ours }
      expect(await client.createWebhook(id, registered)).toMatchObject(registered)
      expect(await client.getWebhook(id, 'kept')).toMatchObject(registered)

      await client.deleteWebhook(id, 'hook')
      expect(await client.listWebhooks(id)).toMatchObject([registered])
      expect(await post(address, update(id))).toEqual({ status: 404, reason: 'not_found' })
      agent().release(id)
      await kept.sees(/completed/i)
      expect(hook.bodies()).not.toMatch(/news|echo/)
    })
  },
)

test('no artifact arrives after a deny', async () => {
  const tasks = []
  for (const way of ways) tasks.push({ ...way, ...(await pushTask(way)) })
  await world.changePolicy(denyAll)
  for (const { id, agent, hook } of tasks) {
    world.agents[agent].release(id)
    expect(await recordOf(id, 'denied')).toMatchObject({ decision: 'deny', rule: 'deny.stop', caller: CALLER })
    expect(hook.bodies()).not.toContain('echo')
  }
})

test('a notification is judged by the allow-list, the earlier calls and the revocations of this moment', async () => {
  const leaver = someone()
  const { ticket } = await walk(world, ['retail/kiosk', 'retail/orders/place-order'])
  const delegated = await pushTask({ caller: 'retail/orders', ticket })
  const personal = await pushTask({ caller: PORTAL, ...leaver })
  const [delisted, revoked] = [await pushTask(), await pushTask()]
  const { chainId } = world.received(AGENT).message.metadata.hopward
  const expectRefused = async ({ id, address, hook }, reason) => {
    expect(await post(address, update(id))).toEqual({ status: 403, reason })
    expect(hook.bodies()).not.toContain('news')
  }

  await hopward(['revoke', '--config', world.path('gateway.yaml'), '--chain', chainId])
  await expectRefused(revoked, 'revoked')
  await revokePerson(world, leaver)
  await expectRefused(personal, 'revoked')
  await world.changePolicy(({ agents, deny }) => {
    agents[CALLER].webhooks = []
    deny.kiosk = { from: ['retail/kiosk'], to: ['retail/orders'] }
  })
  await expectRefused(delisted, 'webhook_refused')
  await expectRefused(delegated, 'denied')

  await world.changePolicy()
  for (const { id, address } of [delisted, delegated])
    expect(await post(address, update(id))).toMatchObject({ status: 200 })
})

test("a webhook in a send stops once the send would fail a require, or lose a referenced task's skill", async () => {
  const withRead = ({ agents }) => Object.assign(agents[AGENT].skills, { read: {} })
  await world.changePolicy(withRead)
  const [client, hook] = [connect(world), webhooks.create()]
  const referenced = await client.send(message('read'))
  const { id } = await startTask(client, { url: hook.url }, { referenceTaskIds: [referenced.id] })
  const [{ url: address }] = await heldBy(world, AGENT, id)
  const edits = {
    denied: ({ deny }) => Object.assign(deny, { read: { from: [CALLER], to: [`${AGENT}/read`] } }),
    missing_scope: ({ require }) => Object.assign(require, { write: { to: [`${AGENT}/write`], scopes: ['sign'] } }),
  }
  for (const [reason, edit] of Object.entries(edits)) {
    await world.changePolicy((policy) => withRead(policy) && edit(policy))
    expect(await post(address, update(id))).toEqual({ status: 403, reason })
  }
  expect(hook.bodies()).not.toContain('news')
  await world.changePolicy(withRead)
  expect(await post(address, update(id))).toMatchObject({ status: 200 })
})

test("a context that only a nested message names goes by the caller's name too", async () => {
  const [client, inSend, later] = [connect(world), webhooks.create(), webhooks.create()]
  const { id } = await startTask(client, { url: inSend.url }, { contextId: 'our-name' })
  const { contextId } = world.received(AGENT)
  await client.createWebhook(id, { id: 'later', url: later.url })
  const said = { contextId, parts: [{ text: 'news' }] }
  const bodies = [{ statusUpdate: { taskId: id, status: { message: said } } }, { kind: 'task', id, history: [said] }]
  for (const { url } of await heldBy(world, AGENT, id))
    for (const body of bodies) expect(await post(url, body)).toMatchObject({ status: 200 })
  for (const hook of [inSend, later]) {
    expect(hook.got.filter(({ body }) => /our-name.*news/.test(body))).toHaveLength(2)
    expect(hook.bodies()).not.toContain(contextId)
  }
})

test('follow-ups that repeat a webhook with no id leave one registration, and other credentials another', async () => {
  const [client, hook] = [connect(world), webhooks.create()]
  const [repeated, other] = [
    { url: hook.url, ...secrets },
    { url: hook.url, token: 'other' },
  ]
  const { id } = await startTask(client, repeated)
  for (const webhook of [other, repeated, repeated]) await startTask(client, webhook, { taskId: id })
  expect(await client.listWebhooks(id)).toMatchObject([other, repeated])
  world.agents[AGENT].release(id)
  const told = () =>
    hook.got.filter(({ body }) => /COMPLETED/.test(body)).map(({ headers }) => headers['x-a2a-notification-token'])
  await expect.poll(() => new Set(told())).toEqual(new Set(['other', secrets.token]))
})

test("a push address takes only its own task, from its own agent, with no id of someone else's", async () => {
  const [{ id, address, hook }, sibling] = [await pushTask(), await pushTask()]
  const old = await pushTask({ agent: OLD_AGENT, binding: restV03 })
  const stranger = await startTask(connect(world, { caller: 'retail/kiosk' }))
  const said = { parts: [{ text: 'news' }] }
  const strays = [
    update(sibling.id),
    update(stranger.id),
    update('unheard-of'),
    update(id, { contextId: stranger.contextId }),
    { statusUpdate: { taskId: id, status: { message: { ...said, referenceTaskIds: [stranger.id] } } } },
    { kind: 'task', id, history: [{ ...said, task_id: stranger.id }] },
  ]
  for (const stray of strays) expect(await post(address, stray)).toEqual({ status: 404, reason: 'task_not_found' })
  const elsewhere = new URL(new URL(address).pathname, old.address)
  expect(await post(elsewhere, update(id))).toEqual({ status: 404, reason: 'not_found' })

  const unreadable = ['{news', [update(id)], { message: said }, { ...update(id), kind: 'task', id: stranger.id }]
  for (const body of unreadable) expect(await post(address, body)).toEqual({ status: 400, reason: 'bad_request' })
  expect(await post(address, update(id), { 'content-type': 'text/plain' })).toMatchObject({ reason: 'bad_request' })
  expect(hook.bodies()).not.toContain('news')
})

test("the webhook's status goes back to the agent, and a redirect is not followed", async () => {
  const moved = webhooks.create()
  const { id, address, hook } = await pushTask()
  for (const status of [202, 307, 410, 500]) {
    hook.answer = (response) => response.writeHead(status, { location: moved.url }).end('for nobody')
    expect(await post(address, update(id))).toEqual({ status, reason: null })
  }
  expect(moved.got).toEqual([])
  hook.answer = (response) => response.destroy()
  expect(await post(address, update(id))).toEqual({ status: 502, reason: 'upstream_failed' })
})

test('a large notification arrives whole, and one past maxReplyBytes is refused', async () => {
  const { id, address, hook } = await pushTask()
  const large = update(id, { metadata: { text: 'é'.repeat(500_000) } })
  expect(await post(address, large)).toMatchObject({ status: 200 })
  expect(hook.got.map(({ body }) => body)).toContain(JSON.stringify(large))
  await world.changeConfig((config) => Object.assign(config, { limits: { maxReplyBytes: 2048 } }))
  const over = await post(address, update(id, { metadata: { text: 'x'.repeat(2048) } }))
  await world.changeConfig()
  expect(over).toEqual({ status: 413, reason: 'too_large' })
})

test("a caller's slow webhook holds up no other caller's", async () => {
  const waiting = []
  const [slow, other] = [await pushTask(), await pushTask({ caller: PORTAL, ...someone() })]
  slow.hook.answer = (response) => waiting.push(response)
  const posts = Array.from({ length: 40 }, () => post(slow.address, update(slow.id)))
  await expect.poll(() => waiting.length).toBe(32)
  expect(await post(other.address, update(other.id))).toMatchObject({ status: 200 })
  expect(waiting).toHaveLength(32)
  slow.hook.answer = (response) => response.end()
  for (const response of waiting) response.end()
  for (const { status } of await Promise.all(posts)) expect(status).toBe(200)
})

test('a configuration replaces one of its id, and reads the same in the other version', async () => {
  const { client, id, address } = await pushTask({ binding: grpc })
  const next = { id: 'hook', url: webhooks.create().url, ...secrets }
  await client.createWebhook(id, next)
  expect(await post(address, update(id))).toMatchObject({ status: 404 })
  expect(await connect(world, { binding: jsonRpcV03 }).getWebhook(id, 'hook')).toMatchObject({ ...next, ...secretsV03 })
})

test("a webhook in the .NET SDK's form is hidden in both places", async () => {
  const configuration = { pushNotificationConfig: { url: webhooks.create().url, ...secrets } }
  const body = JSON.stringify({
    jsonrpc: '2.0',
    id: 1,
    method: 'SendMessage',
    params: { message: message('write'), configuration },
  })
  const headers = { 'content-type': 'application/json', 'a2a-version': '1.0' }
  await world.caller(CALLER).request(`/agents/${AGENT}/`, { body, headers })
  const sent = world.agents[AGENT].requests.at(-1).text
  expect(sent.match(/hopward-push/g)).toHaveLength(2)
  expect(sent).not.toMatch(/of-ours|\/hooks\//)
})

test('credentials that no header can hold are refused', async () => {
  const { url } = webhooks.create()
  await world.expectRefusal('bad_request', () => startTask(connect(world), { url, token: 'a\r\nx-other: b' }))
  await world.expectRefusal('too_large', () => startTask(connect(world), { url, token: 'a'.repeat(20_000) }))
})

test('a registration survives a restart, and an export and import of the store', async () => {
  const { id, hook } = await pushTask()
  await world.gateway.stop()
  const store = (...args) =>
    hopward(['store', ...args, world.path('all.jsonl'), '--config', world.path('gateway.yaml')])
  expect(await store('export', '--out')).toMatchObject({ code: 0 })
  for (const file of await readdir(world.path('data')))
    if (file.startsWith('owners.')) await rm(world.path(`data/${file}`))
  expect(await store('import')).toMatchObject({ code: 0 })
  await world.restart()
  world.agents[AGENT].release(id)
  await hook.sees(/COMPLETED/)
  expect(await connect(world).getWebhook(id, 'hook')).toMatchObject({ url: hook.url, ...secrets })
})

test("the retention keeps a registration, and its chain's revocation, for as long as its task is in use", async () => {
  world.config.store = { retention: '1h' }
  await world.restart()
  // Two chains of one owner: the first makes the task, and the second registers a webhook.
  const order = () => walk(world, ['retail/kiosk', 'retail/orders/place-order'])
  const { ticket } = await order()
  const { id, address } = await pushTask({ caller: 'retail/orders', ticket })
  const second = await order()
  await connect(world, { caller: 'retail/orders', ticket: second.ticket }).createWebhook(id, {
    id: 'b',
    url: webhooks.create().url,
  })
  const revoked = (await heldBy(world, AGENT, id)).find((one) => one.id === 'b').url
  await hopward(['revoke', '--config', world.path('gateway.yaml'), '--chain', second.message.metadata.hopward.chainId])
  const idle = await pushTask()

  for (let step = 0; step < 10; step++) {
    await world.advanceClock(30 * 60_000, { keep: true })
    expect(await post(address, update(id))).toMatchObject({ status: 200 })
  }
  await expect.poll(() => world.gateway.logs.some(({ removed }) => removed > 0)).toBe(true)
  expect(await post(revoked, update(id))).toEqual({ status: 403, reason: 'revoked' })
  expect(await post(idle.address, update(idle.id))).toMatchObject({ status: 404 })
})
