import { rmSync } from 'node:fs'
import { trustGateway } from 'hopward/agent'
import { decodeJwt } from 'jose'
import { describe, expect, onTestFinished, test } from 'vitest'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { BOOKS, STOCK, useMcpWorld, WITH_SESSIONS } from '../support/mcp-world.js'
import { collect, hold, message, order, skillsOf, stateOf } from '../support/messages.js'
import { addPeople, PATH, PORTAL, reach, revokePerson, STAFF, someone, TREASURY } from '../support/people-world.js'
import { toYaml } from '../support/world.js'
import { run } from '../workbench/commands.js'

const SHADOWED = { groups: ['staff', 'treasury', 'on-trial'] }

function candidate({ people, deny }) {
  people.trial = { issuer: 'lab', claims: { groups: 'on-trial' } }
  deny.trial = { from: '*', to: 'finance/payments', people: 'trial' }
}

function policy(policy) {
  addPeople(policy)
  policy.require.writers = { to: [`${STOCK}/write-stock`, 'retail/inventory/reserve'], people: 'treasury' }
}

const world = useMcpWorld({ ...WITH_SESSIONS, policy }, (config) => {
  world.write('candidate/company.yaml', toYaml(world.editedPolicy(candidate)))
  config.shadowPolicies = 'candidate'
})
const portal = (who, target = 'retail/orders') => world.client(PORTAL, target, who)
const payments = ({ ticket }) => world.client('retail/orders', 'finance/payments', { ticket })
const pay = (held, fields) => payments(held).send(message('charge', fields))
const record = ({ ticket }) => world.client('finance/payments', 'finance/ledger', { ticket }).send(message('record'))
const identityIn = ({ headers }) => decodeJwt(headers['hopward-identity'])
const auditOf = ({ message }) => world.audit.find(message.metadata.hopward.decisionId)
const ban = (set, kind = 'deny') =>
  world.withPolicy((policy) => {
    policy.people.banned = { issuer: 'lab', ...set }
    policy[kind].banned = { from: '*', [kind === 'deny' ? 'to' : 'reaches']: '*', people: 'banned' }
  })

describe('what is told of the person', () => {
  test('the tool server at the third hop learns who asked, and no identity token is shared', async () => {
    const [one, two] = [someone(), someone()]
    const gateway = trustGateway({ publicUrl: world.url, agent: BOOKS, fetch: world.caller().fetch })
    for (const who of [one, two, one]) {
      const { ticket } = await reach(world, who, 2)
      await (await world.mcp('finance/payments', { target: BOOKS, ticket })).call('read-stock', { item: 'kettle' })
      expect(await gateway.verify(world.agents[BOOKS].last('tools/call').headers)).toMatchObject({
        chain: [PORTAL, 'retail/orders', 'finance/payments'],
        person: { iss: world.issuers.lab.url, sub: who.person },
        people: ['staff', 'treasury'],
      })
    }
  })

  test("an identity token follows the sets of the person's latest token", async () => {
    const who = someone()
    expect(identityIn(await reach(world, who)).people).toEqual(['staff', 'treasury'])
    expect(identityIn(await reach(world, { ...who, claims: STAFF })).people).toEqual(['staff'])
  })

  test('a chain that a machine starts has no person, and is in no set', async () => {
    const held = await walk(world, ['retail/storefront', PATH[1]])
    for (const told of [identityIn(held), await auditOf(held)])
      for (const field of ['person', 'people']) expect(told).not.toHaveProperty(field)
    await world.expectRefusal('not_allowed', () => pay(held))
  })

  test('200 groups do not swell the ticket, and no claim, token or identifier goes where it should not', async () => {
    const groups = Array.from({ length: 200 }, (_, at) => `cost-centre-${at}`)
    const [few, many] = [someone(), someone({ groups: [...TREASURY.groups, ...groups], email: 'desk@corp.test' })]
    const small = await reach(world, few, 2)
    const token = await world.issuers.lab.personToken('portal', many.person, ['orders:write'], many.claims)
    const large = await reach(world, { token }, 2)
    expect(large.ticket.length).toBe(small.ticket.length)

    const told = [world.received('retail/orders'), large].map((one) => [one, identityIn(one)])
    for (const text of [JSON.stringify(told), world.audit.text()])
      for (const secret of ['cost-centre', 'desk@corp.test', token.split('.')[2]]) expect(text).not.toContain(secret)
    expect(await world.gateway.metrics()).not.toContain(many.person)
  })

  test('a person whose identifier no header could hold is refused', async () => {
    await world.expectRefusal('too_large', () => reach(world, { person: 'u'.repeat(1100), claims: STAFF }))
  })

  test('cards and tool lists show what this person could use, at the first hop and later', async () => {
    const card = async (name, options) => skillsOf(await world.client(name, 'retail/inventory', options).extendedCard())
    const tools = async (name, options) => (await (await world.mcp(name, options)).lists()).tools
    for (const [who, mayWrite] of [
      [someone(), true],
      [someone(STAFF), false],
    ]) {
      expect((await card(PORTAL, who)).includes('reserve')).toBe(mayWrite)
      const { ticket } = await reach(world, who)
      expect((await card('retail/orders', { ticket })).includes('reserve')).toBe(mayWrite)
      const listed = await tools(PORTAL, who)
      expect([listed.includes('read-stock'), listed.includes('write-stock')]).toEqual([true, mayWrite])
    }
  })
})

