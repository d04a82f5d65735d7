import type { KeySet } from '../../chain/key-set.js'
import { type Registration, Registrations } from '../../chain/registrations.js'
import { authorityOf } from '../../config/outbound-schema.js'
import type { Config } from '../../config/schema.js'
import type { Current } from '../../core/files/reloading.js'
import type { PushScope } from '../../protocols/protocol.js'
import type { Store } from '../../store/store.js'
import { unjudged, Watchlist } from './watchlist.js'
import { WebhookClient } from './webhook-client.js'

/** What push notifications need for as long as the process lasts. */
export class Push implements PushScope {
  readonly registrations: Registrations
  readonly client: WebhookClient
  readonly watchlist = new Watchlist()

  constructor(
    private readonly snapshot: Current<{ readonly config: Config }>,
    store: Store,
    keys: Current<KeySet>,
    signal: AbortSignal,
  ) {
    this.registrations = new Registrations(store, keys)
    this.client = new WebhookClient(signal)
  }

  listenerOf(agent: string): string | undefined {
    const entry = this.snapshot.current.config.outbound[agent]
    return entry && `http://${authorityOf(entry.host, entry.port)}`
  }

  watch({ agent, id }: Registration): void {
    this.watchlist.add(unjudged(agent, id))
  }
}
