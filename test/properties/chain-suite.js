import { expect, onTestFinished, test } from 'vitest'
import { PuppetWorld } from '../support/puppet-world.js'
import { policyWithout, SUBJECTS } from './chain-network.js'
import { ChainRun } from './chain-run.js'

// CHAIN_SEED=7 repeats one history, and CHAIN_RUNS=50 plays that many, with the seeds that follow.
const FIRST_SEED = Number(process.env.CHAIN_SEED ?? 1)
const SEEDS = Array.from({ length: Number(process.env.CHAIN_RUNS ?? 1) }, (_, at) => FIRST_SEED + at)

const each = (outcome, causes) => causes.map((why) => `${outcome} (${why})`)

/** A history that seldom meets one of these proves little about it. */
const AT_LEAST = 3
const OUTCOMES = [
  ...['send', 'follow-up', 'get', 'subscribe', 'cancel', 'list', 'tools/call'].flatMap((operation) =>
    ['allowed', 'chain_ended', 'revoked'].map((outcome) => `${operation}: ${outcome}`),
  ),
  ...['send', 'follow-up', 'get', 'subscribe', 'cancel', 'tools/call'].map((name) => `${name}: task_not_found`),
  ...each('allowed', ['live ticket', 'ended ticket', 'revoked ticket', 'revoked task', 'outlives its task']),
  ...each('allowed', ['withdrawn link', 'restored link', 'shared session', "a revoked person's later chain"]),
  ...each('task_not_found', ['task of other caller', 'task of other origin', 'task of other tenants', 'missing']),
  ...each('task_not_found', ['session of other opener', 'session of other origin', 'session of other tenants']),
  ...each('chain_ended', ['finished in a reply', 'finished in an event', 'finished in a list']),
  ...each('chain_ended', ['answered with a message', 'answered with an error', 'cancelled', 'cancelled above']),
  ...each('revoked', ['the ticket', 'the task', 'the person']),
  ...each('chain_invalid', ["another agent's ticket", 'not from a send']),
  ...each('denied', ['earlier link: deny', 'earlier link: never', 'earlier link: subject']),
  ...each('not_allowed', ['earlier link: allow', 'earlier link: payers']),
  'not_delegable (earlier link: mayCall)',
]

/** `deployment(seed)` gives the `store` and the number of `replicas`. */
export function chainProperties(deployment = () => ({})) {
  const tally = {}

  test.each(SEEDS)('every call of random history %i ends as the model says', { timeout: 180_000 }, async (seed) => {
    const world = await PuppetWorld.create({ policy: policyWithout([]), ...deployment(seed) })
    onTestFinished(() => world.stop())
    await world.serve()
    const run = new ChainRun(world, seed)
    // Reloads, commands and restarts each take as long as a hundred calls, so their number is fixed.
    try {
      await run.calls(350)
      await run.revoke(4)
      await run.calls(150)
      await run.reload('mayCall', 'deny')
      await run.calls(200)
      await run.reload('allow', 'never')
      await run.calls(100)
      await run.restart()
      await run.calls(100)
      await run.reload('payers', 'subject')
      await run.calls(100)
      await run.reload()
      await run.calls(100)
      await run.revoke(4)
      await run.calls(100)
      await run.revokePerson(SUBJECTS[0])
      await run.calls(200)
    } catch (error) {
      if (error.story) error.message += `\nWith CHAIN_SEED=${seed}, after:\n${error.story}`
      throw error
    }
    for (const [outcome, count] of Object.entries(run.tally)) tally[outcome] = (tally[outcome] ?? 0) + count
  })

  test('the histories met every kind of outcome', () => {
    expect(OUTCOMES.filter((outcome) => !(tally[outcome] >= AT_LEAST))).toEqual([])
  })
}