describe('two people on one web app', () => {
  test("see none of each other's tasks or contexts at any hop", async () => {
    const [one, two] = [someone(), someone()]
    let options = [one, two]
    let caller = PORTAL
    for (const step of PATH.slice(1)) {
      const [target, skill] = step.split(/\/(?=[^/]+$)/)
      const clients = options.map((each) => world.client(caller, target, each))
      const sent = []
      for (const client of clients) {
        await client.send(message(skill, { text: 'need input', data: { amount: 10 }, contextId: 'same-name' }))
        sent.push(world.received(target))
      }
      expect(sent[0].contextId).not.toBe(sent[1].contextId)
      const { taskId } = sent[0]
      await world.expectRefusal('task_not_found', () => clients[1].getTask(taskId))
      await world.expectRefusal('task_not_found', () => clients[1].cancelTask(taskId))
      await world.expectRefusal('task_not_found', () => clients[1].send(message(skill, { taskId })))
      expect((await clients[1].listTasks()).tasks.map(({ id }) => id)).toEqual([sent[1].taskId])
      options = sent.map(({ ticket }) => ({ ticket }))
      caller = target
    }
  })

  test("cannot use each other's MCP sessions, at the first hop or the third", async () => {
    const [one, two] = [someone(), someone()]
    const later = async (who) => ({ target: BOOKS, ticket: (await reach(world, who, 2)).ticket })
    const read = { name: 'read-stock', arguments: { item: 'kettle' } }
    for (const [name, own, other] of [
      [PORTAL, one, two],
      ['finance/payments', await later(one), await later(two)],
    ]) {
      const raw = await world.ready(name, own)
      expect((await raw.post('tools/call', read)).message.result).toBeDefined()
      const borrowed = world.raw(name, { ...other, session: raw.session })
      await world.expectRefusal('task_not_found', () => borrowed.post('tools/call', read))
    }
  })
})

