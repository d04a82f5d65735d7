import { randomUUID } from 'node:crypto'
import { beforeEach, expect, test } from 'vitest'
import { busyAgent } from '../support/busy-agent.js'
import { message } from '../support/messages.js'
import { startRawAgent } from '../support/raw-agent.js'
import { useWorld } from '../support/world.js'

const RAW = 'retail/raw'
const world = useWorld({
  agents: { [RAW]: { start: startRawAgent, card: { supportedInterfaces: [] } } },
  config: ({ upstreams }) => Object.assign(upstreams[RAW], { restUrl: upstreams[RAW].url }),
})
let agent
let caller

const answerAsAgent = () =>
  world.agents[RAW].answerAlways(({ body, json }) =>
    json(JSON.stringify({ jsonrpc: '2.0', id: body.id, ...agent.answer(body) })),
  )

beforeEach(() => {
  agent = busyAgent()
  answerAsAgent()
  // Another subject is another owner.
  caller = world.caller('retail/batch', { claims: { sub: randomUUID() } })
})

/** Gives the ids, latest first. `others` foreign tasks follow each. */
async function sendTasks(count, { others = 0, fields = () => ({}) } = {}) {
  const ids = []
  for (let at = 0; at < count; at++) {
    ids.unshift((await caller.send(RAW, message('run', { text: 'COMPLETED', ...fields(at) }))).json.result.task.id)
    agent.addOthers(others)
  }
  return ids
}

async function list(params) {
  const before = agent.calls
  const { json } = await caller.rpc(RAW, 'ListTasks', params)
  expect(json.error).toBeUndefined()
  return { ...json.result, ids: json.result.tasks.map(({ id }) => id), calls: agent.calls - before }
}

async function allPages(params, between = () => {}) {
  const pages = [await list(params)]
  while (pages.at(-1).nextPageToken) {
    between()
    pages.push(await list({ ...params, pageToken: pages.at(-1).nextPageToken }))
  }
  return pages
}

const idsIn = (pages) => pages.flatMap(({ ids }) => ids)
const each = (pages, field) => [...new Set(pages.map((page) => page[field]))]
const mostCalls = (pages) => Math.max(...each(pages, 'calls'))

test("among many others' tasks, a page costs about as many calls as it has tasks", async () => {
  const own = await sendTasks(70, { others: 50 })
  agent.update(own.at(-1))
  const pages = await allPages({ pageSize: 10 })
  expect(idsIn(pages)).toEqual([own.at(-1), ...own.slice(0, -1)])
  expect(pages).toHaveLength(7)
  expect(each(pages, 'totalSize')).toEqual([70])
  expect(mostCalls(pages)).toBeLessThanOrEqual(18)
  const lengths = pages.slice(0, -1).map(({ nextPageToken }) => nextPageToken.length)
  expect(new Set(lengths).size).toBe(1)
})

test("paging has no gap or repeat while others' tasks change and the agent's tokens stop working", async () => {
  const own = await sendTasks(70, { others: 50 })
  const pages = await allPages({ pageSize: 10 }, () => {
    for (const id of [...agent.tasks.keys()]) if (!own.includes(id)) agent.update(id)
  })
  expect(idsIn(pages)).toEqual(own)
})

test("paging has no gap when the agent's tokens are offsets and others' tasks are purged", async () => {
  const own = await sendTasks(70, { others: 50 })
  agent.pagesByOffset = true
  const pages = await allPages({ pageSize: 10 }, () => {
    const others = [...agent.tasks.keys()].filter((id) => !own.includes(id))
    for (const id of others.slice(-300)) agent.tasks.delete(id)
  })
  expect(idsIn(pages)).toEqual(own)
})

