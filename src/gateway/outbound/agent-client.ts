import type { OutboundConfig } from '../../config/outbound-schema.js'
import type { Current } from '../../core/files/reloading.js'
import type { TokenSource } from '../../identity/oauth/token-source.js'
import type { Connections } from '../upstream/connections.js'

/** The way to one gateway, with one agent's certificate. */
export interface Link {
  /** Absent for this gateway's own listener. */
  readonly origin: string | undefined
  /** Those with the Workload API's SVID, if it is the one for `spiffeId` and the entry has no certificate of its own. */
  connections(spiffeId: string | undefined): Current<Connections>
  /** The entry's own certificate, in PEM. */
  certificate(): string | undefined
}

/** All that calls are made with in one agent's name. Its links are the only addresses to which they go. */
export interface AgentClient {
  readonly agent: string
  readonly config: OutboundConfig
  readonly tokens: TokenSource | undefined
  readonly own: Link
  /** By target. */
  readonly peers: ReadonlyMap<string, Link>
}
