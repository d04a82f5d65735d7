// The part of the tour in which people are behind the chains.
import { INTERN, PORTAL, TREASURER } from './agents.js'
import type { Action, Call, Step } from './steps.js'

const ASSISTANT = 'finance/assistant'
const target = `${ASSISTANT}/settle`
const WHOLE_WAY = ['allow', 'allow', 'allow', 'allow']
const LARGE_PAYMENT = `$20000 booked for ${TREASURER} (staff, treasury)`

const by = (person: string, does: Action, expect: string[], answer?: string): Call => ({
  as: PORTAL,
  person,
  does,
  expect,
  answer,
})
const settle = (input: Record<string, unknown>): Action => ({ kind: 'send', target, input })
const held = (order: string): Action => ({ kind: 'hold', order, target, input: { amount: 80 } })

export const PEOPLE_STEPS: Step[] = [
  {
    title: 'The person behind the chain',
    story:
      'A treasurer and an intern sign in to the same web app, and each asks for a payment of $20,000. The agents ' +
      'are the same, but three hops down the policy wants someone from treasury. The ledger learns who asked. ' +
      'Nobody changed the payables agent for this: it holds no credential, and OpenTelemetry carries its chain.',
    calls: [
      by(TREASURER, settle({ amount: 20_000 }), WHOLE_WAY, LARGE_PAYMENT),
      by(INTERN, settle({ amount: 20_000 }), ['allow', 'allow', 'missing_person']),
    ],
  },
  {
    title: 'Shared agents, separate tasks',
    story:
      'These agents carelessly remember their last task, whoever it was for, and look it up when asked. ' +
      'That works for the treasurer, whose task it was. The intern finds nothing at any hop.',
    calls: [
      by(TREASURER, settle({ lastTaskAt: 'finance/bank' }), ['allow', 'allow', 'allow'], LARGE_PAYMENT),
      by(INTERN, { kind: 'getTask', agent: ASSISTANT }, ['task_not_found']),
      by(INTERN, settle({ lastTaskAt: 'finance/payables' }), ['allow', 'task_not_found']),
      by(INTERN, settle({ lastTaskAt: 'finance/bank' }), ['allow', 'allow', 'task_not_found']),
    ],
  },
  {
    title: 'One person revoked',
    story:
      'Both have a small payment under way when the intern’s laptop is stolen. One command stops that person’s chains.',
    calls: [
      by(INTERN, held('A'), ['allow']),
      by(TREASURER, held('B'), ['allow']),
      { as: 'an operator', person: INTERN, does: { kind: 'revoke', order: 'A' }, expect: [] },
      { as: ASSISTANT, does: { kind: 'release', order: 'A' }, expect: ['revoked'] },
      {
        as: ASSISTANT,
        does: { kind: 'release', order: 'B' },
        expect: WHOLE_WAY.slice(1),
        answer: `$80 booked for ${TREASURER} (staff, treasury)`,
      },
    ],
  },
]
