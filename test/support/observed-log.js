import { randomUUID } from 'node:crypto'
import { decide } from '../../dist/policy/decide.js'
import { observedReason } from '../../dist/policy/observe.js'

/** The audit line of a call that the policy lets through, with its intent as the operation. Undefined if it is refused. */
export function observedLine(policy, { now, caller, target, skill, ...facts }) {
  const { lacks } = decide(policy, { now, caller, target, skill, ...facts })
  if (!lacks) return undefined
  const call = { caller, target, skill, operation: facts.intent, policy: policy.hash, facts }
  const outcome = { decision: 'allow', reason: null, observed: observedReason(lacks), lacks }
  return JSON.stringify({ time: new Date(now).toISOString(), id: randomUUID(), ...outcome, ...call })
}
