import { createHash } from 'node:crypto'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { calculateJwkThumbprint, exportJWK, generateKeyPair, SignJWT } from 'jose'
import { expect, test } from 'vitest'
import { checkProof } from '../../dist/identity/oauth/dpop.js'

test('one of two simultaneous uses of a proof passes, however their writes to the store cross', async () => {
  const { publicKey, privateKey } = await generateKeyPair('ES256')
  const [jwk, url, token] = [await exportJWK(publicKey), 'https://gateway.test/', 'token']
  const ath = createHash('sha256').update(token).digest('base64url')
  const proof = await new SignJWT({ htm: 'POST', htu: url, ath, jti: 'once' })
    .setProtectedHeader({ alg: 'ES256', typ: 'dpop+jwt', jwk })
    .setIssuedAt()
    .sign(privateKey)
  const request = { proof, method: 'POST', url, token, keyThumbprint: await calculateJwkThumbprint(jwk) }

  const used = new Set()
  let begun = 0
  /** One of its writes is slower than the other replica's. */
  const replica = (slowWrite) => {
    let writes = 0
    return async (name, expiresAt) => {
      const write = ++writes
      if (write === 1) begun++
      while (begun < 2) await nextTurn()
      if (write === slowWrite) for (let turn = 0; turn < 5; turn++) await nextTurn()
      const key = `${name} ${expiresAt}`
      return !used.has(key) && Boolean(used.add(key))
    }
  }
  const now = Date.now()
  const refusals = await Promise.all([1, 2].map((slowWrite) => checkProof(request, replica(slowWrite), now)))
  expect(refusals.filter((refusal) => refusal === undefined)).toHaveLength(1)
})
