// Calls arrive, grow, stall and end in any order. The model only adds up what each has been allowed to hold.
import fc from 'fast-check'
import { afterEach, beforeEach, expect, test, vi } from 'vitest'
import { BufferBudget } from '../../dist/protocols/http/buffer-budget.js'

const MIB = 1024 * 1024
const CAPACITY = 192 * MIB
const [LARGEST_REQUEST, LARGEST_REPLY] = [16 * MIB, 64 * MIB]
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at))
const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms)

beforeEach(() => vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] }))
afterEach(() => vi.useRealTimers())

/** A call whose peers send a body's next part at each `step`, unless the gateway has paused them. */
function open(budget, tenant, bodies, { caller = 'app', hop = 0 } = {}) {
  const lease = budget.lease({ tenant, caller, hop }, CAPACITY)
  const moves = bodies.flatMap(({ sizes, limit = LARGEST_REPLY }) => {
    const room = lease.room(limit)
    const grow = (size) => async (before) => {
      await room.grow(size)
      return before + size
    }
    return [...sizes.map((size) => ({ run: grow(size) })), { room, size: sizes.at(-1) }]
  })
  let whole = 0
  const call = {
    lease,
    bytes: 0,
    isWaiting: false,
    isOver: false,
    isCut: false,
    end() {
      Object.assign(call, { isOver: true, bytes: 0 })
      lease.end()
    },
    async step() {
      if (call.isOver || call.isWaiting) return
      const move = moves.shift()
      if (!move) return call.end()
      call.isWaiting = true
      if (move.run) call.bytes = await move.run(whole)
      else {
        await move.room.hold(move.size)
        whole += move.size
      }
      call.isWaiting = false
      if (call.isOver) call.bytes = 0
    },
  }
  lease.onOverdue = () => {
    call.isCut = true
    call.end()
  }
  return call
}

const reply = (...sizes) => [{ sizes: sizes.map((size) => size * MIB) }]

async function step(...calls) {
  for (const call of calls) {
    void call.step()
    await pass()
  }
}

/** No time passes, so nothing is cut. */
async function finish(calls, check = () => {}) {
  for (let round = 0; round < 12 * calls.length && calls.some(({ isOver }) => !isOver); round++) {
    for (const call of calls) void call.step()
    await pass()
    check()
  }
  expect(calls.map(({ isOver }) => isOver)).not.toContain(false)
}

const sizes = (most) =>
  fc
    .array(fc.integer({ min: 1, max: most }), { minLength: 1, maxLength: 3 })
    .map((all) => all.sort((a, b) => a - b).map((size) => size * MIB))
const request = sizes(LARGEST_REQUEST / MIB).map((sizes) => ({ sizes, limit: sizes.at(-1) }))
const bodies = fc.oneof(
  fc.tuple(fc.record({ sizes: sizes(24) })),
  fc.tuple(fc.record({ sizes: sizes(64) })),
  // A list keeps its request while it reads the replies.
  fc.tuple(request, fc.record({ sizes: sizes(48) })),
)
const event = fc.oneof(
  { weight: 3, arbitrary: fc.record({ bodies, tenant: fc.nat(5), caller: fc.nat(1), hop: fc.nat(2) }) },
  { weight: 4, arbitrary: fc.record({ stepped: fc.nat() }) },
  { weight: 2, arbitrary: fc.record({ wait: fc.constantFrom(300, 1300, 11_000) }) },
  fc.record({ lean: fc.boolean() }),
  fc.record({ left: fc.nat() }),
)

