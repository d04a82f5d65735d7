import { message, order } from '../support/messages.js'

/** A portal for people, in front of the usual world's orders and payments. */
export function withPeople(policy) {
  const oauth = { issuer: 'lab', client: 'portal', forPeople: true }
  policy.agents['retail/portal'] = { identity: { oauth }, startsChains: true }
  policy.people = {
    treasury: { issuer: 'lab', claims: { groups: 'treasury' } },
    leavers: { issuer: 'lab', subjects: ['u-1042'] },
  }
  policy.allow.portal = { from: 'retail/portal', to: 'retail/orders' }
  policy.require = { ...policy.require, payers: { to: 'finance/payments/charge', people: 'treasury' } }
  policy.deny = { ...policy.deny, left: { from: '*', to: '*', people: 'leavers' } }
}

/** Has the person place an order that stays open, and gives a way to charge for it. */
export async function orderAs(world, person, groups) {
  await world
    .caller('retail/portal', { person, claims: { groups } })
    .send('retail/orders', order(10, { text: 'need input' }))
  const { ticket } = world.received('retail/orders')
  return async () =>
    world.audit.find(
      (await world.caller('retail/orders', { ticket }).send('finance/payments', message('charge'))).decision,
    )
}
