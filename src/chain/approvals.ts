// Approval requests as the store keeps them: a sealed record, and its sealed content.
import type { Current } from '../core/files/reloading.js'
import type { PersonFacts } from '../policy/facts.js'
import type { Values } from '../store/values.js'
import { ApprovalIndex, type Listed } from './approval-index.js'
import type { KeySet } from './key-set.js'

/** One person's approval or rejection. */
export interface Signature {
  readonly iss: string
  readonly person: PersonFacts
  /** Their cutoff at the time. A later revocation of the person takes back an approval. */
  readonly cutoff: number
  /** The rules that they decided. */
  readonly rules: readonly string[]
  readonly why?: string | undefined
}

export interface ApprovalRequest extends Omit<Listed, 'notifyAt'> {
  /** Callers, first to last. */
  readonly chain: readonly string[]
  readonly chainId?: string | undefined
  readonly person?: { readonly iss: string; readonly sub: string } | undefined
  /** The keys of the people whose chain it is. */
  readonly askers: readonly string[]
  readonly target: string
  readonly skill?: string | undefined
  readonly operation: string
  readonly rules: readonly string[]
  readonly approvals: readonly Signature[]
  readonly rejection?: Signature | undefined
  /** Its content is stored and it is in the index. Until then nobody is told its id. */
  readonly isListed: boolean
}

export interface StoredContent {
  readonly content: string
  readonly headers: Readonly<Record<string, string>>
  readonly query: readonly (readonly [name: string, value: string])[]
}

/** A record as it stands in the store. */
export interface Stored {
  readonly name: string
  readonly text: string
  readonly request: ApprovalRequest
}

const recordName = (key: string) => `approval ${key}`
const contentName = (id: string) => `approval-content ${id}`

export class ApprovalRequests {
  readonly index: ApprovalIndex

  constructor(
    private readonly values: Values,
    private readonly keys: Current<KeySet>,
  ) {
    this.index = new ApprovalIndex(values)
  }

  async get(key: string): Promise<Stored | undefined> {
    const name = recordName(key)
    const { text } = (await this.values.get(name)) ?? {}
    if (text === undefined) return undefined
    const request = this.keys.current.open<ApprovalRequest>(name, text)
    if (request) return { name, text, request }
    // Its key has been dropped, and it must not block the call until it expires.
    await this.values.compareAndSet(name, text, undefined)
    return undefined
  }

  async hasChanged({ name, text }: Stored): Promise<boolean> {
    return (await this.values.get(name))?.text !== text
  }

  /** Atomic. Resolves to undefined if the record is no longer `before`. */
  async replace(before: Stored | undefined, request: ApprovalRequest): Promise<Stored | undefined> {
    const name = recordName(request.key)
    const text = this.keys.current.seal(name, request, Date.now())
    const isStored = await this.values.compareAndSet(name, before?.text, { text, expiresAt: request.expiresAt })
    return isStored ? { name, text, request } : undefined
  }

  async discard({ name, text }: Stored): Promise<void> {
    await this.values.compareAndSet(name, text, undefined)
  }

  putContent({ id, expiresAt }: ApprovalRequest, content: StoredContent): Promise<void> {
    const name = contentName(id)
    return this.values.put(name, { text: this.keys.current.seal(name, content, Date.now()), expiresAt })
  }

  async contentOf(id: string): Promise<StoredContent | undefined> {
    const stored = await this.values.get(contentName(id))
    return stored && this.keys.current.open(contentName(id), stored.text)
  }

  /** For a request that has been used or rejected. */
  async close(request: ApprovalRequest): Promise<void> {
    await Promise.all([this.values.remove(contentName(request.id)), this.index.remove(request)])
  }
}