describe('membership', () => {
  test("a follow-up is judged by the fresh token's sets", async () => {
    const who = someone(STAFF)
    const { taskId } = await reach(world, who)
    async function followUp(claims) {
      await portal({ ...who, claims }).send(order(10, { text: 'need input', taskId }))
      return world.received('retail/orders')
    }
    expect(stateOf(await pay(await followUp(TREASURY)))).toBe('COMPLETED')
    const held = await followUp(STAFF)
    await world.expectRefusal('not_allowed', () => pay(held))
  })

  test("an agent's own token for another person does not replace the chain's", async () => {
    await world.withPolicy(({ agents }) => {
      agents['retail/orders'].identity = { oauth: { issuer: 'lab', client: 'orders', forPeople: true } }
      agents['retail/orders'].scopes = undefined
    })
    const who = someone(STAFF)
    const { ticket } = await reach(world, who)
    const refusal = await world.expectRefusal('not_allowed', () =>
      world.client('retail/orders', 'finance/payments', { ...someone(), ticket }).send(message('charge')),
    )
    expect(refusal.record.person.sub).toBe(who.person)
  })

  test("listing a subject in a ban stops that person's running chains and streams alone", async () => {
    const [leaver, other] = [someone(), someone()]
    const [held, others] = [await reach(world, leaver), await reach(world, other)]
    const streams = [await hold(payments(held), 'charge'), await hold(portal(leaver, 'retail/inventory'))]
    const otherStream = await hold(payments(others), 'charge')
    const endings = streams.map(({ events }) => collect(events).catch((error) => error))
    await ban({ subjects: [leaver.person] })

    for (const ending of endings) expect(await ending).toMatchObject({ reason: 'denied' })
    expect((await world.expectRefusal('denied', () => pay(held))).record.people).toContain('banned')
    world.agents['finance/payments'].release(otherStream.id)
    expect(stateOf((await collect(otherStream.events)).at(-1))).toBe('COMPLETED')
    expect(stateOf(await pay(others))).toBe('COMPLETED')
  })

  test.each(['deny', 'never'])('a set that is newer than the chain holds its person for %s', async (kind) => {
    const who = someone()
    const held = await reach(world, who)
    await ban({ claims: { groups: 'contractors' } }, kind)
    await world.expectRefusal('denied', () => pay(held))
    expect(stateOf(await pay(await reach(world, who)))).toBe('COMPLETED')
  })

  test('and does not for allow, on this call or an earlier link', async () => {
    const who = someone({ ...TREASURY, site: 'head-office' })
    const [second, third] = [await reach(world, who), await reach(world, who, 2)]
    await world.withPolicy(({ people }) => Object.assign(people.treasury.claims, { site: 'head-office' }))
    await world.expectRefusal('not_allowed', () => pay(second))
    expect((await world.expectRefusal('not_allowed', () => record(third))).record.detail).toContain('call 2')
    expect(stateOf(await record(await reach(world, who, 2)))).toBe('COMPLETED')
  })

  test('groups that the issuer left out count for a ban and for nothing else', async () => {
    const who = someone({ _claim_names: { groups: 'src1' } })
    const held = await reach(world, who)
    expect(identityIn(held).people).toEqual([])
    await world.expectRefusal('not_allowed', () => pay(held))
    await ban({ claims: { groups: 'contractors' } })
    await world.expectRefusal('denied', () => reach(world, who))
  })

  test("a shadow policy's own sets are known at later hops, and no agent is told of them", async () => {
    await reach(world, someone(), 2)
    expect(await auditOf(world.received('finance/payments'))).not.toHaveProperty('shadow')
    const held = await reach(world, someone(SHADOWED), 2)
    expect(await auditOf(held)).toMatchObject({ shadow: { reason: 'denied', rule: 'deny.trial' } })
    expect(identityIn(held).people).toEqual(['staff', 'treasury'])
  })
})

test.each([
  ['a deny on subjects', ({ person }) => ban({ subjects: [person] })],
  ['a never on claims', () => ban({ claims: { groups: 'treasury' } }, 'never')],
  [
    'narrowing the grants to other people',
    () =>
      world.withPolicy(({ people, allow }) => {
        people.auditors = { issuer: 'lab', claims: { groups: 'audit' } }
        for (const rule of Object.values(allow)) rule.people = 'auditors'
      }),
  ],
  [
    'a deny on the first caller',
    () => world.withPolicy(({ deny }) => Object.assign(deny, { out: { from: PORTAL, to: BOOKS } })),
  ],
])("%s silences a person's tasks on a worker's stream that has no ticket", async (_, stop) => {
  const [who, books] = [someone(), world.agents[BOOKS]]
  const { ticket } = await reach(world, who, 2)
  const opened = await world.ready('finance/payments', { target: BOOKS })
  const { session } = opened
  const stream = await opened.stream()
  const task = { taskId: `task-of-${who.person}`, status: 'working' }
  books.replyNext({ result: { task } })
  const call = { name: 'read-stock', arguments: { item: 'kettle' }, task: { ttl: 60_000 } }
  await world.raw('finance/payments', { target: BOOKS, session, ticket }).post('tools/call', call)
  const [notice, marker] = ['notifications/tasks/status', 'notifications/tools/list_changed']
  const heard = () => stream.events.flatMap(({ data }) => (data ? JSON.parse(data).method : []))
  await books.push(session, { method: notice, params: task })
  await expect.poll(heard).toEqual([notice])

  await stop(who)
  await books.push(session, { method: notice, params: task })
  await books.push(session, { method: marker })
  await expect.poll(heard).toEqual([notice, marker])
})

