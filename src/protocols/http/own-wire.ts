import { type IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http'
import { Socket } from 'node:net'
import type { Limits } from '../../config/schema.js'
import { Wire } from './wire.js'

/** Runs work that the gateway starts itself, with a wire that no caller is on. It is gone when the work ends. */
export async function withOwnWire<T>(headers: IncomingHttpHeaders, limits: Limits, work: (wire: Wire) => Promise<T>) {
  const request = Object.assign(new IncomingMessage(new Socket()), { headers })
  const response = new ServerResponse(request)
  try {
    return await work(new Wire(request, response, limits))
  } finally {
    response.emit('close')
  }
}
