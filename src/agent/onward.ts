// Carries a call's ticket and trace onto the calls that it causes.
import type { HeaderReader } from './incoming.js'

const CARRIED = ['Hopward-Chain', 'traceparent', 'tracestate']

export function onwardHeaders(header: HeaderReader, taskId: string | undefined): Record<string, string> {
  const headers: Record<string, string> = {}
  for (const name of CARRIED) {
    const value = header(name.toLowerCase())
    if (value) headers[name] = value
  }
  // The parent task is only a label, so an id that no header can hold must not fail the call.
  if (taskId && /^[!-~]+$/.test(taskId)) headers['Hopward-Parent-Task'] = taskId
  return headers
}

export function fetchWithHeaders(
  send: typeof fetch,
  origins: readonly string[],
  added: Record<string, string>,
): typeof fetch {
  return async (input, init) => {
    const request = typeof input === 'string' || input instanceof URL ? undefined : input
    if (!origins.includes(new URL(request?.url ?? String(input)).origin)) return send(input, init)

    const headers = new Headers(init?.headers ?? request?.headers)
    for (const [name, value] of Object.entries(added)) headers.set(name, value)
    // Fetch would take the ticket along to wherever a redirect points.
    return send(input, { ...init, headers, redirect: 'manual' })
  }
}