describe('a provider with two entries under issuers', () => {
  /** The web app's tokens come by a second entry, and the sets name the first. */
  async function useSecondEntry(banned, payers) {
    onTestFinished(() => world.changeConfig())
    await world.changeConfig(({ issuers }) => {
      issuers.second = { ...issuers.lab, audience: 'second' }
    })
    const edit = (policy) => {
      policy.agents[PORTAL].identity.oauth.issuer = 'second'
      policy.people.banned = { issuer: 'lab', ...banned }
      policy.deny.banned = { from: '*', to: 'finance/payments', people: 'banned' }
      policy.allow['orders-take-payment'].people = payers
    }
    await world.withPolicy(edit)
    return edit
  }
  const start = async (sub, groups) => {
    const token = await world.issuers.lab.personToken('portal', sub, ['orders:write'], { aud: 'second', groups })
    return reach(world, { token })
  }

  test.each([{ subjects: ['u-7'] }, { claims: { groups: 'contractors' } }])(
    'a ban on %j holds by either entry, for that person alone',
    async (banned) => {
      const edit = await useSecondEntry(banned)
      const [held, other] = [await start('u-7', ['contractors']), await start('u-8', ['staff'])]
      const { record } = await world.expectRefusal('denied', () => pay(held))
      expect(stateOf(await pay(other))).toBe('COMPLETED')

      const files = { 'audit.jsonl': JSON.stringify(record), 'policy.yaml': toYaml(world.editedPolicy(edit)) }
      const { stdout } = await run(files, `explain --decision ${record.id} --audit audit.jsonl`)
      expect(stdout).toMatch(/: denied.*banned \(deny.banned\): unknown, as .*same provider/s)
    },
  )

  test('a ban holds by an entry that is newer than the chain', async () => {
    const [who, other] = [someone(), someone()]
    const [held, free] = [await reach(world, who), await reach(world, other)]
    onTestFinished(() => world.changeConfig())
    await world.changeConfig(({ issuers }) => {
      issuers.second = { ...issuers.lab, audience: 'second' }
    })
    await ban({ issuer: 'second', subjects: [who.person] })
    await world.expectRefusal('denied', () => pay(held))
    expect(stateOf(await pay(free))).toBe('COMPLETED')
  })

  test("a grant holds only by its set's own entry", async () => {
    await useSecondEntry({ subjects: [] }, 'treasury')
    const held = await start('u-7', TREASURY.groups)
    expect(identityIn(held).people).toEqual([])
    await world.expectRefusal('not_allowed', () => pay(held))
  })
})

