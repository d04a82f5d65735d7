import fc from 'fast-check'
import { expect, test } from 'vitest'
import { createKeyFile } from '../../dist/chain/key-file.js'
import { LEDGER, ordersFor, PAYMENTS, send, useHandlesWorld } from '../support/handles.js'
import { reservePort } from '../support/loopback.js'
import { callerThrough } from '../support/outbound.js'
import { toYaml } from '../support/world.js'

// HANDLE_SEED=7 plays another history.
const SEED = Number(process.env.HANDLE_SEED ?? 1)
const [CALLERS, ROUNDS, MOVES] = [6, 3, 16]
const KINDS = ['start', 'follow', 'follow', 'turn down', 'join', 'poll', 'finish', 'cancel', ...Array(7).fill('work')]

const move = fc.record({ kind: fc.constantFrom(...KINDS), task: fc.nat(), handle: fc.nat(), replica: fc.nat() })

/** With `store`, the agent calls through either of two replicas. */
export function handleProperties(store) {
  const entries = []
  const world = useHandlesWorld({
    async config(config) {
      entries.push(config.outbound[PAYMENTS])
      if (!store) return
      await createKeyFile(world.path('keys.json'))
      Object.assign(config, { store: store(), keys: 'keys.json' })
    },
  })

  async function startReplica() {
    entries[1] = { ...entries[0], port: await reservePort() }
    const own = { listen: { port: await reservePort() }, dataDir: 'replica', audit: { file: 'replica.jsonl' } }
    const config = { ...world.config, ...own, outbound: { [PAYMENTS]: entries[1] } }
    return world.startGateway(world.write('replica.yaml', toYaml(config)))
  }

  /** The model: a task has the handles that came with calls about it, and the chain of the last send that it took up. */
  async function play({ origin, tasks }, { kind, ...picks }, met) {
    const one = tasks.slice(-2)[picks.task % Math.min(tasks.length, 2)]
    const sendInNewChain = async (options) => {
      const orders = await ordersFor(world, origin)
      const sent = await send(world, orders.caller(), PAYMENTS, options)
      expect(sent.reason).toBeUndefined()
      return { id: sent.task, chain: orders.chainId, orders, handle: sent.headers.baggage }
    }
    if (!one || kind === 'start' || (one.ended && kind !== 'work' && kind !== 'poll')) {
      const sent = await sendInNewChain()
      return void tasks.push({ ...sent, handles: [sent.handle], last: 'start' })
    }
    if (kind === 'work') {
      const baggage = one.handles[picks.handle % one.handles.length]
      const agent = callerThrough(entries[picks.replica % entries.length], { baggage })
      const { reason, chainId } = await send(world, agent, LEDGER)
      expect({ reason, chainId }, `after ${one.last}`).toEqual(
        one.ended ? { reason: 'chain_ended' } : { chainId: one.chain },
      )
      return void met.add(one.last)
    }
    one.last = kind
    if (kind === 'poll' || kind === 'cancel') {
      const { reason } = await one.orders
        .caller()
        .rpc(PAYMENTS, kind === 'poll' ? 'GetTask' : 'CancelTask', { id: one.id })
      expect(reason).toBeUndefined()
      one.handles.push(
        world.agents[PAYMENTS].requests.findLast(({ text }) => text?.includes(`"id":"${one.id}"`)).headers.baggage,
      )
      one.ended ||= kind === 'cancel'
      return
    }
    const answer = { follow: 'WORKING', 'turn down': 'error', finish: 'COMPLETED', join: `join ${one.id}` }[kind]
    const sent = await sendInNewChain({ answer, taskId: kind === 'join' ? undefined : one.id })
    one.handles.push(sent.handle)
    one.ended = kind === 'finish'
    if (kind !== 'turn down') one.chain = sent.chain
  }

  test('under concurrent callers, follow-ups and restarts, every call lands in the right chain', {
    timeout: 120_000,
  }, async () => {
    const origins = ['retail/kiosk', 'retail/storefront']
    const callers = Array.from({ length: CALLERS }, (_, at) => ({ origin: origins[at % 2], tasks: [] }))
    const moves = fc.sample(fc.noBias(move), { seed: SEED, numRuns: CALLERS * ROUNDS * MOVES })
    const met = new Set()
    for (let round = 0; round < ROUNDS; round++) {
      if (round > 0) await world.restart()
      const replica = store && (await startReplica())
      try {
        await Promise.all(
          callers.map(async (caller) => {
            for (const next of moves.splice(0, MOVES)) await play(caller, next, met)
          }),
        )
      } finally {
        await replica?.stop()
      }
    }
    expect([...met].sort()).toEqual(['cancel', 'finish', 'follow', 'join', 'poll', 'start', 'turn down'])
  })
}
