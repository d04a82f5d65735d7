import { expect } from 'vitest'
import { collect, stateOf } from '../messages.js'

/** Waits until a subscription to a working task is open. `rest` gives the events from then on. */
export async function follow(events, binding, agent) {
  const before = agent.requests.length
  const hasSnapshot = binding.features.includes('subscribeSnapshot')
  if (hasSnapshot) expect(stateOf((await events.next()).value)).toBe('WORKING')
  const rest = collect(events)
  // The test meets its failure later.
  rest.catch(() => {})
  if (!hasSnapshot) await expect.poll(() => agent.requests[before]?.answering).toBe(true)
  return { rest }
}
