// Puts the token of an upstream's `oauth` on its calls, and tells the source when the upstream refuses it.
import { HttpStatusError } from '../../core/net/fetch-json.js'
import { Refusal } from '../../core/refusal.js'
import type { TokenSource } from '../../identity/oauth/token-source.js'
import type { Headers } from '../../protocols/http/channel.js'

export interface Rejectable {
  /** The upstream has answered 401, or gRPC's UNAUTHENTICATED. */
  readonly onUnauthenticated?: () => void
}

/** The call is never sent again, since nothing proves that a refusing upstream did no work. */
export async function withBearer<Request extends { readonly headers: Headers }, Reply>(
  tokens: TokenSource,
  request: Request,
  send: (request: Request & Rejectable) => Promise<Reply>,
): Promise<Reply | Refusal> {
  const authorization = await tokens.authorization()
  if (authorization instanceof Refusal) return authorization
  const onUnauthenticated = () => tokens.rejected(authorization)
  return send({ ...request, headers: { ...request.headers, authorization }, onUnauthenticated })
}

export async function readWithBearer<T>(tokens: TokenSource, read: (headers: Headers) => Promise<T>) {
  const authorization = await tokens.authorization()
  if (authorization instanceof Refusal) throw new Error(authorization.fields.detail)
  return read({ authorization }).catch((error: unknown) => {
    if (error instanceof HttpStatusError && error.status === 401) tokens.rejected(authorization)
    throw error
  })
}
