import { expect, onTestFinished, test, vi } from 'vitest'
import { RecordCap } from '../../dist/gateway/server/record-cap.js'

test('records are capped for each address and in all, and the rest are summed up', () => {
  vi.useFakeTimers()
  onTestFinished(() => vi.useRealTimers())
  const summaries = []
  const cap = new RecordCap(new AbortController().signal, (summary) => summaries.push(summary))
  const recorded = (count, peerOf) =>
    Array.from({ length: count }, (_, at) => cap.take(peerOf(at), 'junk')).filter((id) => !id).length

  expect(recorded(100, () => 'loud')).toBe(60)
  expect(recorded(5000, (at) => `peer-${at}`)).toBe(140)
  vi.advanceTimersByTime(5000)
  expect(summaries).toMatchObject([
    {
      count: 4900,
      peer: undefined,
      detail: expect.stringMatching(/junk: 4900\. By address, loud: 40, .*, others: 4856$/),
    },
  ])
  vi.advanceTimersByTime(55_000)
  expect(recorded(100, () => 'loud')).toBe(60)
})
