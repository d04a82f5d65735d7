import { vi } from 'vitest'
import { addApprovals, approver } from './approvals.js'
import { message, order } from './messages.js'
import { PORTAL, TREASURY } from './people-world.js'

export function forkedPolicy(policy) {
  addApprovals(policy)
  policy.agents['retail/orders'].skills['place-order'].marks = ['untrusted']
  policy.totals = { charges: { to: 'finance/payments/charge', max: 2 } }
}

/**
 * An approved order with two open charges and a refused third. Only then does each charge call the ledger, the older
 * one first, so that neither names nor times tell whose call is whose. Gives the ids of the chain and its decisions.
 */
export async function forkedChain(world, { person, why }) {
  const open = { text: 'need input' }
  const portal = world.caller(PORTAL, { person, claims: TREASURY })
  const request = order(500, open)
  const waited = await world.expectRefusal('approval_pending', () => portal.send('retail/orders', request))
  const boss = approver(world, { person: 'u-boss', claims: TREASURY })
  await boss.approve(waited.headers['hopward-approval'], why)
  const ordered = (await portal.send('retail/orders', request)).decision

  const orders = world.caller('retail/orders', { ticket: world.received('retail/orders').ticket })
  const charge = () => orders.send('finance/payments', message('charge', open))
  const [charges, tickets, entries] = [[], [], []]
  for (const _ of [1, 2]) {
    charges.push((await charge()).decision)
    tickets.push(world.received('finance/payments').ticket)
  }
  for (const ticket of tickets)
    entries.push(
      (await world.caller('finance/payments', { ticket }).send('finance/ledger', message('record'))).decision,
    )
  const refused = (await world.expectRefusal('over_total', charge)).decision
  const { chainId } = await world.audit.find(refused)
  // No reply waits for its outcome's record.
  for (const id of [ordered, ...charges, ...entries])
    await vi.waitUntil(() => world.audit.text().includes(`"decisionId":"${id}"`), { timeout: 10_000 })
  return { chainId, waited: waited.decision, ordered, charges, entries, refused }
}
