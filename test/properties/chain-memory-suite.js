// Marks, totals and first inputs through the real gateway, against a model that shares no code with it.
import { expect, test } from 'vitest'
import { hopward } from '../support/cli.js'
import { exact, FIRST_CALLERS, OFFICE, ORDERS, PAYMENTS, shopPolicy, startShop } from '../support/totals-world.js'
import { seeded } from './chain-moves.js'

const FIRST_SEED = Number(process.env.CHAIN_SEED ?? 1)
const SEEDS = Array.from({ length: Number(process.env.CHAIN_RUNS ?? 1) }, (_, at) => FIRST_SEED + at)
const CALLS = 500
/** No period ends during a run. */
const every = '36500d'

const RULES = {
  deny: { leak: { from: '*', to: `${OFFICE}/mail`, after: ['untrusted', 'confidential'] } },
  totals: {
    'a-order': { to: PAYMENTS, sum: 'amount', max: 'first.amount', startedAt: `${ORDERS}/place` },
    'b-person': { to: PAYMENTS, sum: 'amount', max: 3, per: 'person', every },
    'c-tenant': { to: PAYMENTS, sum: 'amount', max: 5, per: 'tenant', every },
    'd-mail': { to: `${OFFICE}/mail`, max: 2 },
    'e-lookups': { to: `${OFFICE}/customer`, max: 6, per: 'caller', every },
  },
  require: {
    same: { to: `${OFFICE}/customer`, equal: { 'query.customer': 'first.customer' }, startedAt: `${ORDERS}/place` },
  },
}

/** Amounts are whole cents. Each method gives the outcome, with the total that refused. */
class Model {
  #sums = new Map()
  #recent = new Map()

  begin(caller, first) {
    const tenant = caller.agent.split('/')[0]
    const person = caller.agent.endsWith('portal') ? caller.subject : undefined
    return { caller, tenant, person, first, origin: `${caller.agent} ${caller.subject}`, marks: new Set(), own: {} }
  }

  charge(chain, cents) {
    if (cents < 0) return 'bad_input'
    if (!chain.person) return 'missing_person'
    if (!chain.first) return 'not_matching'
    if (cents === undefined) return 'allow'
    return this.#spend(cents, [
      ['a-order', chain.own, chain.first.cents],
      ['b-person', this.#shared(chain.tenant, chain.person), 300],
      ['c-tenant', this.#shared(chain.tenant), 500],
    ])
  }

  tool(chain, name, customer, isDirect) {
    if (!this.#recent.has(chain.origin)) this.#recent.set(chain.origin, new Set())
    const recent = this.#recent.get(chain.origin)
    if (name === 'customer') {
      if (chain.first?.customer !== customer) return 'not_matching'
      return this.#spend(1, [['e-lookups', this.#shared(chain.tenant, ORDERS), 6]])
    }
    if (name === 'mail')
      return (isDirect ? recent : chain.marks).size === 2 ? 'denied' : this.#spend(1, [['d-mail', chain.own, 2]])
    for (const marks of [chain.marks, recent]) marks.add(name)
    return 'allow'
  }

  #shared(...names) {
    if (!this.#sums.has(names.join())) this.#sums.set(names.join(), {})
    return this.#sums.get(names.join())
  }

  #spend(amount, totals) {
    const full = totals.find(([name, sums, max]) => (sums[name] ?? 0) + amount > max)
    if (full) return `over_total totals.${full[0]}`
    for (const [name, sums] of totals) sums[name] = (sums[name] ?? 0) + amount
    return 'allow'
  }
}

const OUTCOMES = [
  ...['allow', 'bad_input', 'missing_person', 'not_matching'].map((outcome) => `charge: ${outcome}`),
  ...['a-order', 'b-person', 'c-tenant'].map((name) => `charge: over_total totals.${name}`),
  ...['allow', 'denied', 'over_total totals.d-mail'].map((outcome) => `mail: ${outcome}`),
  ...['allow', 'not_matching', 'over_total totals.e-lookups'].map((outcome) => `customer: ${outcome}`),
  ...['direct mail: allow', 'direct mail: denied', 'follow-up: allow', 'bare charge: allow', 'poll: allow'],
]

