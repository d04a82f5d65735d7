import { malformed, Refusal } from '../../core/refusal.js'
import { joinChunks } from '../../core/text.js'
import type { Wire } from './wire.js'

export function readBody(wire: Wire): Promise<Buffer | Refusal> | Buffer | Refusal {
  const {
    request,
    limits: { maxBodyBytes, bodyTimeout },
  } = wire
  const declared = Number(wire.headers['content-length'] ?? 0)
  const room = (size: number) =>
    size > maxBodyBytes
      ? new Refusal('too_large', { message: `The body is over ${maxBodyBytes} bytes.` })
      : wire.hold('request', size)
  const refusal = room(declared)
  if (refusal) return refusal
  // A small body has mostly arrived with its headers.
  if (declared > 0 && request.readableLength === declared && request.httpVersionMajor === 1) return request.read()

  return new Promise((resolve) => {
    const chunks: Buffer[] = []
    let size = 0
    let stopListening: (() => void) | undefined
    const settle = (outcome: Buffer | Refusal) => {
      clearTimeout(timer)
      stopListening?.()
      request.off('data', onData).off('end', onEnd)
      resolve(outcome)
    }
    const onData = (chunk: Buffer) => {
      size += chunk.length
      const full = room(size)
      if (full) settle(full)
      else chunks.push(chunk)
    }
    const onEnd = () => settle(joinChunks(chunks))
    const timer = setTimeout(
      () => settle(new Refusal('bad_request', { http: 408, message: `The body took over ${bodyTimeout} ms.` })),
      bodyTimeout,
    )
    request.on('data', onData).on('end', onEnd)
    stopListening = wire.onGone(() => settle(malformed('envelope', 'The body was cut short.')))
  })
}
