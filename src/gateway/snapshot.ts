import type { Routes } from '../config/routes.js'
import type { Config } from '../config/schema.js'
import type { Authenticator } from '../identity/authenticator.js'
import type { Policy } from '../policy/model.js'
import type { CardSite } from '../protocols/cards/publish.js'
import type { Engine } from './engines/engine.js'
import type { Upstream } from './upstream/upstream.js'

/** The configuration and the policy of one moment. A reload makes a new one, and never changes this. */
export interface Snapshot {
  readonly config: Config
  readonly routes: Routes
  readonly upstreams: ReadonlyMap<string, Upstream>
  readonly engines: ReadonlyMap<string, Engine>
  readonly authenticator: Authenticator
  readonly site: CardSite
  readonly policy: Policy
  readonly shadow: Policy | undefined
}
