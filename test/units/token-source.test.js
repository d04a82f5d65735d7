import { expect, onTestFinished, test, vi } from 'vitest'
import { TokenSource } from '../../dist/identity/oauth/token-source.js'

test('a call whose token runs out while it waits for the next gets that one', async () => {
  let now = 0
  let readings = 0
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => {
    readings++
    return now
  })
  onTestFinished(() => clock.mockRestore())
  const grants = []
  const source = new TokenSource('a test', () => new Promise((resolve) => grants.push(resolve)), vi.fn())
  const first = source.authorization()
  grants[0]({ token: 'old', seconds: 2 })
  expect(await first).toBe('Bearer old')

  now = 999
  const second = source.authorization()
  now = 1500
  readings = 0
  // It looks at the clock again once its patience is over.
  while (readings === 0) await new Promise(setImmediate)
  grants[1]({ token: 'new', seconds: 2 })
  expect(await second).toBe('Bearer new')
})
