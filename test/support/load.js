import { X509Certificate } from 'node:crypto'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect } from 'node:tls'
import { expect } from 'vitest'

/**
 * Repeats each call while `change` runs, and proves that none failed. A call fails by throwing or by a status other
 * than 200. `change` is handed a function that waits until every call has been made a few more times.
 */
export async function expectNoFailures(calls, change) {
  const failures = []
  const counts = calls.map(() => 0)
  let running = true
  const loops = calls.map(async (call, index) => {
    while (running) {
      try {
        const { status, text } = await call()
        if (typeof status === 'number' && status !== 200) failures.push(`call ${index}: ${status} ${text}`)
      } catch (error) {
        failures.push(`call ${index}: ${error.message}`)
      }
      counts[index]++
      await sleep(10)
    }
  })
  async function moreCalls() {
    const before = [...counts]
    await expect.poll(() => counts.every((count, index) => count >= before[index] + 3)).toBe(true)
  }
  try {
    await moreCalls()
    await change(moreCalls)
    await moreCalls()
  } finally {
    running = false
    await Promise.all(loops)
  }
  expect(failures).toEqual([])
}

export const serialOf = ({ cert }) => new X509Certificate(cert).serialNumber

/** The serial number of the certificate that the gateway shows to a new connection. */
export async function servedSerial(world) {
  const socket = connect({ host: '127.0.0.1', port: world.config.listen.port, ca: world.authority.cert })
  await once(socket, 'secureConnect')
  const { serialNumber } = socket.getPeerX509Certificate()
  socket.destroy()
  return serialNumber
}
