import type { RequestHandler } from 'express'
import type { TrustedGateway } from '../../agent/index.js'

/** Turns away a caller who goes around the gateway, whatever it asks for. */
export function onlyFrom(gateway: TrustedGateway): RequestHandler {
  return (request, response, next) =>
    gateway.verify(request.headers).then(
      () => next(),
      (error: Error) => response.status(401).json({ error: error.message }),
    )
}