describe('a ban whose issuer is unknown', () => {
  const failing = () => world.gateway.metric('hopward_reload_failing', { what: 'policy' })
  const lastLog = (text) => world.gateway.logs.findLast(({ message }) => message === text)
  async function writeBan(file, issuer, { person }) {
    onTestFinished(async () => {
      rmSync(world.path(`policies/${file}`))
      await expect.poll(() => lastLog('policy in force').policy).toBe(before)
      await expect.poll(failing).toBe(0)
    })
    const { policy: before } = await auditOf(await reach(world, someone()))
    const deny = { banned: { from: '*', to: 'finance/*', people: 'banned' } }
    world.write(`policies/${file}`, toYaml({ people: { banned: { issuer, subjects: [person] } }, deny }))
    await expect.poll(failing).toBe(1)
  }

  test.each(['stop.yaml', 'finance.tenant.yaml'])('in %s fails a reload and a start, and holds', async (file) => {
    const who = someone()
    const [held, free] = [await reach(world, who), await reach(world, someone())]
    await writeBan(file, 'labb', who)
    const { record } = await world.expectRefusal('denied', () => pay(held))
    expect(record.fallback.added).toEqual(['deny.banned'])
    expect(stateOf(await pay(free))).toBe('COMPLETED')

    const cause = /a ban on banned\S* stops nobody, as there is no issuer .*labb.*did you mean/
    await expect.poll(() => lastLog('reload failed')?.error).toMatch(new RegExp(`${file}.*${cause.source}`))
    expect(lastLog('policy in force').added[0].note).toContain('counts at every issuer')
    const second = world.write('second.yaml', toYaml({ ...world.config, dataDir: 'second' }))
    const { code, output } = await hopward(['serve', '--config', second])
    expect(output).toMatch(cause)
    expect(code).not.toBe(0)
  })

  test("fails a reload although a tenant file's agent names that issuer, unless the ban is that file's own", async () => {
    const agents = { 'guest/app': { identity: { oauth: { issuer: 'labb', client: 'guest' } } } }
    const people = { own: { issuer: 'labb', subjects: ['u-1'] } }
    const deny = { own: { from: '*', to: 'guest/*', people: 'own' } }
    const inForce = () => lastLog('policy in force')?.policy
    const who = someone()
    const held = await reach(world, who)
    const { policy: before } = await auditOf(held)
    onTestFinished(async () => {
      rmSync(world.path('policies/guest.tenant.yaml'))
      await expect.poll(inForce).toBe(before)
    })
    const earlier = lastLog('policy in force')
    world.write('policies/guest.tenant.yaml', toYaml({ agents, people, deny }))
    await expect.poll(() => lastLog('policy in force')).not.toBe(earlier)
    expect(await failing()).toBe(0)

    await writeBan('stop.yaml', 'labb', who)
    await world.expectRefusal('denied', () => pay(held))
  })

  test("that was retired does not spread to another issuer's people", async () => {
    const who = someone()
    const held = await reach(world, who)
    await writeBan('stop.yaml', 'partner', who)
    await world.changeConfig(({ issuers }) => {
      issuers.partner = {
        issuer: 'urn:partner:idp',
        audience: 'partner',
        jwksUri: `${world.url}/.well-known/jwks.json`,
      }
    })
    await expect.poll(failing).toBe(0)
    await world.changeConfig()
    await expect.poll(failing).toBe(1)
    expect(lastLog('policy in force').added).toEqual([])
    expect(stateOf(await pay(held))).toBe('COMPLETED')
  })

  test('loads once gateway.yaml has the issuer, and fails again when it goes', async () => {
    const who = someone()
    const held = await reach(world, who)
    await writeBan('stop.yaml', 'second', who)
    await world.changeConfig(({ issuers }) => {
      issuers.second = { ...issuers.lab, audience: 'second' }
    })
    await expect.poll(failing).toBe(0)
    expect((await world.expectRefusal('denied', () => pay(held))).record).not.toHaveProperty('fallback')
    await world.changeConfig()
    await expect.poll(failing).toBe(1)
    await world.expectRefusal('denied', () => pay(held))
  })
})

describe('a person in very many sets', () => {
  /** Gives someone who is in the treasury's two sets and in these. */
  async function inSets(names) {
    await world.withPolicy(({ people }) => {
      for (const [at, name] of names.entries()) people[name] = { issuer: 'lab', claims: { groups: `g${at}` } }
    })
    return (count) => someone({ groups: [...TREASURY.groups, ...names.slice(0, count).map((_, at) => `g${at}`)] })
  }
  const named = (count, length) => Array.from({ length: count }, (_, at) => `s${`${at}`.padStart(length - 1, '0')}`)

  async function expectCarried(who, count) {
    const held = await reach(world, who, 3)
    expect(identityIn(held).people).toHaveLength(count)
    for (const name of ['hopward-chain', 'hopward-identity']) expect(held.headers[name].length).toBeLessThan(8000)
  }

  test('is carried through three hops in 256, and refused in one more', async () => {
    const inFirst = await inSets(named(255, 4))
    await expectCarried(inFirst(254), 256)
    const { record } = await world.expectRefusal('too_large', () => reach(world, inFirst(255)))
    expect(record.detail).toContain('257 sets')
  })

  test('is carried with 4 KiB of names, and refused with more', async () => {
    // Each name takes its quotes and a comma too: 19 bytes for the treasury's two, and 27 for each of these.
    const inFirst = await inSets(named(152, 24))
    await expectCarried(inFirst(151), 153)
    const { record } = await world.expectRefusal('too_large', () => reach(world, inFirst(152)))
    expect(record.detail).toContain('4123 bytes')
  })
})

