import { once } from 'node:events'
import { renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { connect as connectHttp2 } from 'node:http2'
import { connect } from 'node:tls'
import { Agent, fetch } from 'undici'
import { describe, expect, test } from 'vitest'
import { createAuthority } from '../../dist/cli/pki/authority.js'
import { envelope } from '../support/caller.js'
import { spiffeId } from '../support/company.js'
import { expectNoFailures, serialOf, servedSerial } from '../support/load.js'
import { collect, message } from '../support/messages.js'
import { checkStock, gatewayId, inSeconds, kiosk, seenAs, svid } from '../support/spiffe.js'
import { startTlsAgent } from '../support/tls-agent.js'
import { useWorld } from '../support/world.js'

const inventory = spiffeId('retail/inventory')
const [old, next] = ['old', 'next'].map((name) => createAuthority({ name }))

describe('files', () => {
  let generation = 0
  const filesOf = ({ cert, key }, ...roots) => ({
    'tls.crt': cert,
    'tls.key': key,
    'ca.crt': [world.authority, ...roots].map((root) => root.cert).join(''),
  })
  const ownSvid = () => svid(world.authority, gatewayId, { ips: ['127.0.0.1'] })

  /** As a Kubernetes volume does it. */
  function swap(files) {
    const folder = `..${++generation}`
    for (const [name, text] of Object.entries(files)) world.write(`svid/${folder}/${name}`, text)
    symlinkSync(folder, world.path('svid/..next'))
    renameSync(world.path('svid/..next'), world.path('svid/..data'))
    rmSync(world.path(`svid/..${generation - 1}`), { recursive: true, force: true })
  }

  /** As spiffe-helper does it, but so slowly that the gateway reads every stage. */
  async function overwrite(files, moreCalls) {
    for (const [name, text] of Object.entries(files)) {
      for (const part of ['', text.slice(0, text.length * 0.6), text]) {
        writeFileSync(world.path(`svid/${name}`), part)
        await world.gateway.pollFiles()
        await moreCalls()
      }
    }
  }

  const start = (options) =>
    startTlsAgent({ ...options, tls: { ...svid(world.authority, inventory), ca: world.authority.cert } })
  const world = useWorld({
    agents: { 'retail/inventory': { start } },
    config(config) {
      const files = filesOf(ownSvid(), old)
      swap(files)
      for (const name of Object.keys(files)) symlinkSync(`..data/${name}`, world.path(`svid/${name}`))
      config.tls = { cert: 'svid/tls.crt', key: 'svid/tls.key' }
      config.trustDomains['corp.test'].bundle = 'svid/ca.crt'
      config.upstreams['retail/inventory'].tls = { spiffeId: inventory }
    },
  })
  const from = (root) => world.caller(undefined, { certificate: svid(root, kiosk) })

  test.each([
    ['swapped behind a symlink', swap, 3],
    ['overwritten piece by piece', overwrite, 1],
  ])('%s under load fail no request and end no stream', async (_, write, times) => {
    const kept = from(old)
    const fresh = () => checkStock(from(old), { headers: { connection: 'close' } })
    const client = world.client(undefined, 'retail/inventory', { certificate: svid(old, kiosk) })
    const events = client.stream(message('check-stock', { text: 'hold' }))
    const { task } = (await events.next()).value

    await expectNoFailures([() => checkStock(kept), () => checkStock(kept), fresh], async (moreCalls) => {
      for (let round = 0; round < times; round++) {
        const [own, added] = [ownSvid(), createAuthority({ name: 'added' })]
        await write(filesOf(own, old, added), moreCalls)
        await expect.poll(() => servedSerial(world), { interval: 100 }).toBe(serialOf(own))
        const seenByAgent = () => world.agents['retail/inventory'].clients.at(-1).serialNumber
        await expect.poll(seenByAgent).toBe(serialOf(own))
        await expect.poll(() => seenAs(world, from(added)), { interval: 100 }).toBe('retail/kiosk')
      }
    })
    world.agents['retail/inventory'].release(task.id)
    expect((await collect(events)).at(-1).statusUpdate.status.state).toBe('TASK_STATE_COMPLETED')
    await expect.poll(() => world.gateway.metric('hopward_reload_failing')).toBe(0)
  })

  test("removing a root ends its callers' connections, and nobody else notices", async () => {
    swap(filesOf(ownSvid(), old, next))
    await expect.poll(() => seenAs(world, from(next)), { interval: 100 }).toBe('retail/kiosk')
    const [leaving, staying] = [from(old), from(next)]
    expect(await seenAs(world, leaving)).toBe('retail/kiosk')
    await expectNoFailures([() => checkStock(staying)], async () => {
      swap(filesOf(ownSvid(), next))
      await expect.poll(() => seenAs(world, leaving), { interval: 100 }).toBe('unauthenticated')
    })
  })
})

describe("a caller's certificate", () => {
  const world = useWorld()
  const lasting = (seconds) => svid(world.authority, kiosk, { notAfter: inSeconds(seconds) })
  const connectionAfter = async (certificate) =>
    (await checkStock(world.caller(undefined, { certificate }))).headers.connection

  test('keeps its connection until it is about to expire, or is refused', async () => {
    expect(await connectionAfter(lasting(600))).toBe('keep-alive')
    expect(await connectionAfter(lasting(60))).toBe('close')
    expect(await connectionAfter(svid(old, kiosk))).toBe('close')
  })

  test('is renewed under load by a client that reads it only when it connects', async () => {
    const expiry = inSeconds(25)
    let current = svid(world.authority, kiosk, { notAfter: expiry })
    const dispatcher = new Agent({
      connect({ hostname: host, port }, done) {
        const socket = connect({ host, port, ca: world.authority.cert, ...current })
        once(socket, 'secureConnect').then(() => done(null, socket), done)
      },
    })
    async function call() {
      const headers = { 'a2a-version': '1.0', 'content-type': 'application/json' }
      const body = envelope('SendMessage', { message: message('check-stock') })
      const reply = await fetch(`${world.url}/agents/retail/inventory/`, { method: 'POST', headers, body, dispatcher })
      return { status: reply.status, text: await reply.text() }
    }
    await expectNoFailures([call, call], async (moreCalls) => {
      current = lasting(600)
      await moreCalls()
      await world.advanceClock(expiry - world.now() + 500)
    })
  })

  test('about to expire gets its answer over HTTP/2, and is then asked to reconnect', async () => {
    const session = connectHttp2(world.url, { ca: world.authority.cert, ...lasting(60) })
    const goaway = once(session, 'goaway')
    const request = session.request({ ':path': '/agents/retail/inventory/.well-known/agent-card.json' })
    const [headers] = await once(request.resume(), 'response')
    expect(headers[':status']).toBe(200)
    expect((await goaway)[0]).toBe(0)
    session.destroy()
  })
})