test.each([
  ['first calls', 0, CAPACITY],
  ['chains', 2, 1.5 * CAPACITY],
])('the bodies of %s stay within the budget, and all finish if their peers go on', (_, hops, bound) =>
  fc.assert(
    fc.asyncProperty(fc.array(event, { minLength: 10, maxLength: 50, size: 'max' }), async (events) => {
      const budget = new BufferBudget()
      const calls = []
      const check = () => expect(calls.reduce((sum, { bytes }) => sum + bytes, 0)).toBeLessThanOrEqual(bound)
      for (const { bodies, tenant, caller, hop, stepped, wait, lean, left } of events) {
        if (bodies) calls.push(open(budget, `t${tenant}`, bodies, { caller: `c${caller}`, hop: Math.min(hop, hops) }))
        if (bodies) void calls.at(-1).step()
        else if (stepped !== undefined) void calls[stepped % calls.length]?.step()
        else if (left !== undefined) calls[left % calls.length]?.end()
        else if (lean !== undefined) budget.isLean = () => lean
        await pass(wait)
        check()
      }
      await finish(calls, check)
      const { shared, reserved, borrowed, queue } = budget
      expect([shared.bytes, shared.replies, reserved.bytes, borrowed.bytes, queue.size]).toEqual([0, 0, 0, 0, 0])
      vi.clearAllTimers()
    }),
    { seed: 14, numRuns: 150 },
  ),
)

test('the values of streams that never end stay within the budget, and keep no reply waiting', () => {
  const size = (most) => fc.integer({ min: 1, max: most * 4 }).map((quarters) => (quarters * MIB) / 4)
  const stream = fc.record({ tenant: fc.nat(2), caller: fc.nat(1), body: size(16), values: size(6) })
  return fc.assert(
    fc.asyncProperty(fc.array(stream, { minLength: 5, maxLength: 40, size: 'max' }), async (streams) => {
      const budget = new BufferBudget()
      let kept = 0
      for (const { tenant, caller, body, values } of streams) {
        const lease = budget.lease({ tenant: `t${tenant}`, caller: `c${caller}` }, CAPACITY)
        const room = lease.room(body, 'requests')
        let hasArrived = false
        void Promise.resolve(room.hold(body)).then(() => (hasArrived = true))
        await pass()
        if (hasArrived && lease.charge(values)) kept += values
        else lease.end()
        room.release()
      }
      expect(kept).toBeLessThanOrEqual(CAPACITY / 2)
      await finish(times(3, (at) => open(budget, `t${at}`, reply(64))))
    }),
    { seed: 14, numRuns: 100 },
  )
})

test('a burst of alike requests with many values is served, whatever their replies need', () => {
  const kib = (min, max) => fc.integer({ min, max }).map((size) => size * 1024)
  const burst = { count: fc.integer({ min: 10, max: 150 }), body: kib(20, 600), values: kib(300, 6000) }
  return fc.assert(
    fc.asyncProperty(fc.record({ ...burst, answer: kib(10, 20_000), apart: fc.nat(20) }), async (load) => {
      const { count, body, values, answer, apart } = load
      const budget = new BufferBudget()
      const lease = () => budget.lease({ tenant: 'north', caller: 'app' }, CAPACITY)
      const outcomes = []
      // A stream that stays open.
      lease().charge(64 * 1024)
      async function send(call) {
        const request = call.room(body, 'requests')
        await request.hold(body)
        const room = call.charge(values) || call.chargeLater(values)
        await room
        request.release()
        await new Promise((resolve) => setTimeout(resolve, 100))
        if (room) await call.room(LARGEST_REPLY).hold(answer)
        outcomes.push(room ? 'served' : 'refused')
        call.end()
      }
      for (const call of times(count, lease)) {
        void send(call)
        await pass(apart)
      }
      await pass(25_000)
      expect(outcomes).toEqual(times(count, () => 'served'))
      vi.clearAllTimers()
    }),
    { seed: 14, numRuns: 30 },
  )
})

test("a plain request gets a reservation although its caller's open streams fill the share with values", async () => {
  const budget = new BufferBudget()
  const lease = () => budget.lease({ tenant: 'north', caller: 'app' }, CAPACITY)
  while (lease().charge(3.5 * MIB));
  let hasRoom = false
  const waiting = lease().room(MIB, 'requests').hold(MIB)
  void waiting.then(() => (hasRoom = true))
  await pass(11_000)
  expect(hasRoom).toBe(true)
})

