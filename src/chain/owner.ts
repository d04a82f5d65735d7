import { unique } from '../core/collections.js'
import { derivedId } from '../core/derived-id.js'
import { tenantOf } from '../core/names.js'
import { sha256 } from '../core/text.js'
import type { OwnerRecord } from '../store/store.js'
import { callersIn, type Principal, type Ticket } from './ticket.js'

const digest = (parts: readonly unknown[]) => sha256(JSON.stringify(parts)).slice(0, 22)
const fieldsOf = ({ agent, issuer, subject }: Principal) => [agent, issuer, subject]

/**
 * Whose a task, context or session is: the direct caller, the chain's origin, and the tenants on the path. The make-up
 * of its keys is part of the store's format.
 */
export class Owner {
  #key: string | undefined
  #format1Key: string | undefined

  /** Without a ticket, the caller is its own origin. */
  constructor(
    readonly caller: Principal,
    private readonly ticket?: Ticket,
  ) {}

  /** What new records are stored under. */
  get key(): string {
    const { caller, ticket } = this
    this.#key ??= digest([
      fieldsOf(caller),
      fieldsOf(ticket?.origin ?? caller),
      unique([...(ticket ? callersIn(ticket) : []), caller.agent].map(tenantOf)).sort(),
    ])
    return this.#key
  }

  /** Format 1 knew the origin by its name alone. No new record has such a key, so it opens only old ones. */
  get format1Key(): string {
    this.#format1Key ??= digest([...fieldsOf(this.caller), (this.ticket?.origin ?? this.caller).agent])
    return this.#format1Key
  }

  /** The same caller in no chain. */
  get alone(): Owner {
    return this.ticket ? new Owner(this.caller) : this
  }

  get keys(): readonly string[] {
    return [this.key, this.format1Key]
  }

  owns(record: OwnerRecord | undefined): record is OwnerRecord {
    return record !== undefined && (record.owner === this.key || record.owner === this.format1Key)
  }

  /**
   * The id under which an agent knows a context that this owner named. It needs no secret: anyone else who sends it
   * gets a substitute of their own. `current` is the context of the task that the call continues.
   */
  privateContextId(agent: string, named: string, current?: string): string {
    const old = derivedId(`${agent} ${this.format1Key} ${named}`)
    return !this.ticket || current === old ? old : derivedId(`${agent} ${this.key} ${named}`)
  }
}
