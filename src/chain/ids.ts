import { latest } from '../core/collections.js'
import { randomHex } from '../core/random.js'

const uuidTime = latest((now: number) => now.toString(16).padStart(12, '0').replace(/^.{8}/, '$&-'))
const shortTime = latest((now: number) => now.toString(36))

/** A version 7 UUID. Decisions have version 4, so `revoke` can tell when it is given one of those. */
export const newChainId = (now: number) => `${uuidTime(now)}-7${randomHex(3)}-8${randomHex(3)}-${randomHex(12)}`

/** Short, because a ticket holds one for each hop. It starts with the time, so that the store appends its flags. */
export const newWorkId = (now: number) => shortTime(now) + randomHex(14)

export const timeOfWork = (id: string) => Number.parseInt(id.slice(0, -14), 36)