describe('rate limits per person', () => {
  const limit = (fields) =>
    world.withPolicy((policy) => {
      policy.rateLimits = { each: { from: 'retail/*', per: 'person', ...fields } }
    })
  const stock = (name, who) => world.client(name, 'retail/inventory', who).send(message('check-stock'))

  test('count across hops and clients, and a chain without a person counts as its caller', async () => {
    await limit({ requests: 3, every: '24h' })
    // So that the window cannot end during the test.
    const DAY = 86_400_000
    if (world.now() % DAY > DAY - 120_000) await world.advanceClock(120_000)
    const who = someone()
    const held = await reach(world, who)
    await pay(held)
    await stock('retail/desktops', who)
    for (const call of [() => pay(held), () => stock(PORTAL, who), () => stock('retail/desktops', who)])
      await world.expectRefusal('rate_limited', call)
    await stock(PORTAL, someone())

    for (let made = 0; made < 3; made++) await stock('retail/kiosk')
    await world.expectRefusal('rate_limited', () => stock('retail/kiosk'))
    await stock('retail/storefront')
  })

  test('cap streams', async () => {
    await limit({ streams: 1 })
    const [one, two] = [someone(), someone()]
    const open = [await hold(portal(one, 'retail/inventory')), await hold(portal(two, 'retail/inventory'))]
    onTestFinished(() => open.forEach(({ id }) => void world.agents['retail/inventory'].release(id)))
    await world.expectRefusal('rate_limited', () => hold(portal(one, 'retail/inventory')))
  })
})

test("replay and explain agree with the gateway on every record of people's chains", async () => {
  const [payer, clerk, unlisted, gone] = [someone(), someone(STAFF), someone({ hasgroups: true }), someone()]
  await reach(world, payer, 3)
  await (await world.mcp('finance/payments', { target: BOOKS, ticket: (await reach(world, payer, 2)).ticket })).lists()
  const refusals = []
  for (const who of [clerk, unlisted]) {
    const held = await reach(world, who)
    refusals.push(await world.expectRefusal('not_allowed', () => pay(held)))
  }
  const reserve = () => portal(clerk, 'retail/inventory').send(message('reserve'))
  refusals.push(await world.expectRefusal('missing_person', reserve))
  const held = await reach(world, gone)
  await revokePerson(world, gone)
  refusals.push(await world.expectRefusal('revoked', () => pay(held)))

  const subjects = [payer, clerk, unlisted, gone].map(({ person }) => person)
  const records = world.audit.records().filter(({ person, facts }) => facts && subjects.includes(person?.sub))
  const log = records.map((record) => JSON.stringify(record)).join('\n')
  const ask = async (command, edit) =>
    (await run({ 'audit.jsonl': log, 'policy.yaml': toYaml(world.editedPolicy(edit)) }, `${command} --json`)).json
  expect(await ask('replay audit.jsonl')).toMatchObject({ replayed: records.length, changed: 0, unreadable: 0 })
  for (const { record } of refusals)
    expect((await ask(`explain --decision ${record.id} --audit audit.jsonl`)).outcome).toBe(record.reason)

  const { changes } = await ask('replay audit.jsonl', ({ allow }) => {
    allow['orders-take-payment'].people = 'staff'
  })
  expect(changes).toMatchObject([{ example: refusals[0].record.id, before: 'not_allowed', after: 'allow', count: 1 }])
})

