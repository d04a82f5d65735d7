import { once } from 'node:events'
import { describe, expect, test } from 'vitest'
import { envelope } from '../../support/caller.js'
import { message } from '../../support/messages.js'
import { task } from '../../support/raw-agent.js'
import { useWorld } from '../../support/world.js'
import { FORBIDDEN, onlyRawAgent, sendBody, trusting, underLoad } from './mixed-load.js'
import { AGENT, callerOver, PROTOCOLS, readReply } from './protocols.js'

const KIB = 1024
const MIB = 1024 * KIB
const times = (count, make) => Array.from({ length: count }, make)
const worldWith = (limits) => useWorld({ policy: onlyRawAgent, config: (config) => Object.assign(config, { limits }) })

describe.each(PROTOCOLS)('slow callers over %s', (protocol) => {
  const world = worldWith({ bodyTimeout: '2s', readerTimeout: '1s' })

  test('senders that drip get 408, readers that stop are dropped, and the others are served', async () => {
    const agent = world.agents[AGENT]
    const slow = await callerOver(protocol, world, 'retail/kiosk')
    const artifact = { artifactId: 'a', parts: [{ text: 'x'.repeat(64 * KIB) }] }
    let dropped = 0
    async function flood({ event, response }) {
      const first = task()
      const closed = once(response, 'close').then(() => dropped++)
      event({ task: first })
      for (let sent = 0; sent < 1000 && !response.destroyed; sent++) {
        if (!event({ artifactUpdate: { taskId: first.id, contextId: first.contextId, artifact } }))
          await Promise.race([once(response, 'drain'), closed])
      }
    }
    async function drip() {
      const { sink, head } = slow.begin({ headers: { 'content-length': 10_000 } })
      sink.write(sendBody({}, FORBIDDEN))
      const timer = setInterval(() => sink.write(' '), 200)
      return (await head.finally(() => clearInterval(timer))).status
    }
    async function stopReading() {
      const { sink, head } = slow.begin()
      sink.end(envelope('SendStreamingMessage', { message: message('run') }))
      const { status, body } = await head
      body.on('error', () => {})
      return status
    }

    const load = await underLoad(world, async () => {
      agent.answerAlways((call) => (call.body.method === 'SendStreamingMessage' ? flood(call) : trusting(call)))
      const [senders, readers] = await Promise.all([Promise.all(times(40, drip)), Promise.all(times(4, stopReading))])
      expect(senders).toEqual(times(40, () => 408))
      expect(readers).toEqual(times(4, () => 200))
      await expect.poll(() => dropped).toBe(4)
      await expect.poll(() => world.gateway.metric('hopward_open_streams')).toBe(0)
    })
    expect(load.failures).toEqual([])
  })
})

describe('with room for three large bodies', () => {
  const world = worldWith({ maxBodyBytes: MIB, maxReplyBytes: MIB, maxBufferedBytes: 3 * MIB })
  const large = (id) => sendBody({ text: 'x'.repeat(MIB - 2 * KIB) }, id)

  /** Sends all but the last byte of more bodies than fit. */
  const stall = (caller) =>
    times(4, () => large()).map((body) => {
      const { sink, head } = caller.begin({ headers: { 'content-length': body.length } })
      head.catch(() => {})
      sink.write(body.slice(0, -1))
      return { finish: () => sink.end(body.slice(-1)) && readReply(head), abort: () => sink.destroy() }
    })

  async function finish(caller, uploads, note) {
    for (const reply of await Promise.all(uploads.map((upload) => upload.finish())))
      expect(note(caller.name, reply)).toBe('served')
  }

  test.each(PROTOCOLS)('over %s uploads wait, small calls go on, and the room comes back', async (protocol) => {
    const [kiosk, batch] = await Promise.all(
      ['retail/kiosk', 'retail/batch'].map((name) => callerOver(protocol, world, name)),
    )
    const load = await underLoad(world, async ({ note, served }) => {
      const [ofBatch, ofKiosk] = [stall(batch), stall(kiosk)]
      await served()
      // Until they have been sent in full, these may be behind another upload of their tenant.
      const finished = finish(kiosk, ofKiosk, note)
      await served()
      for (const upload of ofBatch) upload.abort()
      await finished
      await finish(batch, stall(batch), note)
    })
    expect(load.failures).toEqual([])
  })

  test.each(PROTOCOLS)('over %s a crowd of large bodies and replies is served in turn', async (protocol) => {
    const names = ['retail/kiosk', 'retail/batch', 'acme/buyer']
    const [kiosk, batch, stranger] = await Promise.all(names.map((name) => callerOver(protocol, world, name)))
    const metadata = { filler: 'x'.repeat(MIB - 2 * KIB) }
    const load = await underLoad(world, async ({ note }) => {
      world.agents[AGENT].answerAlways((call) =>
        call.body.params.message?.parts[0].text === 'large reply'
          ? call.result({ task: task({ metadata }) })
          : trusting(call),
      )
      async function send(caller, body) {
        expect(note(caller.name, await caller.post(body, { statesLength: caller === kiosk }))).toBe('served')
      }
      async function intrude() {
        expect((await stranger.post(large(FORBIDDEN))).status).toBe(404)
      }
      const crowd = [kiosk, batch].flatMap((caller) => [
        ...times(12, () => send(caller, large())),
        ...times(12, () => send(caller, sendBody({ text: 'large reply' }))),
      ])
      await Promise.all([...crowd, ...times(8, intrude)])
    })
    expect(load.failures).toEqual([])
  })
})
