import { expect, onTestFinished, test, vi } from 'vitest'
import { newStore } from '../support/stores.js'

test('the embedded store frees the values that have expired, and not one that was given longer', async () => {
  vi.useFakeTimers({ toFake: ['Date', 'setInterval', 'clearInterval'] })
  onTestFinished(() => vi.useRealTimers())
  const { values } = await (await newStore({})).open()
  const start = Date.now()
  const put = (name, lifetime) =>
    values.put(name, { text: name, expiresAt: start + lifetime }, { group: 'g', limit: 2 })
  await put('short', 1000)
  await put('renewed', 1000)
  await put('renewed', 3_600_000)
  vi.advanceTimersByTime(60_000)
  // It queues behind the sweep.
  await values.remove('nothing')

  // Back before its expiry, only a value that is gone is missing.
  vi.setSystemTime(start)
  expect(await values.get('short')).toBeUndefined()
  await put('next', 1000)
  expect((await values.get('renewed')).text).toBe('renewed')
})
