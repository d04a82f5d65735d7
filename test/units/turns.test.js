import { expect, onTestFinished, test, vi } from 'vitest'
import { COSTS, nextBatch, noteConnection, Turns } from '../../dist/core/turns.js'
import { readInTurn } from '../../dist/protocols/http/reading.js'

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at))

test("a burst of one tenant's calls keeps its order, and another tenant's call does not wait for it", async () => {
  const [busy, quiet] = [new Turns(), new Turns()]
  const done = []
  const burst = times(1000, async (at) => {
    await busy.take(COSTS.call)
    done.push(at)
  })
  await nextBatch()
  expect(quiet.take(COSTS.call)).toBeUndefined()
  expect(done.length).toBeLessThanOrEqual(128)
  await Promise.all(burst)
  expect(done).toEqual(times(1000, (at) => at))
  await nextBatch()
  expect(busy.take(COSTS.call)).toBeUndefined()
})

test('slices go round the tenants, however many each has waiting', async () => {
  const tenants = { a: new Turns(), b: new Turns(), c: new Turns() }
  let order = ''
  const slice = async (name) => {
    await tenants[name].next()
    order += name
  }
  await Promise.all([...'aaaaabbc'].map(slice))
  expect(order).toBe('abcabaaa')
})

test('waiting work goes on although connections never stop coming', async () => {
  let isOver = false
  const work = new Turns().next().then(() => {
    isOver = true
  })
  let accepted = 0
  for (; !isOver; accepted++) {
    noteConnection()
    await new Promise(setImmediate)
  }
  await work
  expect(accepted).toBeGreaterThan(0)
})

test('connections that never stop coming leave waiting work about half of the time', async () => {
  let now = Math.ceil(performance.now())
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now)
  onTestFinished(() => clock.mockRestore())
  const turns = new Turns()
  let slices = 0
  const work = Promise.all(times(200, () => turns.next().then(() => slices++)))
  let accepted = 0
  for (; slices < 200; accepted++, now++) {
    noteConnection()
    await new Promise(setImmediate)
  }
  await work
  expect(accepted).toBeGreaterThan(300)
  expect(accepted).toBeLessThan(500)
})

test("a large body waits for only one of another tenant's", async () => {
  const wires = { a: { turns: new Turns(), keepRoomUntil() {} }, b: { turns: new Turns(), keepRoomUntil() {} } }
  let order = ''
  function* reading(name) {
    order += name
    yield
    order += name
  }
  await Promise.all([...'aaab'].map((name) => readInTurn(wires[name], Buffer.alloc(100_000), reading(name))))
  expect(order).toBe('aabbaaaa')
})
