/**
 * Makes calls with an official client. `open()` gives `{client, explain}` for one call, so that parallel calls do not
 * mix up what only the transport saw; `explain(error)` adds that to an error.
 */
export function sessions(open) {
  return {
    async call(use) {
      const { client, explain } = open()
      try {
        return await use(await client)
      } catch (error) {
        throw explain(error)
      }
    },
    async *events(use, convert) {
      const { client, explain } = open()
      const leaving = new AbortController()
      try {
        for await (const event of use(await client, { signal: leaving.signal })) yield convert(event)
      } catch (error) {
        throw explain(error)
      } finally {
        leaving.abort()
      }
    },
  }
}

/** The last error in a JSON body or an event stream, in any binding's form. */
export function errorIn(text) {
  const last = [...text.matchAll(/^data: ?(.*)$/gm)].at(-1)?.[1] ?? text
  const body = last.startsWith('{') ? JSON.parse(last) : {}
  const error = body.error ?? body
  return { code: error.code, message: error.message, details: error.details ?? error.data }
}

/** A `fetch` for one call, and the `explain` that goes with it. */
export function watchHttp(fetch) {
  let response
  const chunks = []
  const tap = () =>
    new TransformStream({
      transform(chunk, controller) {
        chunks.push(chunk)
        controller.enqueue(chunk)
      },
    })
  return {
    async fetchImpl(...args) {
      response = await fetch(...args)
      chunks.length = 0
      const { status, statusText, headers } = response
      return new Response(response.body?.pipeThrough(tap()), { status, statusText, headers: [...headers] })
    },
    explain(error) {
      const { details } = errorIn(Buffer.concat(chunks).toString())
      // The SDKs wrap an error that arrives inside a stream, and the 0.3 one has a class for each transport.
      const { name, constructor: type } = error.cause instanceof Error ? error.cause : error
      return Object.assign(error, {
        kind: /^(Error|JSONRPCTransportError)$/.test(name) ? type.name.replace('JSONRPC', '') : name,
        reason: response?.headers.get('hopward-reason') ?? details?.[0]?.reason?.toLowerCase(),
        details,
        status: response?.status,
        decision: response?.headers.get('hopward-decision'),
      })
    },
  }
}
