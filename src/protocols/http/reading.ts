import { entry } from '../../core/collections.js'
import type { Refusal } from '../../core/refusal.js'
import { Tally } from '../../core/tally.js'
import { inTurns, type Sliced } from '../../core/turns.js'
import { NO_ROOM } from './read-body.js'
import type { Wire } from './wire.js'

const ONE_SLICE = 64 * 1024
const UNCOUNTED_WEIGHT = 16 * 1024
const ignore = () => {}

/** The last reading in each class of sizes. A class spans a factor of eight. */
const queues: Promise<void>[] = []
/** The same for each tenant, which has one body at a time in each of those queues. */
const tenantQueues = new WeakMap<object, Promise<void>[]>()

/**
 * The values of a body can take many times its size, so bodies are read one after another. None waits for a much
 * larger one, and each keeps its room until it has been read, even if its caller has left.
 */
export function readInTurn<T>(wire: Wire, body: Buffer, work: Sliced<T>): Promise<T> | T {
  const { turns } = wire
  if (body.length <= ONE_SLICE) return inTurns(work, turns)
  const sizeClass = Math.floor(Math.log2(body.length) / 3)
  const own = entry(tenantQueues, turns.tenant, () => [])
  const read = enqueue(own, sizeClass, () => enqueue(queues, sizeClass, () => inTurns(work, turns)))
  wire.keepRoomUntil(read.then(ignore, ignore))
  return read
}

function enqueue<T>(last: Promise<void>[], sizeClass: number, work: () => Promise<T> | T): Promise<T> {
  const done = Promise.resolve(last[sizeClass]).then(work)
  last[sizeClass] = done.then(ignore, ignore)
  return done
}

type Reading<T> = (tally: Tally) => Sliced<T>

/** A request's values last as long as its call, so they are charged to it. */
export function readRequest<T>(wire: Wire, body: Buffer, reading: Reading<T>): Promise<T | Refusal> | T | Refusal {
  const tally = new Tally()
  const read = readInTurn(wire, body, reading(tally))
  const charged = (value: T) =>
    tally.weight <= UNCOUNTED_WEIGHT || wire.charge(tally.weight) ? value : readLater(wire, body, tally.weight, reading)
  return read instanceof Promise ? read.then(charged) : charged(read)
}

/** Values that have no room are let go, and made again once they have. */
async function readLater<T>(wire: Wire, body: Buffer, weight: number, reading: Reading<T>): Promise<T | Refusal> {
  if (wire.isCrowded || !(await wire.chargeLater(weight))) return NO_ROOM
  return readInTurn(wire, body, reading(new Tally()))
}
