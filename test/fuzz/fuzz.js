import fc from 'fast-check'
import { expect } from 'vitest'
import { runsOf } from '../support/thoroughness.js'

function setting(name, usual) {
  const value = Number(process.env[name] ?? usual)
  if (!Number.isSafeInteger(value) || value < 1) throw new Error(`${name} must be a positive whole number`)
  return value
}
const runs = setting('FUZZ_RUNS', runsOf(2000))
const seed = setting('FUZZ_SEED', 1)

/**
 * Runs `check` on generated input; a slow one takes only a `share` of the runs. It returns whether the input was
 * accepted, and `accepted` is the least share that must be, since refusing everything satisfies most properties.
 */
export async function fuzz(arbitrary, check, { share = 1, accepted = 0.02 } = {}) {
  const numRuns = Math.ceil(runs * share)
  let count = 0
  const property = fc.asyncProperty(arbitrary, async (input) => {
    if (await check(input)) count++
  })
  await fc.assert(property, { seed, numRuns })
  if (process.env.FUZZ_RUNS)
    process.stdout.write(`${expect.getState().currentTestName}: ${count} of ${numRuns} accepted\n`)
  expect(count / numRuns, 'the share of input that was accepted').toBeGreaterThanOrEqual(accepted)
}

/** Text made of these pieces. */
export const textOf = (pieces, maxLength = 8) =>
  fc.array(fc.constantFrom(...pieces), { maxLength }).map((chosen) => chosen.join(''))

/** Up to three places, each with how much to cut there and what to put in. */
export const edits = (insertion) =>
  fc.array(fc.tuple(fc.noBias(fc.nat()), fc.nat(2), insertion), { minLength: 1, maxLength: 3 })

export const edit = (text, changes) =>
  changes.reduce((now, [place, cut, insertion]) => {
    const at = place % (now.length + 1)
    return now.slice(0, at) + insertion + now.slice(at + cut)
  }, text)

export const spoilt = (texts, pieces) =>
  fc.tuple(texts, edits(fc.constantFrom('', ...pieces))).map(([text, changes]) => edit(text, changes))

export const byteEdits = edits(fc.string({ unit: fc.nat(255).map((code) => String.fromCharCode(code)), maxLength: 2 }))

export const editBytes = (bytes, changes) => Buffer.from(edit(bytes.toString('latin1'), changes), 'latin1')

/** The result, or undefined if it throws. */
export function attempt(action) {
  try {
    return action()
  } catch {
    return undefined
  }
}