/** `deployment(name)` gives the `store` and the number of `replicas`. */
export function memoryProperties(deployment = () => ({})) {
  test.each(SEEDS)('marks and totals in random history %i agree with the model', { timeout: 120_000 }, async (seed) => {
    const shop = await startShop(shopPolicy(RULES), deployment(`memory-${seed}`))
    const { pick, weighted, chance } = seeded(seed)
    const model = new Model()
    const chains = []
    const met = new Set()
    const someone = () => ({ agent: pick([...FIRST_CALLERS, FIRST_CALLERS[0]]), subject: pick(['u-1', 'u-2', 'u-3']) })
    const spell = (cents) => exact(pick([(cents / 100).toFixed(2), `${cents}e-2`, String(cents / 100)]))
    const check = async (move, reply, wanted) => {
      const rule = reply.outcome === 'over_total' ? ` ${(await reply.record()).rule}` : ''
      expect(reply.outcome + rule, `${move}, with CHAIN_SEED=${seed}`).toBe(wanted)
      met.add(`${move}: ${wanted}`)
      return reply
    }
    const moves = {
      async start() {
        const caller = someone()
        const first = chance(0.9) ? { cents: pick([30, 60, 200]), customer: pick(['c-1', 'c-2']) } : undefined
        const sent = first ? shop.order(caller, spell(first.cents), first) : shop.send(caller, ORDERS, 'track')
        const { task, holder } = await check('start', await sent, 'allow')
        chains.push({ ...model.begin(caller, first), task, holders: [holder], charges: [] })
      },
      async followUp({ caller, task, first, holders }) {
        const raised = first && chance(0.7) ? { amount: 900, customer: 'c-3' } : undefined
        const reply = await shop.send(caller, ORDERS, first ? 'place' : 'track', raised, task)
        holders.push((await check('follow-up', reply, 'allow')).holder)
      },
      async charge(chain, holder) {
        const cents = pick([-10, 0, 10, 10, 10, 20, 20, 30, 70])
        const task = chance(0.2) ? pick(chain.charges) : undefined
        const reply = await check(
          'charge',
          await shop.charge({ holder }, spell(cents), task),
          model.charge(chain, cents),
        )
        if (reply.task) chain.charges.push(reply.task)
      },
      async free(chain, holder) {
        const task = pick(chain.charges)
        if (!task) return
        await check('bare charge', await shop.charge({ holder }, undefined, task), model.charge(chain))
        await check('poll', await shop.poll(holder, PAYMENTS, task), 'allow')
      },
      async tool(chain, holder) {
        const name = weighted({ inbox: 1, salaries: 1, mail: 4, customer: 3 })
        const customer = pick(['c-1', 'c-2', 'c-3'])
        await check(name, await shop.tool(holder, name, { query: { customer } }), model.tool(chain, name, customer))
      },
      async direct() {
        const [caller, name] = [someone(), weighted({ inbox: 1, salaries: 1, mail: 3 })]
        await check(`direct ${name}`, await shop.tool(caller, name), model.tool(model.begin(caller), name, '', true))
      },
    }

    await moves.start()
    for (let at = 0; at < CALLS; at++) {
      if (at === CALLS / 2) await shop.world.serve()
      const chain = pick(chains.slice(-4))
      const move = weighted({ start: 2, followUp: 2, charge: 10, free: 1, tool: 10, direct: 2 })
      await moves[move](chain, pick(chain.holders))
    }
    if (seed === 1) expect(OUTCOMES.filter((outcome) => !met.has(outcome))).toEqual([])

    // One log holds the calls in order. Under another hash, `replay` must work the state out for itself.
    if (shop.world.gateways.length > 1) return
    await shop.world.halt('SIGTERM')
    shop.world.write('same.yaml', { ...shopPolicy(RULES), tenants: ['retail', 'acme', 'spare'] })
    for (const file of ['policy.yaml', 'same.yaml']) {
      const [log, policy] = ['audit-0.jsonl', file].map((name) => shop.world.path(name))
      const { code, output } = await hopward(['replay', log, '--policies', policy])
      expect(code, output).toBe(0)
    }
  })

  test('parallel calls fill a total exactly, and never pass it', async () => {
    const shop = await startShop(shopPolicy(RULES), deployment('parallel'))
    const caller = { agent: FIRST_CALLERS[0], subject: 'u-1' }
    const allowedOf = async (orders) => {
      const replies = await Promise.all(
        orders.flatMap((one) => Array.from({ length: 30 }, () => shop.charge(one, 0.1))),
      )
      expect(new Set(replies.map(({ outcome }) => outcome))).toEqual(new Set(['allow', 'over_total']))
      return replies.filter(({ outcome }) => outcome === 'allow').length
    }
    expect(await allowedOf([await shop.order(caller, 0.7)])).toBe(7)
    // The person has 2.3 left, so the 23 refused calls took nothing from that total either.
    expect(await allowedOf([await shop.order(caller, 2), await shop.order(caller, 2)])).toBe(23)
  })
}
