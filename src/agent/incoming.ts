// Reads headers from the shapes in which frameworks hand them over.

type NodeHeaders = Record<string, string | string[] | undefined>
type FetchHeaders = { get(name: string): string | null }

/** The parts of an `@a2a-js/sdk` RequestContext that are read. */
interface SdkRequestContext {
  taskId: string
  context: { state: Map<string, unknown> }
}

/** Node's `request.headers`, Fetch `Headers`, or the request context that an SDK executor is given. */
export type Incoming = NodeHeaders | FetchHeaders | SdkRequestContext

/** Takes a name in lower case. */
export type HeaderReader = (name: string) => string | undefined

export function readIncoming(incoming: Incoming): { header: HeaderReader; taskId?: string } {
  if (isSdkContext(incoming)) {
    const headers = (incoming.context.state.get('headers') ?? {}) as NodeHeaders
    return { header: nodeHeaderReader(headers), taskId: incoming.taskId }
  }
  if (isFetchHeaders(incoming)) return { header: (name) => incoming.get(name) ?? undefined }
  return { header: nodeHeaderReader(incoming) }
}

// Both tests look at types, since a caller can send headers named `context` and `get`.
const isSdkContext = (incoming: Incoming): incoming is SdkRequestContext =>
  (incoming as Partial<SdkRequestContext>).context?.state instanceof Map

const isFetchHeaders = (incoming: Incoming): incoming is FetchHeaders =>
  typeof (incoming as Partial<FetchHeaders>).get === 'function'

/** A repeated header is joined, as Fetch does it, so that two identities never verify as one. */
function nodeHeaderReader(headers: NodeHeaders): HeaderReader {
  return (name) =>
    Object.entries(headers)
      .flatMap(([key, value]) => (key.toLowerCase() === name ? (value ?? []) : []))
      .join(', ') || undefined
}
