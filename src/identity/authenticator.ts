import type { IncomingHttpHeaders } from 'node:http'
import type { Socket } from 'node:net'
import { TLSSocket } from 'node:tls'
import type { Credentials } from '../core/credentials.js'
import { Refusal } from '../core/refusal.js'
import { quote } from '../core/text.js'
import type { Current } from '../files/reloading.js'
import { type AccessTokens, invalidToken } from './access-tokens.js'
import { TlsPeer } from './tls-peer.js'
import type { TrustBundles } from './trust-bundle.js'

export interface Presentation {
  readonly socket: Socket
  readonly headers: IncomingHttpHeaders
}

/** Checks whatever a request presents. One bad credential is final: there is no falling back to the others. */
export class Authenticator {
  readonly #peers = new WeakMap<Socket, TlsPeer>()

  constructor(
    private readonly bundles: Current<TrustBundles>,
    readonly tokens: AccessTokens,
  ) {}

  async authenticate(
    { socket, headers }: Presentation,
    resource: URL | undefined,
    now: number,
  ): Promise<Credentials | Refusal> {
    const workload = this.#peer(socket)?.workload(now)
    if (typeof workload === 'string') return new Refusal('unauthenticated', { detail: workload })
    if (headers.authorization === undefined) return { workload }

    const text = /^bearer +(\S+)$/i.exec(headers.authorization)?.[1]
    if (!text) return invalidToken('the Authorization header is not `Bearer TOKEN`')
    const token = await this.tokens.verify(text, now)
    if (token instanceof Refusal) return token
    if (token.onlyFor && !token.onlyFor.includes(resource?.href.replace(/\/$/, '') ?? '')) {
      return invalidToken(`the audience is ${quote(token.onlyFor.join(' '))}, and this call is for something else`)
    }
    return { workload, token }
  }

  #peer(socket: Socket): TlsPeer | undefined {
    let peer = this.#peers.get(socket)
    if (!peer && socket instanceof TLSSocket) {
      peer = new TlsPeer(socket, this.bundles)
      this.#peers.set(socket, peer)
    }
    return peer
  }
}