describe('revoke --person', () => {
  test('does not depend on clocks, lasts through a restart, and can be repeated', async () => {
    const who = someone()
    await world.advanceClock(60_000)
    const ahead = await reach(world, who)
    await revokePerson(world, who)
    await world.expectRefusal('revoked', () => pay(ahead))

    await world.advanceClock(-70_000)
    const behind = await reach(world, who)
    await world.restart()
    await world.expectRefusal('revoked', () => pay(ahead))
    expect(stateOf(await pay(behind))).toBe('COMPLETED')
    await revokePerson(world, who)
    await world.expectRefusal('revoked', () => pay(behind))
  })

  test("a later chain has follow-ups of its own, and does not revive an earlier one's tasks", async () => {
    const who = someone()
    const old = await reach(world, who, 2)
    await revokePerson(world, who)
    const { taskId } = await reach(world, who)
    await portal(who).send(order(10, { text: 'need input', taskId }))
    const held = world.received('retail/orders')
    const payment = await pay(held, { text: 'need input' })
    expect(stateOf(await pay(held, { taskId: payment.id }))).toBe('COMPLETED')
    await world.expectRefusal('revoked', () => pay(held, { taskId: old.taskId }))
  })

  test("ends a person's MCP stream, and silences their earlier MCP tasks", async () => {
    const who = someone()
    const raw = await world.ready(PORTAL, who)
    const task = (taskId) => ({ taskId, status: 'working' })
    async function start(taskId) {
      world.stock.replyNext({ result: { task: task(taskId) } })
      await raw.post('tools/call', { name: 'read-stock', arguments: { item: 'kettle' }, task: { ttl: 60_000 } })
    }
    await start('before')
    const first = await raw.stream()
    await revokePerson(world, who)
    await expect.poll(() => first.ended).toBe(true)

    await start('after')
    const isOpen = ({ method, headers, closed }) =>
      method === 'GET' && headers['mcp-session-id'] === raw.session && !closed
    await expect.poll(() => world.stock.requests.some(isOpen)).toBe(false)
    const second = await raw.stream()
    for (const id of ['before', 'after'])
      await world.stock.push(raw.session, { method: 'notifications/tasks/status', params: task(id) })
    const heard = () => second.events.flatMap(({ data }) => (data ? JSON.parse(data).params.taskId : []))
    await expect.poll(heard).toEqual(['after'])
  })

  test("reaches a person under each client's sub, by Entra's oid", async () => {
    onTestFinished(() => world.changeConfig())
    await world.changeConfig(({ issuers }) => Object.assign(issuers.lab, { profile: 'entra' }))
    const { person: oid } = someone()
    async function start(name, azp) {
      const claims = { ...TREASURY, azp, oid, idtyp: 'user', scp: 'orders:write' }
      return walk(world, [name, PATH[1]], { person: `pairwise-for-${azp}`, claims })
    }
    const chains = [await start(PORTAL, 'portal'), await start('retail/desktops', 'self-registered')]
    expect(chains.map((held) => identityIn(held).person.sub)).toEqual([oid, oid])
    await revokePerson(world, { person: oid })
    for (const held of chains) await world.expectRefusal('revoked', () => pay(held))
  })

  test('with --issuer leaves the same identifier at another issuer alone', async () => {
    const who = someone()
    const held = await reach(world, who)
    expect((await revokePerson(world, who, '--issuer', 'corp')).stdout).toContain('of issuer corp')
    expect(stateOf(await pay(held))).toBe('COMPLETED')
    await revokePerson(world, who, '--issuer', 'lab')
    await world.expectRefusal('revoked', () => pay(held))
  })

  test.each([
    [[], '--chain or --person'],
    [['--person', ' '], '--person is empty'],
    [['--person', 'u-1', '--issuer', 'lap'], 'no issuer "lap"'],
    [['--chain', '019b7a3c-52e1-7c4d-9a40-6f1e2d8b7c55', '--issuer', 'lab'], '--issuer goes with --person'],
  ])('refuses %j', async (args, error) => {
    const { code, output } = await hopward(['revoke', '--config', world.path('gateway.yaml'), ...args])
    expect(output).toContain(error)
    expect(code).not.toBe(0)
  })
})
