import { setTimeout as sleep } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import type { ReloadWatcher } from '../../core/files/reloading.js'
import type { Reloads, ScopedWatcher } from './reloads.js'

/** How long calls that began under the old snapshot have to reach what it replaced. */
const HANDOVER_MS = 60_000

export interface Opened<Value> {
  readonly value: Value
  /** Lets what is still running finish. */
  drain?(): Promise<void>
}

type Entry<Settings, Value> = Opened<Value> & { readonly settings: Settings; readonly watcher: ScopedWatcher }
type Open<Settings, Value> = (
  name: string,
  settings: Settings,
  watcher: ReloadWatcher,
  before?: Value,
) => Promise<Opened<Value>>

/** A change that has been made ready, and can no longer fail. */
export interface Change<Value> {
  readonly values: ReadonlyMap<string, Value>
  readonly isSame: boolean
  commit(): void
  abandon(): void
}

/** The upstreams or issuers of gateway.yaml. One whose settings stay keeps its connections, keys and card. */
export class Entries<Settings, Value> {
  #current: ReadonlyMap<string, Entry<Settings, Value>> = new Map()

  constructor(
    private readonly reloads: Reloads,
    private readonly open: Open<Settings, Value>,
  ) {}

  /** Opens what is new or changed. If that fails, nothing has changed. */
  async prepare(wanted: Readonly<Record<string, Settings>>): Promise<Change<Value>> {
    const before = this.#current
    const next = new Map<string, Entry<Settings, Value>>()
    const opened: ScopedWatcher[] = []
    const abandon = () => {
      for (const watcher of opened) watcher.retire()
    }
    try {
      for (const [name, settings] of Object.entries(wanted)) {
        const old = before.get(name)
        if (old && isDeepStrictEqual(old.settings, settings)) next.set(name, old)
        else {
          const watcher = this.reloads.scope()
          opened.push(watcher)
          next.set(name, { ...(await this.open(name, settings, watcher, old?.value)), settings, watcher })
        }
      }
    } catch (error) {
      abandon()
      throw error
    }
    return {
      values: new Map([...next].map(([name, { value }]) => [name, value])),
      isSame: opened.length === 0 && isDeepStrictEqual([...next.keys()], [...before.keys()]),
      abandon,
      commit: () => {
        this.#current = next
        for (const [name, old] of before) {
          if (next.get(name) !== old) old.watcher.retire(sleep(HANDOVER_MS, undefined, { ref: false }).then(old.drain))
        }
      },
    }
  }
}
