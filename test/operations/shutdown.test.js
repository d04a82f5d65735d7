import { once } from 'node:events'
import { connect } from 'node:net'
import { describe, expect, test } from 'vitest'
import { bindings } from '../support/bindings/index.js'
import { ERAS, useMcpWorld } from '../support/mcp-world.js'
import { collect, hold, message, stateOf } from '../support/messages.js'
import { task } from '../support/raw-agent.js'
import { startReplica } from '../support/replicas.js'
import { useWorld } from '../support/world.js'

/** Longer than a test may take, so a gateway that waits for it fails. */
const patient = (config) => Object.assign(config, { shutdown: { timeout: '10m' } })

async function isListening({ config }) {
  const socket = connect(config.listen.port, '127.0.0.1')
  const listening = await once(socket, 'connect').then(Boolean, () => false)
  socket.destroy()
  return listening
}

/** Sends SIGTERM, and waits until the gateway takes no more connections. */
async function beginStop(world) {
  const exit = world.gateway.stop('SIGTERM')
  await expect.poll(() => isListening(world)).toBe(false)
  return { exit }
}

describe.each(bindings)('over $name', (binding) => {
  const world = useWorld({ binding, config: patient })
  const inventory = () => world.client('retail/storefront', 'retail/inventory')

  test('a call finishes, a stream ends so that it can be taken up again, and both are audited', async () => {
    const agent = world.agents['retail/inventory']
    const { events, id } = await hold(inventory())
    const plain = inventory().send(message('check-stock', { text: 'hold' }))
    await expect.poll(() => agent.received).toHaveLength(2)

    const { exit } = await beginStop(world)
    await expect(collect(events)).rejects.toThrow(/Subscribe again/)
    agent.release(agent.received[1].taskId)
    const finished = await plain
    expect(stateOf(finished)).toBe('COMPLETED')
    expect(await exit).toBe(0)
    const [opened, ...rest] = world.audit.records()
    expect(rest).toMatchObject([{ decision: 'allow' }, { reason: 'unavailable', after: opened.id }])

    await world.restart()
    expect((await inventory().getTask(finished.id)).id).toBe(finished.id)
    const again = inventory().subscribe(id)
    expect(stateOf((await again.next()).value)).toBe('WORKING')
    agent.release(id)
    expect(stateOf((await collect(again)).at(-1))).toBe('COMPLETED')
  })
})

describe.each(ERAS)('with MCP $name', (setup) => {
  const world = useMcpWorld(setup, patient)

  test('a tool call finishes, and a listening stream does not hold the gateway up', async () => {
    const mcp = await world.mcp('retail/storefront')
    await mcp.subscribe('file:///public/readme')
    const call = mcp.call('slow-count')
    await expect.poll(() => world.stock.ran).toContain('slow-count')
    const { exit } = await beginStop(world)
    world.stock.finishCount()
    expect(await call).toBe('counted')
    expect(await exit).toBe(0)
  })
})

describe('timing', () => {
  const world = useWorld({ config: patient })
  const nextCall = () => new Promise((resolve) => world.agents['retail/raw'].answerNext(resolve))
  const withShutdown = (shutdown) => startReplica(world, (config) => Object.assign(config, { shutdown }))

  test('during the delay the gateway is not ready, and serves on', async () => {
    const replica = await withShutdown({ delay: '10m' })
    const status = async (path) => (await replica.gateway.admin(path)).status
    expect(await status('/readyz')).toBe(200)
    replica.gateway.child.kill('SIGTERM')
    await expect.poll(() => status('/readyz')).toBe(503)
    expect(await status('/healthz')).toBe(200)
    expect((await replica.caller('retail/kiosk').send('retail/raw', message('run'))).status).toBe(200)
  })

  test('a stream whose task is not known yet ends only after its first event', async () => {
    const arrived = nextCall()
    const events = world.client('retail/kiosk', 'retail/raw').stream(message('run'))
    const first = events.next()
    const { response, event } = await arrived
    response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders()
    await expect.poll(() => world.gateway.metric('hopward_open_streams')).toBe(1)

    const { exit } = await beginStop(world)
    event({ task: task({ id: 'late' }) })
    expect((await first).value.task.id).toBe('late')
    await expect(events.next()).rejects.toThrow(/Subscribe again/)
    expect(await exit).toBe(0)
  })
})

describe.each(bindings)('at the timeout, over $name', (binding) => {
  const world = useWorld({ binding, config: (config) => Object.assign(config, { shutdown: { timeout: '200ms' } }) })

  test('a call is cut off, and the logs say that the gateway did it', async () => {
    const call = world.client('retail/storefront', 'retail/inventory').send(message('check-stock', { text: 'hold' }))
    const cut = expect(call).rejects.toThrow()
    await expect.poll(() => world.agents['retail/inventory'].received).toHaveLength(1)
    expect(await world.gateway.stop('SIGTERM')).toBe(0)
    await cut
    const [allowed, ...rest] = world.audit.records()
    expect(rest).toMatchObject([{ after: allowed.id, detail: expect.stringContaining('shutdown.timeout') }])
    expect(world.audit.outcomes(allowed.id)).toMatchObject([{ result: 'failed', reason: 'unavailable' }])
    expect(world.gateway.logs).toContainEqual(
      expect.objectContaining({ decision: allowed.id, why: 'the gateway stopped' }),
    )
  })
})
