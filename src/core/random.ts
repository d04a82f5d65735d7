import { randomBytes } from 'node:crypto'

let pool = ''
let used = 0

/** Drawn in bulk, because each call for random bytes costs more than making an id of them. */
export function randomHex(digits: number): string {
  if (used + digits > pool.length) {
    pool = randomBytes(3072).toString('hex')
    used = 0
  }
  used += digits
  return pool.slice(used - digits, used)
}
