// The rows of the table of limits in docs/configuration.md that concern sizes and counts.
import { once } from 'node:events'
import { connect } from 'node:http2'
import { describe, expect, test } from 'vitest'
import { createAuthority, issue } from '../../../dist/cli/pki/authority.js'
import { envelope } from '../../support/caller.js'
import { spiffeId } from '../../support/company.js'
import { STATELESS_ERA } from '../../support/mcp-raw.js'
import { STATELESS, STOCK, useMcpWorld } from '../../support/mcp-world.js'
import { message } from '../../support/messages.js'
import { task } from '../../support/raw-agent.js'
import { sendBody } from './mixed-load.js'
import { AGENT, callerOver, PROTOCOLS } from './protocols.js'

const maxBodyBytes = 5 * 1024 * 1024
const maxReplyBytes = 256 * 1024
const world = useMcpWorld(STATELESS, (config) => Object.assign(config, { limits: { maxBodyBytes, maxReplyBytes } }))
const served = { status: 200, reason: undefined }
const withData = (json) => sendBody({ data: 'X' }).replace('"X"', json)
describe.each(PROTOCOLS)('over %s', (protocol) => {
  const kiosk = (options) => callerOver(protocol, world, 'retail/kiosk', options)
  const post = async (body, options) => (await kiosk()).post(body, options)

  test.each([true, false])('a request body, with its length stated: %s', async (statesLength) => {
    expect(await post(sendBody().padEnd(maxBodyBytes), { statesLength })).toMatchObject(served)
    await world.expectRefusal('too_large', () => post(sendBody().padEnd(maxBodyBytes + 1), { statesLength }))
  })

  test('a reply', async () => {
    const replyOf = (size) => {
      world.agents[AGENT].answerNext(({ body, json }) =>
        json(JSON.stringify({ jsonrpc: '2.0', id: body.id, result: { task: task() } }).padEnd(size)),
      )
      return post(sendBody())
    }
    expect(await replyOf(maxReplyBytes)).toMatchObject(served)
    expect(await replyOf(maxReplyBytes + 1)).toMatchObject({ status: 502, reason: 'upstream_failed' })
  })

  test.each([
    ['x', 1],
    ['倉', 3],
  ])('one event, in bytes of %s', async (character, bytes) => {
    const eventOf = async (size) => {
      const metadata = { filler: character.repeat(size / bytes) }
      world.agents[AGENT].answerNext(({ event, response }) => {
        event({ task: task({ metadata }) })
        response.end()
      })
      const { text } = await post(envelope('SendStreamingMessage', { message: message('run') }))
      return { relayed: text.includes(metadata.filler), failed: /upstream_failed/i.test(text) }
    }
    expect(await eventOf(maxReplyBytes - 1000)).toEqual({ relayed: true, failed: false })
    expect(await eventOf(maxReplyBytes + 1000)).toEqual({ relayed: false, failed: true })
  })

  test('request headers', async () => {
    const headersOf = (kib) => Object.fromEntries(Array.from({ length: kib }, (_, at) => [`x-${at}`, 'x'.repeat(1000)]))
    expect(await post(sendBody(), { headers: headersOf(60) })).toMatchObject(served)
    const before = world.requestCount()
    const outcome = await post(sendBody(), { headers: headersOf(68) }).then(
      ({ status }) => status,
      ({ message }) => message,
    )
    // HTTP/2 may reset the stream before there is a request to answer.
    expect(String(outcome)).toMatch(protocol === 'HTTP/2' ? /^431$|ENHANCE_YOUR_CALM/ : /^431$/)
    expect(world.requestCount()).toBe(before)
  })

  test('JSON nesting', async () => {
    // The envelope, its params, the message, its parts and the part make five levels.
    const nested = (depth) => withData('['.repeat(depth - 5) + ']'.repeat(depth - 5))
    expect(await post(nested(128))).toMatchObject(served)
    await world.expectRefusal('too_large', () => post(nested(129)))
  })

  test('JSON values', async () => {
    expect(await post(withData(`[${'0,'.repeat(2_500_000)}0]`))).toMatchObject(served)
    // A part and its text are two values.
    const valuesOf = (count) => sendBody({ parts: Array(count / 2).fill({ text: 'x' }) })
    expect(await post(valuesOf(30_000 - 100))).toMatchObject(served)
    await world.expectRefusal('too_large', () => post(valuesOf(30_000 + 100)))
  })

  test('an id, in bytes', async () => {
    const id = 'é'.repeat(512)
    expect(await post(sendBody({ contextId: id }))).toMatchObject(served)
    await world.expectRefusal('task_not_found', () => post(envelope('GetTask', { id })))
    await world.expectRefusal('bad_request', () => post(sendBody({ contextId: `${id}x` })))
    await world.expectRefusal('bad_request', () => post(envelope('GetTask', { id: `${id}x` })))
  })

  test('referenced tasks', async () => {
    const { id } = JSON.parse((await post(sendBody())).text).result.task
    const referring = (count) => sendBody({ referenceTaskIds: Array(count).fill(id) })
    expect(await post(referring(256))).toMatchObject(served)
    await world.expectRefusal('bad_request', () => post(referring(257)))
  })

  test('resources in one subscription', async () => {
    const method = 'subscriptions/listen'
    const request = {
      path: `/mcp/${STOCK}`,
      headers: {
        accept: 'application/json, text/event-stream',
        'mcp-protocol-version': STATELESS_ERA,
        'mcp-method': method,
      },
    }
    const listening = (count) => {
      const resourceSubscriptions = Array.from({ length: count }, (_, at) => `file:///public/${at}`)
      return JSON.stringify(world.raw().envelope(method, { notifications: { resourceSubscriptions } }))
    }
    const { sink, head } = (await kiosk()).begin(request)
    sink.end(listening(256))
    expect((await head).status).toBe(200)
    ;(await head).body.destroy()
    await world.expectRefusal('bad_request', () => post(listening(257), request))
  })

  test('a resource URI', async () => {
    const method = 'resources/read'
    const read = (length) => {
      const uri = 'file:///public/'.padEnd(length, 'x')
      const headers = {
        accept: 'application/json, text/event-stream',
        'mcp-protocol-version': STATELESS_ERA,
        ...world.raw().mirrors(method, { uri }),
      }
      return post(JSON.stringify(world.raw().envelope(method, { uri })), { path: `/mcp/${STOCK}`, headers })
    }
    expect(await world.audit.find((await read(8192)).decision)).toMatchObject({ decision: 'allow' })
    const before = world.requestCount()
    expect(await world.audit.find((await read(8193)).decision)).toMatchObject({ decision: 'deny' })
    expect(world.requestCount()).toBe(before)
  })

  test('a page of ListTasks', async () => {
    const listOf = async (pageSize) =>
      (await callerOver(protocol, world, 'retail/batch')).post(envelope('ListTasks', { pageSize }))
    expect(await listOf(100)).toMatchObject(served)
    await world.expectRefusal('bad_request', () => listOf(101))
  })

  test('a webhook URL', async () => {
    const storefront = await callerOver(protocol, world, 'retail/storefront')
    const sendWith = (length) => {
      const taskPushNotificationConfig = { url: 'https://hooks.retail.test/a2a/'.padEnd(length, 'x') }
      return storefront.post(
        envelope('SendMessage', { message: message('run'), configuration: { taskPushNotificationConfig } }),
      )
    }
    expect(await sendWith(8192)).toMatchObject(served)
    await world.expectRefusal('webhook_refused', () => sendWith(8193))
  })

  test('a SPIFFE ID', async () => {
    const sendAs = async (length) => {
      const certificate = issue(world.authority, { uris: [spiffeId('retail/x').padEnd(length, 'x')] })
      return (await kiosk({ certificate })).post(sendBody())
    }
    await world.expectRefusal('unknown_caller', () => sendAs(2048))
    await world.expectRefusal('unauthenticated', () => sendAs(2049))
  })

  test('certificates in a chain', async () => {
    async function sendWithChainOf(length) {
      let parent = world.authority
      for (let at = 1; at < length; at++) parent = createAuthority({ name: `level ${at}`, parent })
      return (await kiosk({ certificate: issue(parent, { uris: [spiffeId('retail/kiosk')] }) })).post(sendBody())
    }
    expect(await sendWithChainOf(8)).toMatchObject(served)
    await world.expectRefusal('unauthenticated', () => sendWithChainOf(9))
  })
})

test('an HTTP/2 request may have 128 headers', async () => {
  const caller = await callerOver('HTTP/2', world, 'retail/kiosk')
  // Four pseudo-headers, the version, the type and the length make seven.
  const sendWith = (count) =>
    caller.post(sendBody(), {
      headers: Object.fromEntries(Array.from({ length: count - 7 }, (_, at) => [`x-${at}`, 'x'])),
    })
  expect(await sendWith(128)).toMatchObject(served)
  const before = world.requestCount()
  expect(await sendWith(129)).toMatchObject({ status: 431 })
  expect(await sendWith(1024)).toMatchObject({ status: 431 })
  await expect(sendWith(1025)).rejects.toThrow('ENHANCE_YOUR_CALM')
  expect(world.requestCount()).toBe(before)
})

test('an HTTP/2 client is told to keep to 1,000 streams', async () => {
  const session = connect(world.url, { ca: world.authority.cert })
  const [settings] = await once(session, 'remoteSettings')
  session.destroy()
  expect(settings.maxConcurrentStreams).toBe(1000)
})
