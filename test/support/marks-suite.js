import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { hopward } from './cli.js'
import { service } from './company.js'
import { STOCK, useMcpWorld, WITH_SESSIONS } from './mcp-world.js'
import { message, stateOf } from './messages.js'
import { outboundEntry } from './outbound.js'
import { useWebhooks } from './push-world.js'
import { shareKeys, startReplica } from './replicas.js'

const [FIRST, ASSISTANT, HR, MAILER] = ['batch', 'assistant', 'hr', 'mailer'].map((name) => `retail/${name}`)
const OPEN = { text: 'need input' }
const HOUR = 3_600_000
const KETTLE = { item: 'kettle', count: 1 }

function addMarks(policy, webhooks) {
  const scopes = ['inventory:read', 'inventory:write']
  Object.assign(policy.agents, {
    [ASSISTANT]: service(ASSISTANT, { help: { mayCall: [HR, MAILER, STOCK] } }, { scopes }),
    [HR]: service(HR, { salaries: { marks: ['confidential'] }, chat: { mayCall: [MAILER] } }),
    [MAILER]: service(MAILER, { inbox: { marks: ['untrusted'] }, send: {}, post: {}, fax: {}, print: {} }),
  })
  for (const [own, other] of [
    ['north', 'south'],
    ['south', 'north'],
  ]) {
    policy.agents[MAILER].skills[own] = { marks: [own] }
    policy.deny[own] = { from: ['*'], to: [`${MAILER}/${own}`], after: [other] }
  }
  policy.agents[FIRST].webhooks = [webhooks.base()]
  policy.mcpServers[STOCK].tools['read-stock'] = { marks: ['confidential'] }
  const after = ['confidential']
  Object.assign(policy.deny, {
    'no-leak': { from: ['*'], to: [`${MAILER}/send`, `${STOCK}/write-stock`], after },
    both: { from: ['*'], to: [`${MAILER}/post`], after: ['untrusted', 'confidential'] },
    lately: { from: ['*'], to: [`${MAILER}/fax`], after, within: '1m' },
  })
}

/** Agents and a server on the official SDKs, with marks. `store()` gives what goes under `store`. */
export function useMarksWorld(store) {
  const webhooks = useWebhooks()
  const world = useMcpWorld({ ...WITH_SESSIONS, policy: (policy) => addMarks(policy, webhooks) }, async (config) => {
    await shareKeys(config, world)
    config.outbound = { [HR]: await outboundEntry(world, HR) }
    if (store) config.store = store()
  })

  /** A first caller that nobody has seen, whose token outlasts the steps of the clock. */
  const newOrigin = () => ({ claims: { sub: randomUUID(), exp: Math.floor((Date.now() + 9 * HOUR) / 1000) } })

  /** The assistant, serving a first caller's send. */
  async function begin(origin, fields) {
    const task = await world.client(FIRST, ASSISTANT, origin).send(message('help', { ...OPEN, ...fields }))
    const { ticket } = world.received(ASSISTANT)
    const at = (target, gateway = world) => gateway.client(ASSISTANT, target, { ticket })
    const chain = {
      task,
      ticket,
      at,
      chat: (more) => at(HR).send(message('chat', { ...OPEN, ...more })),
      mark: (gateway) => at(HR, gateway).send(message('salaries', OPEN)),
      mail: (skill = 'send', gateway = world) => at(MAILER, gateway).send(message(skill)),
      isClean: async (skill) => expect(stateOf(await chain.mail(skill))).toBe('COMPLETED'),
      isMarked: (skill, gateway) => world.expectRefusal('denied', () => chain.mail(skill, gateway)),
    }
    return chain
  }
  async function chains(count, origin = newOrigin()) {
    const all = []
    while (all.length < count) all.push(await begin(origin))
    return all
  }

  return { world, webhooks, newOrigin, begin, chains }
}

