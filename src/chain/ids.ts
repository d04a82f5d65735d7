import { randomUUID } from 'node:crypto'

/** A version 7 UUID. Decisions have version 4, so `revoke` can tell when it is given one of those. */
export function newChainId(now: number): string {
  const time = now.toString(16).padStart(12, '0')
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`
}

export const isChainId = (text: string) => /^[\da-f]{8}-[\da-f]{4}-[78][\da-f]{3}-[\da-f]{4}-[\da-f]{12}$/.test(text)

/** Short, because a ticket holds one for each hop. It starts with the time, so that the store appends its flags. */
export function newWorkId(now: number): string {
  const random = randomUUID()
  return now.toString(36) + random.slice(0, 8) + random.slice(-6)
}

export const timeOfWork = (id: string) => Number.parseInt(id.slice(0, -14), 36)