test('replies that shrank before the budget turned lean finish, although a newcomer is first in line', async () => {
  const budget = new BufferBudget()
  const slow = ['north', 'south'].map((tenant) => open(budget, tenant, reply(18, 19)))
  const [east, west] = ['east', 'west'].map((tenant) => open(budget, tenant, reply(20)))
  await step(...slow, east)
  await pass(1300)
  await finish([east])
  expect(slow.map(({ lease }) => lease.isShrunk)).toEqual([true, true])
  budget.isLean = () => true
  await step(west)
  await finish([...slow, west])
})

test.each([
  ['shrinks', 20, false],
  ['is cut', 60, true],
])("a stalled reply of a later hop %s for another tenant's chain", async (_, size, isCut) => {
  const budget = new BufferBudget()
  const firsts = ['north', 'south'].map((tenant) => open(budget, tenant, reply(20)))
  const [stalled, other] = [
    open(budget, 'north', reply(size), { hop: 1 }),
    open(budget, 'south', reply(60), { hop: 1 }),
  ]
  await step(...firsts, stalled, other)
  expect(other.isWaiting).toBe(true)
  await pass(11_000)
  await finish([other])
  expect([stalled, ...firsts].map((call) => call.isCut)).toEqual([isCut, false, false])
})

test("a reply is overdue for its peers' time, and not for the gateway's", async () => {
  const budget = new BufferBudget()
  budget.isLean = () => true
  const [large, other] = ['north', 'south'].map((tenant) => open(budget, tenant, reply(60)))
  await step(large, other)
  let giveTurn
  const turns = new Promise((resolve) => (giveTurn = resolve))
  vi.spyOn(large.lease.tenant.reservedTurns, 'next').mockReturnValue(turns)
  void large.lease.next()
  await pass(60_000)
  giveTurn()
  await pass(9000)
  expect(large.isCut).toBe(false)
  await pass(2000)
  expect([large.isCut, other.isWaiting]).toEqual([true, false])
})

test('a pause of the process makes no reply overdue', async () => {
  const budget = new BufferBudget()
  budget.isLean = () => true
  const [large, other] = ['north', 'south'].map((tenant) => open(budget, tenant, reply(60)))
  await step(large, other)
  const { now } = performance
  const paused = vi.spyOn(performance, 'now').mockImplementation(() => now.call(performance) + 60_000)
  await pass(1000)
  paused.mockRestore()
  expect([large.isCut, other.isWaiting]).toEqual([false, true])
})

test("requests that fill their caller's share leave room for their values", async () => {
  const budget = new BufferBudget()
  const lease = () => budget.lease({ tenant: 'north', caller: 'app' }, CAPACITY)
  const [body, values] = [60 * 1024, MIB / 2]
  // A stream that stays open.
  lease().charge(values)
  const calls = times(660, lease)
  const arrivals = calls.map((call) => call.room(body, 'requests').hold(body))
  let served = 0
  calls.forEach(async (call, at) => {
    await arrivals[at]
    if (!call.charge(values)) await call.chargeLater(values)
    served++
    call.end()
  })
  await pass()
  expect(served).toBe(calls.length)
})

test.each([1, 5])("the waiting replies of %i tenants do not use up another's places", (count) => {
  const budget = new BufferBudget()
  const waiting = (tenant, replies) => {
    const lease = budget.lease({ tenant, caller: 'app' }, CAPACITY)
    times(replies, () => lease.countWaiting('replies', 1))
    return lease
  }
  const crowds = times(count, (at) => waiting(`t${at}`, 1600))
  expect(waiting('south', count === 1 ? 150 : 16).isCrowded).toBe(false)
  for (const crowd of crowds) expect(crowd.isCrowded).toBe(true)
})

test('a burst of requests has fewer places while thousands of calls are open', () => {
  const budget = new BufferBudget()
  const lease = budget.lease({ tenant: 'north', caller: 'app' }, CAPACITY)
  times(600, () => lease.countWaiting('requests', 1))
  expect(lease.isCrowded).toBe(false)
  budget.openCalls = () => 3000
  expect(lease.isCrowded).toBe(true)
})
