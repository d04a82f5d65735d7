import express from 'express'

/** The gateway looks for a lost task in the background, so a test that counts requests must not count those. */
export const isLookup = (headers) => 'hopward-lookup' in headers

/** Express middleware that adds each request to `requests`, except the search for a card. */
export const recordInto = (requests) => (request, response, next) => {
  request.record = { method: request.method, url: request.url, headers: request.headers, closed: false }
  if (!isLookup(request.headers) && !request.url.includes('/.well-known/')) requests.push(request.record)
  response.on('close', () => Object.assign(request.record, { closed: true }))
  next()
}

/** Adds the body to a request's record as `text`, and lifts the SDK's limit on its size. */
export const recordBody = express.json({
  limit: '32mb',
  type: ['application/json', 'application/a2a+json'],
  verify: (request, _response, bytes) => Object.assign(request.record, { text: bytes.toString() }),
})

/** The arguments of gRPC's `addService`, for a service that adds each call to `requests`, with its `bytes`. */
export function recordCalls(definition, service, requests) {
  const each = (entry) => Object.fromEntries(Object.keys(definition).map((method) => [method, entry(method)]))
  const keepBytes = (method) => ({ ...definition[method], requestDeserialize: (bytes) => bytes })
  const recorded = (method) => (call, callback) => {
    const { request: bytes, metadata } = call
    const record = { method, bytes, headers: metadata.getMap(), deadline: call.getDeadline(), closed: false }
    if (!isLookup(record.headers)) requests.push(record)
    call.on('cancelled', () => Object.assign(record, { closed: true }))
    call.request = definition[method].requestDeserialize(bytes)
    return service[method](call, callback)
  }
  return [each(keepBytes), each(recorded)]
}
