import { walk } from './chains.js'
import { hopward } from './cli.js'
import { BOOKS } from './mcp-world.js'

export const PORTAL = 'retail/portal'
export const TREASURY = { groups: ['staff', 'treasury'] }
export const STAFF = { groups: ['staff'] }
export const PATH = [PORTAL, 'retail/orders/place-order', 'finance/payments/charge', 'finance/ledger/record']

/** Adds a web app to the company. Only the treasury may pay, and the payments agent may read the books. */
export function addPeople(policy) {
  const forPeople = (client) => ({
    identity: { oauth: { issuer: 'lab', client, forPeople: true } },
    startsChains: true,
  })
  Object.assign(policy.agents, { [PORTAL]: forPeople('portal'), 'retail/desktops': forPeople('*') })
  policy.people = {
    staff: { issuer: 'lab', claims: { groups: 'staff' } },
    treasury: { issuer: 'lab', claims: { groups: 'treasury' } },
  }
  policy.allow['orders-take-payment'].people = 'treasury'
  if (policy.mcpServers) policy.agents['finance/payments'].skills.charge.mayCall.push(BOOKS)
}

/** Options for a world's callers: a person of their own, so that no test meets another's tasks or revocations. */
export const someone = (claims = TREASURY) => ({ person: `u-${++people}`, claims })
let people = 1000

/** What the agent at this hop of `PATH` received, in a new chain of this person's. */
export const reach = (world, who, hop = 1) => walk(world, PATH.slice(0, hop + 1), who)

export const revokePerson = (world, { person }, ...more) =>
  hopward(['revoke', '--config', world.path('gateway.yaml'), '--person', person, ...more])
