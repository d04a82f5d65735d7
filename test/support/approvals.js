import { expect } from 'vitest'
import { addPeople, someone, TREASURY } from './people-world.js'

export const APPROVERS = 'hopward-approvals'

/** The company with people, where the treasury approves orders above 100. */
export function addApprovals(policy) {
  addPeople(policy)
  policy.require['four-eyes'] = {
    to: 'retail/orders/place-order',
    when: { amount: { above: 100 } },
    approval: { by: 'treasury' },
  }
}

export const approvalsConfig = (settings) => (config) => {
  config.approvals = { issuer: 'lab', client: APPROVERS, ...settings }
}

/** A person at the approvers' API. */
export function approver(world, { person, claims } = someone(TREASURY), client = APPROVERS) {
  const caller = world.caller(undefined, { token: world.issuers.lab.personToken(client, person, [], claims) })
  const list = async () => (await caller.request('/approvals')).json.approvals
  const decide = (id, body) => caller.request(`/approvals/${id}`, { body: JSON.stringify(body) })
  return {
    person,
    caller,
    list,
    decide,
    approve: (id, why) => decide(id, { decision: 'approve', why }),
    reject: (id, why) => decide(id, { decision: 'reject', why }),
    /** Waits for the open request whose content has this text. */
    async find(text) {
      let found
      const look = async () => (found = (await list()).find(({ content }) => content.includes(text)))
      await expect.poll(look).toBeDefined()
      return found
    },
  }
}

export const untilHeld = (world, count) => expect.poll(() => world.gateway.metric('hopward_held_calls')).toBe(count)