export function marksSuite({ world, webhooks, newOrigin, begin, chains }) {
  describe('marks in one chain', () => {
    test('a mark stops every branch of its chain, and no other chain', async () => {
      const [chain, other] = await chains(2)
      await chain.chat()
      const branch = world.client(HR, MAILER, { ticket: world.received(HR).ticket })
      await chain.isClean()
      await chain.mark()
      expect((await chain.isMarked()).record.rule).toBe('deny.no-leak')
      await world.expectRefusal('denied', () => branch.send(message('send')))
      await chain.isClean('print')
      await other.isClean()
    })

    test('a rule holds once the chain bears all its marks, in either order', async () => {
      const [one, other] = await chains(2)
      await one.mail('inbox')
      await other.mark()
      for (const chain of [one, other]) await chain.isClean('post')
      await one.mark()
      await other.mail('inbox')
      for (const chain of [one, other]) await chain.isMarked('post')
    })

    test('the mark is stored before the marked call reaches its agent', async () => {
      const [chain] = await chains(1)
      world.agents[HR].behaviours.race = () => chain.mail().then(stateOf, ({ reason }) => reason)
      const { artifacts } = await chain.at(HR).send(message('salaries', { text: 'race' }))
      expect(artifacts[0].parts[0].text).toBe('denied')
    })

    test("of parallel calls that each forbid the other's mark, only one kind reaches the agent", async () => {
      const [chain] = await chains(1)
      const before = world.agents[MAILER].received.length
      await Promise.allSettled(Array.from({ length: 10 }, (_, at) => chain.mail(at % 2 ? 'north' : 'south')))
      const skills = world.agents[MAILER].received.slice(before).map(({ message }) => message.metadata.skillId)
      expect(skills).toEqual(Array(5).fill(skills[0]))
    })

    test('a refused call sets no mark', async () => {
      const [chain] = await chains(1)
      const stray = message('salaries', { referenceTaskIds: [randomUUID()] })
      await world.expectRefusal('task_not_found', () => chain.at(HR).send(stray))
      await chain.isClean()
    })
  })

  describe('marks across chains', () => {
    const ways = {
      'continues a task': (chain, { id }) => chain.chat({ taskId: id }),
      'continues a context': (chain, { contextId }) => chain.chat({ contextId }),
      'reads a task': (chain, { id }) => chain.at(HR).getTask(id),
      'cancels a task': (chain, { id }) => chain.at(HR).cancelTask(id),
      'lists a task': (chain) => chain.at(HR).listTasks(),
      'subscribes to a task': async (chain, { id }) => {
        const events = chain.at(HR).subscribe(id)
        await events.next()
        await events.return()
      },
      'refers to a task': (chain, { id }) => chain.chat({ referenceTaskIds: [id] }),
    }

    test.each(Object.keys(ways))('a chain that %s bears its marks, later ones too', async (way) => {
      const [maker, visitor] = await chains(2)
      const task = await maker.chat()
      await maker.mail('inbox')
      await ways[way](visitor, task)
      await visitor.isClean('post')
      await maker.mark()
      await visitor.isMarked('post')
    })

    test.each(Object.keys(ways))('marks go back from a chain that %s only if it sends there', async (way) => {
      const [maker, visitor] = await chains(2)
      await ways[way](visitor, await maker.chat())
      await visitor.mark()
      await (way.startsWith('continues') ? maker.isMarked() : maker.isClean())
    })

    test('marks pass through any number of conversations, and a named context is one from the start', async () => {
      const [a, b, c, d] = await chains(4)
      await Promise.all([a, b].map((chain) => chain.chat({ contextId: 'ours' })))
      await c.at(HR).getTask((await b.chat()).id)
      await d.chat({ referenceTaskIds: [(await c.chat()).id] })
      await d.isClean()
      await a.mark()
      await d.isMarked()
    })

    test("a first caller's follow-up, next turn and reference all bear the marks", async () => {
      const origin = newOrigin()
      const first = await begin(origin)
      await first.mark()
      const { id, contextId } = first.task
      for (const fields of [{ taskId: id }, { contextId }, { referenceTaskIds: [id] }])
        await (await begin(origin, fields)).isMarked()
      await (await begin(origin)).isClean()
    })

    test('the call that takes up a marked conversation is itself judged by its marks', async () => {
      const [maker, visitor] = await chains(2)
      const { contextId } = await maker.mail('print')
      await maker.mark()
      await world.expectRefusal('denied', () => visitor.at(MAILER).send(message('send', { contextId })))
      await visitor.isClean()
    })

    test("a send that the agent answers from another chain's conversation gains its marks", async () => {
      const origin = newOrigin()
      const raw = () => world.client(FIRST, 'retail/raw', origin)
      const tickets = []
      const answer = (id, contextId) =>
        world.agents['retail/raw'].answerNext((reply) => {
          tickets.push(reply.response.req.headers['hopward-chain'])
          reply.result({ task: { id, contextId, status: { state: 'TASK_STATE_WORKING' } } })
        })
      const next = (at, target, skill) =>
        world.client('retail/raw', target, { ticket: tickets[at] }).send(message(skill))
      await world.withPolicy(({ agents }) => Object.assign(agents['retail/raw'].skills.run, { mayCall: [HR, MAILER] }))
      const [task, context] = [randomUUID(), randomUUID()]
      for (const ids of [[task, context], [task], [randomUUID(), context]]) {
        answer(...ids)
        await raw().send(message('run'))
        if (tickets.length === 1) await next(0, HR, 'salaries')
        await world.expectRefusal('denied', () => next(tickets.length - 1, MAILER, 'send'))
      }
    })
  })

  describe('marks and tools', () => {
    const write = (client) => client.call('write-stock', KETTLE)

    test("a first caller's tool calls count its other chains for an hour, in any session", async () => {
      const origin = newOrigin()
      const [one, two] = [await world.mcp(FIRST, origin), await world.mcp(FIRST, origin)]
      await write(one)
      await one.call('read-stock', KETTLE)
      for (const client of [one, two]) await world.expectRefusal('denied', () => write(client))
      await write(await world.mcp(FIRST, newOrigin()))
      await world.advanceClock(HOUR - 60_000)
      await world.expectRefusal('denied', () => write(one))
      await world.advanceClock(60_000)
      expect(await write(one)).toBe('1 of kettle')
    })

    test('other calls count other chains only for a rule with within, and a read starts that time anew', async () => {
      const origin = newOrigin()
      const [marked, other] = await chains(2, origin)
      await marked.mark()
      await other.isClean()
      await write(await world.mcp(ASSISTANT, { ticket: other.ticket }))
      await other.isMarked('fax')
      const first = () => world.client(FIRST, ASSISTANT, origin)
      for (const read of [() => first().getTask(marked.task.id), () => first().listTasks()]) {
        await world.advanceClock(61_000)
        await other.isClean('fax')
        await read()
        await other.isMarked('fax')
      }
    })

    test('a relayed notification starts that time anew too', async () => {
      const origin = newOrigin()
      const [hook, hr] = [webhooks.create(), world.client(FIRST, HR, origin)]
      const { id } = await hr.send(message('salaries', OPEN), { taskPushNotificationConfig: { url: hook.url } })
      const [address] = JSON.stringify(world.agents[HR].requests.at(-1)).match(/http:[^"]+hopward-push\/\w+/)
      const [other] = await chains(1, origin)
      await world.advanceClock(61_000)
      await other.isClean('fax')
      const body = JSON.stringify({ artifactUpdate: { taskId: id, artifact: { parts: [{ text: 'salaries' }] } } })
      await (await fetch(address, { method: 'POST', headers: { 'content-type': 'application/json' }, body })).text()
      await hook.sees(/salaries/)
      await other.isMarked('fax')
    })

    test('a chain gains the marks of an MCP task that it reads or lists, or a stream that it resumes', async () => {
      const [maker, reader, lister, resumer, bystander] = await chains(5)
      const raw = await world.ready(ASSISTANT, { ticket: maker.ticket })
      const inSession = ({ ticket }) => world.raw(ASSISTANT, { ticket, session: raw.session })
      const ask = (client, method, params, result) => {
        world.stock.replyNext({ result })
        return client.post(method, params)
      }
      const task = { taskId: randomUUID(), status: 'working' }
      const read = { name: 'read-stock', arguments: KETTLE }
      await ask(raw, 'tools/call', { ...read, task: {} }, { task })
      await ask(inSession(reader), 'tasks/get', { taskId: task.taskId }, task)
      await ask(inSession(lister), 'tasks/list', {}, { tasks: [task] })
      const [{ id }] = (await raw.post('tools/call', read)).events
      const resumed = await inSession(resumer).stream({ headers: { 'last-event-id': id } })
      expect(resumed.status).toBe(200)
      for (const chain of [maker, reader, lister, resumer]) await chain.isMarked()
      await inSession(bystander).post('tools/list')
      await bystander.isClean()
    })
  })
}

/** These start further processes. */
export function storedMarksSuite({ world, newOrigin, chains }) {
  describe('marks and the store', () => {
    test('marks and conversations survive a kill', async () => {
      const [maker, visitor, marked] = await chains(3)
      await marked.mark()
      await visitor.at(HR).getTask((await maker.chat()).id)
      await world.restart()
      await marked.isMarked()
      await maker.mark()
      await visitor.isMarked()
    })

    const otherStore = () =>
      startReplica(world, (config, url) => {
        Object.assign(config, { publicUrl: url, outbound: undefined })
        if (config.store) config.store.prefix = `${randomUUID()}:`
      })

    test('another store shares no conversation between chains whose marks it cannot see', async () => {
      const [marked, clean] = await chains(2)
      const other = await otherStore()
      const chat = (chain, more) => chain.at(HR, other).send(message('chat', { ...OPEN, ...more }))
      await marked.mark()
      const { id, contextId } = await chat(marked)
      await chat(clean, { contextId: 'ours' })
      for (const call of [
        () => clean.at(HR, other).getTask(id),
        () => chat(clean, { taskId: id }),
        () => chat(clean, { contextId }),
        () => chat(clean, { referenceTaskIds: [id] }),
        () => chat(marked, { contextId: 'ours' }),
      ])
        await world.expectRefusal('unavailable', call)
      await expect(clean.at(HR, other).listTasks()).rejects.toMatchObject({ reason: 'unavailable' })
      expect(await chat(marked, { taskId: id, contextId })).toMatchObject({ id })
      expect(await chat(clean, { contextId: 'ours' })).toMatchObject({ contextId: 'ours' })
    })

    test("another store neither judges nor sets a chain's marks, and an import brings those of conversations", async () => {
      const origin = newOrigin()
      const [clean, marked] = await chains(2, origin)
      const salaries = await marked.mark()
      const other = await otherStore()
      await world.expectRefusal('unavailable', () => clean.mail('send', other))
      await world.expectRefusal('unavailable', () => clean.mark(other))
      expect(stateOf(await clean.mail('print', other))).toBe('COMPLETED')

      const file = world.path(`${randomUUID()}.jsonl`)
      const run = (config, ...args) => hopward(['store', ...args, '--config', config])
      expect(await run(world.path('gateway.yaml'), 'export', '--out', file)).toMatchObject({ code: 0 })
      expect(await run(other.configFile, 'import', file)).toMatchObject({ code: 0 })
      await other.client(FIRST, ASSISTANT, origin).send(message('help', { ...OPEN, contextId: marked.task.contextId }))
      const { ticket } = world.received(ASSISTANT)
      await world.expectRefusal('denied', () => other.client(ASSISTANT, MAILER, { ticket }).send(message('send')))
      await world.expectRefusal('unavailable', () => clean.at(HR, other).getTask(salaries.id))
    })
  })
}
