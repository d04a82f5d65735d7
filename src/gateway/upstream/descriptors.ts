// The process's descriptors for connections to upstreams, so that these never eat into the reserve.
import { socketsPerSide } from '../../core/file-limit.js'

const WAIT_MS = 5000

const holders = new Set<object>()
const waiting = new Map<object, { timer: NodeJS.Timeout; granted(): void }>()

/** Each closes its longest idle connection, and says whether it had one. */
const idleClosers: (() => boolean)[] = []

const isFull = () => holders.size >= socketsPerSide()

export const isAwaited = () => waiting.size > 0

export const onShortage = (closeIdle: () => boolean) => void idleClosers.push(closeIdle)

function makeRoom(): void {
  while (isFull() && idleClosers.some((closeIdle) => closeIdle()));
}

/** For a connection that cannot wait. Calls are capped below the descriptors, so an idle one has made way. */
export function claimDescriptor(holder: object): void {
  makeRoom()
  holders.add(holder)
}

/** Calls `done` once `holder` has one, which is at once unless all are in use. */
export function takeDescriptor(holder: object, done: (error?: Error) => void): void {
  if (!holders.has(holder)) makeRoom()
  if (holders.has(holder) || !isFull()) {
    holders.add(holder)
    done()
    return
  }
  const timer = setTimeout(() => {
    waiting.delete(holder)
    done(new Error('the limit on open files leaves no room for another connection to an upstream'))
  }, WAIT_MS)
  waiting.set(holder, { timer, granted: done })
}

export function giveBack(holder: object): void {
  clearTimeout(waiting.get(holder)?.timer)
  waiting.delete(holder)
  if (!holders.delete(holder) || isFull()) return
  const [first] = waiting
  if (!first) return
  const [next, { timer, granted }] = first
  clearTimeout(timer)
  waiting.delete(next)
  holders.add(next)
  granted()
}
