import type { Redis } from 'ioredis'
import { Countdown } from '../core/countdown.js'

export const TIMEOUT_MS = 1000

/** In place of the client's `commandTimeout` and `socketTimeout`, which blame the server for a stall of this process. */
export function limitWaits(connection: Redis): void {
  let silence: Countdown | undefined
  const dropIfSilent = () => {
    const { stream } = connection
    if (silence || !stream || stream.destroyed) return
    const drop = () => stream.destroy(new Error(`it has sent nothing for ${(3 * TIMEOUT_MS) / 1000} s`))
    const stop = () => {
      silence?.stop()
      silence = undefined
      stream.off('data', stop).off('close', stop)
    }
    silence = new Countdown(2 * TIMEOUT_MS, drop)
    stream.on('data', stop).on('close', stop)
  }

  const send = connection.sendCommand.bind(connection)
  connection.sendCommand = (command, stream) => {
    const clock = new Countdown(TIMEOUT_MS, () => {
      command.reject(new Error('Command timed out'))
      dropIfSilent()
    })
    const stop = () => clock.stop()
    command.promise.then(stop, stop)
    return send(command, stream)
  }
}
