import { beforeAll, describe, expect, test } from 'vitest'
import { bindingsWith } from '../support/bindings/index.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const ids = (tasks) => tasks.map((task) => task.id)

describe.each(bindingsWith('listTasks'))('task lists over $name', (binding) => {
  const world = useWorld({ binding })
  const inventory = (name, options) => world.client(name, 'retail/inventory', options)
  const own = []
  const foreign = []

  // The storefront's seven tasks lie scattered among more foreign ones than fit on one of the agent's pages.
  beforeAll(async () => {
    const storefront = inventory('retail/storefront')
    const acme = inventory('acme/buyer')
    for (let round = 0; round < 7; round++) {
      const fields = round < 2 ? { contextId: 'session-1', text: 'need input' } : {}
      own.push(await storefront.send(message(round === 6 ? 'reserve' : 'check-stock', fields)))
      const noise = () => acme.send(message('check-stock', { contextId: 'session-1' }))
      foreign.push(...(await Promise.all(Array.from({ length: 16 }, noise))))
    }
  })

  async function allPages(client, pageSize) {
    const pages = [await client.listTasks({ pageSize })]
    while (pages.at(-1).nextPageToken) {
      pages.push(await client.listTasks({ pageSize, pageToken: pages.at(-1).nextPageToken }))
    }
    return pages
  }

  test('a list holds and counts only the tasks of the caller, latest first', async () => {
    const page = await inventory('retail/storefront').listTasks()
    expect(ids(page.tasks)).toEqual(ids(own).reverse())
    expect(page).toMatchObject({ totalSize: 7, nextPageToken: '' })
  })

  test('pages are full, and cover every task once', async () => {
    const pages = await allPages(inventory('retail/storefront'), 3)
    expect(pages.map((page) => page.tasks.length)).toEqual([3, 3, 1])
    expect(pages.map((page) => page.totalSize)).toEqual([7, 7, 7])
    expect(pages.flatMap((page) => ids(page.tasks))).toEqual(ids(own).reverse())
  })

  test('a page holds 50 tasks unless the caller asks otherwise', async () => {
    const pages = await allPages(inventory('acme/buyer'))
    expect(pages.map((page) => page.tasks.length)).toEqual([50, 50, 12])
    expect(pages.flatMap((page) => ids(page.tasks)).sort()).toEqual(ids(foreign).sort())
  })

  test('a last page that is exactly full promises no more', async () => {
    expect(await allPages(inventory('retail/storefront'), 7)).toHaveLength(1)
  })

  test('a caller without tasks learns nothing of the others', async () => {
    expect(await inventory('retail/kiosk').listTasks()).toMatchObject({ tasks: [], totalSize: 0, nextPageToken: '' })
  })

  test("a caller's only task is found among many, and filters apply to it", async () => {
    const client = inventory('retail/batch')
    const { id } = await client.send(message('check-stock', { contextId: 'session-1' }))
    expect(await client.listTasks()).toMatchObject({ tasks: [{ id, contextId: 'session-1' }], totalSize: 1 })
    expect((await client.listTasks({ status: 'TASK_STATE_COMPLETED' })).totalSize).toBe(1)
    expect((await client.listTasks({ status: 'TASK_STATE_INPUT_REQUIRED' })).totalSize).toBe(0)
  })

  test('a page token shows no task id', async () => {
    const { nextPageToken } = await inventory('retail/storefront').listTasks({ pageSize: 2 })
    const decode = (text) => text.split('.').map((part) => Buffer.from(part, 'base64url').toString('latin1'))
    const readings = [nextPageToken, ...decode(nextPageToken), ...decode(nextPageToken).flatMap(decode)].join()
    expect(nextPageToken).not.toBe('')
    for (const id of ids([...own, ...foreign])) expect(readings).not.toContain(id)
  })

  test('a page token works only for the caller that got it', async () => {
    const { nextPageToken: pageToken } = await inventory('retail/storefront').listTasks({ pageSize: 2 })
    await world.expectRefusal('bad_request', () => inventory('acme/buyer').listTasks({ pageToken }))
    await world.expectRefusal('bad_request', () => inventory('retail/storefront').listTasks({ pageToken: 'made-up' }))
  })

  test("a filter by context means the caller's own context of that name", async () => {
    const page = await inventory('retail/storefront').listTasks({ contextId: 'session-1' })
    expect(ids(page.tasks)).toEqual([own[1].id, own[0].id])
    expect(page.tasks.map((task) => task.contextId)).toEqual(['session-1', 'session-1'])
    expect(page.totalSize).toBe(2)
  })

  test("a filter by someone else's context finds nothing", async () => {
    const page = await inventory('acme/buyer').listTasks({ contextId: own[3].contextId })
    expect(page).toMatchObject({ tasks: [], totalSize: 0 })
  })

  test('filters by state and time, and the choice of artifacts, still work', async () => {
    const client = inventory('retail/storefront')
    expect((await client.listTasks({ status: 'TASK_STATE_INPUT_REQUIRED' })).totalSize).toBe(2)
    const later = await client.listTasks({ statusTimestampAfter: own[5].status.timestamp, includeArtifacts: true })
    expect(later.tasks[0]).toMatchObject({ id: own[6].id, artifacts: [{ artifactId: 'answer' }] })
    expect(ids(later.tasks)).not.toContain(own[4].id)
    expect((await client.listTasks()).tasks[0].artifacts).toBeUndefined()
  })

  test('a task whose skill the caller may no longer use is neither listed nor counted', async () => {
    const page = await inventory('retail/storefront', { scopes: ['inventory:read'] }).listTasks()
    expect(ids(page.tasks)).toEqual(ids(own.slice(0, 6)).reverse())
    expect(page.totalSize).toBe(6)
  })

  test('a page of large tasks is cut short only if their artifacts are wanted, and each arrives whole', async () => {
    const client = inventory('retail/batch', { claims: { sub: 'archivist' } })
    const text = 'é'.repeat(750_000)
    world.agents['retail/inventory'].behaviours.large = () => text
    const sent = []
    for (let at = 0; at < 3; at++) sent.unshift(await client.send(message('check-stock', { text: 'large' })))

    const bare = await client.listTasks()
    expect(bare).toMatchObject({ totalSize: 3, nextPageToken: '' })
    expect(bare.tasks).toEqual(sent.map((task) => ({ ...task, artifacts: undefined })))
    const first = await client.listTasks({ includeArtifacts: true })
    const second = await client.listTasks({ includeArtifacts: true, pageToken: first.nextPageToken })
    expect([first.tasks.length, first.totalSize, second.nextPageToken]).toEqual([2, 3, ''])
    expect([...first.tasks, ...second.tasks]).toEqual(sent)
  })
})
