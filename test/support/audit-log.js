import { readFileSync } from 'node:fs'
import { vi } from 'vitest'
import { hopward } from './cli.js'

export function auditLog(file) {
  const text = () => readFileSync(file, 'utf8')
  const lines = () =>
    text()
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line))
  /** The decisions. */
  const records = () => lines().filter(({ kind }) => kind === undefined)
  const outcomes = (id) => lines().filter(({ kind, decisionId }) => kind === 'outcome' && decisionId === id)

  /** Waits for the record with this id, or for one that passes this test. */
  const find = (wanted) =>
    vi.waitUntil(() => records().find(typeof wanted === 'function' ? wanted : (record) => record.id === wanted), {
      timeout: 10_000,
      interval: 10,
    })

  /** Waits for the first outcome of the call that this decision allowed. */
  const outcome = (id) => vi.waitUntil(() => outcomes(id)[0], { timeout: 10_000, interval: 10 })

  return { text, records, find, outcomes, outcome }
}

/** Saves a running gateway's public keys. Gives what `audit verify --json` then says of files, and its exit `code`. */
export async function verifierOf(world) {
  const jwks = world.write('jwks.json', (await world.caller().request('/.well-known/jwks.json')).text)
  return async (...args) => {
    const { code, stdout } = await hopward(['audit', 'verify', ...args, '--jwks', jwks, '--json'])
    return { code, ...JSON.parse(stdout) }
  }
}

export const lastHead = ({ logs }) => logs.findLast(({ message }) => message === 'audit checkpoint').head