test.each([
  ["a router's 404 does not make", { message: 'no Route matched with those values' }, 1],
  ["a 404 in Google's form without A2A's reason does not make", { error: { code: 404, status: 'NOT_FOUND' } }, 1],
  [
    "the agent's own 404 makes",
    { error: { code: 404, status: 'NOT_FOUND', message: 'Gone', details: [{ reason: 'TASK_NOT_FOUND' }] } },
    0,
  ],
])('over REST, %s a list forget a task', async (_, error, left) => {
  await sendTasks(1)
  agent.addOthers(5000)
  world.agents[RAW].answerAlways(({ response }) => {
    const isList = response.req.url.includes('/tasks?')
    response.writeHead(isList ? 200 : 404, { 'content-type': 'application/json' })
    response.end(
      JSON.stringify(isList ? agent.answer({ method: 'ListTasks', params: { pageSize: 100 } }).result : error),
    )
  })
  expect((await caller.request(`/agents/${RAW}/tasks`)).json).toMatchObject({ tasks: [] })
  answerAsAgent()
  expect((await list({})).ids).toHaveLength(left)
})

test('tasks far down the list are paged, counted and filtered', async () => {
  const fields = (at) => ({ text: at % 10 ? 'COMPLETED' : 'WORKING', contextId: at % 7 ? undefined : 'weekly' })
  const old = await sendTasks(70, { fields })
  agent.addOthers(5000)
  const own = [...(await sendTasks(3)), ...old]
  const pages = await allPages({ pageSize: 10 })
  expect(idsIn(pages)).toEqual(own)
  expect(each(pages, 'totalSize')).toEqual([73])
  expect(pages[0].calls).toBeLessThanOrEqual(30)
  expect(mostCalls(pages.slice(1))).toBe(10)

  expect(await list({ status: 'TASK_STATE_WORKING' })).toMatchObject({ totalSize: 7 })
  expect(await list({ status: 'TASK_STATE_COMPLETED', pageSize: 10 })).toMatchObject({ totalSize: 66 })
  expect(await list({ contextId: 'weekly' })).toMatchObject({ totalSize: 10 })
})

test('a finished task is not fetched again only to be counted', async () => {
  const own = await sendTasks(30)
  agent.addOthers(5000)
  await list({ pageSize: 5 })
  expect(await list({ pageSize: 5 })).toMatchObject({ ids: own.slice(0, 5), totalSize: 30, calls: 6 })
})

test("purged tasks are forgotten, and one that comes back is still its owner's", async () => {
  const [kept] = await sendTasks(1)
  const purged = await sendTasks(130)
  const returning = agent.tasks.get(purged[0])
  for (const id of purged) agent.tasks.delete(id)
  agent.addOthers(5000)
  const pages = await allPages({ pageSize: 10 })
  expect(idsIn(pages)).toEqual([kept])
  expect(pages.at(-1).totalSize).toBe(1)
  expect(mostCalls(pages)).toBeLessThanOrEqual(130)
  expect(await list({})).toMatchObject({ ids: [kept], totalSize: 1, nextPageToken: '', calls: 2 })

  agent.tasks.set(returning.id, returning)
  agent.update(returning.id)
  expect((await list({})).ids).toEqual([returning.id, kept])
  await world.expectRefusal('task_not_found', () =>
    world.caller('retail/kiosk').rpc(RAW, 'GetTask', { id: returning.id }),
  )
})

test('an agent that lists in no order loses nobody a task', async () => {
  const own = await sendTasks(60, { others: 50 })
  agent.tasks = new Map([...agent.tasks].sort(([a], [b]) => a.localeCompare(b)))
  expect(idsIn(await allPages({ pageSize: 10 }))).toEqual(own)
})

test("a purge between two of the agent's pages hides none of the caller's tasks", async () => {
  const own = await sendTasks(60, { others: 20 })
  agent.pagesByOffset = true
  const { answer } = agent
  const purged = [...agent.tasks.keys()].filter((id) => !own.includes(id)).slice(-60)
  agent.answer = (body) => {
    const reply = answer(body)
    if (body.method === 'ListTasks') for (const id of purged) agent.tasks.delete(id)
    return reply
  }
  expect(idsIn(await allPages({ pageSize: 100 })).sort()).toEqual(own.sort())
})
