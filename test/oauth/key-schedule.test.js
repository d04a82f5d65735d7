import { generateKeyPairSync } from 'node:crypto'
import { expect, onTestFinished, test, vi } from 'vitest'
import { openIssuerKeys } from '../../dist/identity/oauth/issuer-keys.js'

const FETCH_MS = 200
const keys = [generateKeyPairSync('ec', { namedCurve: 'P-256' }).publicKey.export({ format: 'jwk' })]

test.each([1000, 4000, 7000, 9000, 60_000])(
  'keys fetched every %i ms last, with a maxKeyAge just above that',
  async (refreshKeys) => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'setInterval', 'clearInterval', 'performance'] })
    const stopped = new AbortController()
    onTestFinished(() => {
      stopped.abort()
      vi.useRealTimers()
    })
    const config = { jwksUri: 'https://idp.test/jwks', refreshKeys, maxKeyAge: refreshKeys + 50 }
    const ask = () => new Promise((resolve) => setTimeout(resolve, FETCH_MS, { keys }))
    const issuer = await openIssuerKeys('corp', config, ask, { signal: stopped.signal }, () => {})

    await vi.advanceTimersByTimeAsync(FETCH_MS)

    for (let step = 0; step < 400; step++) {
      await vi.advanceTimersByTimeAsync(refreshKeys / 100)
      expect(issuer.current()?.size, `at step ${step}`).toBe(1)
      // As for a token with an unknown key id.
      if (step % 155 === 55) void issuer.refreshSince(performance.now())
    }
  },
)
