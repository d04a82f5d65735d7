// The process's descriptors for HTTP connections to upstreams, so that these never eat into the reserve.
import { socketsPerSide } from '../../core/file-limit.js'

const WAIT_MS = 5000

const holders = new Set<object>()
const waiting = new Map<object, { timer: NodeJS.Timeout; granted(): void }>()

export const isFull = () => holders.size >= socketsPerSide()

export const isAwaited = () => waiting.size > 0

/** Calls `done` once `holder` has one, which is at once unless all are in use. */
export function takeDescriptor(holder: object, done: (error?: Error) => void): void {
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
  if (!holders.delete(holder)) return
  const [first] = waiting
  if (!first) return
  const [next, { timer, granted }] = first
  clearTimeout(timer)
  waiting.delete(next)
  holders.add(next)
  granted()
}
