import { generateKeyPairSync } from 'node:crypto'
import { expect, onTestFinished, test, vi } from 'vitest'
import { openIssuerKeys } from '../../dist/identity/oauth/issuer-keys.js'

const FETCH_MS = 20
const keys = [generateKeyPairSync('ec', { namedCurve: 'P-256' }).publicKey.export({ format: 'jwk' })]

test.each([1000, 7000, 60_000])(
  'keys fetched every %i ms last, with a maxKeyAge just above that',
  async (refreshKeys) => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'setInterval', 'clearInterval', 'performance'] })
    const stopped = new AbortController()
    onTestFinished(() => {
      stopped.abort()
      vi.useRealTimers()
    })
    const config = { jwksUri: 'https://idp.test/jwks', refreshKeys, maxKeyAge: refreshKeys + 5 * FETCH_MS }
    const ask = () => new Promise((resolve) => setTimeout(resolve, FETCH_MS, { keys }))
    const issuer = await openIssuerKeys('corp', config, ask, { signal: stopped.signal }, () => {})

    for (let passed = 0; passed < 3 * refreshKeys; passed += refreshKeys / 100) {
      await vi.advanceTimersByTimeAsync(Math.max(FETCH_MS, refreshKeys / 100))
      expect(issuer.current()?.size, `after ${passed} ms`).toBe(1)
    }
  },
)
