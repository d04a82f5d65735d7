import { type Refusal, upstreamFailed } from '../../core/refusal.js'
import { isId } from '../../protocols/http/shape.js'
import type { Store } from '../../store/store.js'
import { type Asker, ownerKey } from '../receive/asker.js'

/**
 * A session is its caller's from the start. Handshakes carry no ticket, so it gets the chain's first caller
 * only at its first use.
 */
export class SessionOwnership {
  readonly #opener: string

  constructor(
    private readonly store: Store,
    private readonly server: string,
    private readonly asker: Asker,
  ) {
    this.#opener = ownerKey(asker, asker.agent.name)
  }

  async isOpener(id: string): Promise<boolean> {
    return (await this.store.get({ kind: 'session', agent: this.server, id }))?.owner === this.#opener
  }

  /** Whether the session serves this call's first caller, as it will from now on if it served none. */
  async dedicate(id: string): Promise<boolean> {
    const handle = { kind: 'session-use', agent: this.server, id } as const
    const { owner, now } = this.asker
    const holding = (await this.store.get(handle)) ?? (await this.store.claim(handle, { owner, createdAt: now }))
    return holding.owner === owner
  }

  /** Stores the owner of a session that the server has just given out. */
  async claim(id: unknown): Promise<Refusal | undefined> {
    if (!isId(id)) return upstreamFailed('the reply has no usable session id')
    const holding = { owner: this.#opener, createdAt: this.asker.now }
    const { owner } = await this.store.claim({ kind: 'session', agent: this.server, id }, holding)
    return owner === this.#opener ? undefined : upstreamFailed("the reply names someone else's session")
  }
}
