import { expect, test } from 'vitest'
import { ApprovalRequests } from '../../dist/chain/approvals.js'
import { joinRequest } from '../../dist/gateway/approvals/join.js'

test('a request that is rejected while a slower call is still opening it leaves no content behind', async () => {
  const kept = new Map()
  let beforeNextPut
  const values = {
    get: async (name) => kept.get(name),
    remove: async (name) => void kept.delete(name),
    async put(name, value) {
      const meanwhile = beforeNextPut
      beforeNextPut = undefined
      await meanwhile?.()
      kept.set(name, value)
    },
    async compareAndSet(name, before, after) {
      if (kept.get(name)?.text !== before) return false
      if (after) kept.set(name, after)
      else kept.delete(name)
      return true
    },
  }
  const keys = { seal: (_, value) => JSON.stringify(value), open: (_, text) => JSON.parse(text) }
  const requests = new ApprovalRequests(values, { current: keys })
  const services = { approvals: { requests, notifier: { sweep() {} } }, metrics: { approvals: { inc() {} } } }
  const asking = { about: { key: 'k', owner: 'o', account: 'a' }, shown: () => ({ content: 'secret' }) }
  const join = () => joinRequest(services, { expires: 3_600_000, maxOpen: 5 }, asking, ['rule'])

  beforeNextPut = async () => {
    const stored = await join()
    await requests.replace(stored, { ...stored.request, rejection: {} })
    await requests.close(stored.request)
  }
  expect((await join()).request.rejection).toBeDefined()
  expect([...kept.keys()]).toEqual(['approval k'])
})
