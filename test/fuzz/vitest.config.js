import { randomInt } from 'node:crypto'
import usual from '../vitest.config.js'

const { FUZZ_RUNS = '50000', FUZZ_SEED = String(randomInt(2 ** 31)) } = process.env
console.log(`To repeat this run, set FUZZ_RUNS=${FUZZ_RUNS} FUZZ_SEED=${FUZZ_SEED}`)

export default {
  ...usual,
  test: {
    ...usual.test,
    include: ['test/fuzz/*.test.js'],
    testTimeout: 0,
    env: { ...usual.test.env, FUZZ_RUNS, FUZZ_SEED },
  },
}
