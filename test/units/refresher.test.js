import { expect, onTestFinished, test, vi } from 'vitest'
import { Refresher } from '../../dist/core/net/refresher.js'

test('a pause that runs out between two readings of the clock sets no negative timer', async () => {
  let now = 0
  let step = 0
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => (now += step))
  // Node 24 warns of one on standard error, in the middle of a command's output.
  const warn = vi.spyOn(process, 'emitWarning')
  onTestFinished(() => {
    clock.mockRestore()
    warn.mockRestore()
  })
  const lookUp = vi.fn(async () => 'keys')
  const refresher = new Refresher(lookUp, 0, vi.fn())
  await refresher.refresh()

  step = 6
  await refresher.refreshSince(1, 10)
  expect(lookUp).toHaveBeenCalledTimes(2)
  expect(warn).not.toHaveBeenCalled()
})
