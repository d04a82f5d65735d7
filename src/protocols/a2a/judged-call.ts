import type { OwnedTask } from '../../chain/tasks.js'
import type { AuthorizationRequest } from '../../policy/facts.js'
import type { Wire } from '../http/wire.js'
import type { Scope } from '../protocol.js'
import type { A2aBinding } from './bindings/binding.js'
import type { A2aCall } from './bindings/call.js'
import type { Ownership } from './ownership.js'

/** An A2A call, with what was looked up to judge it. */
export interface JudgedCall {
  readonly scope: Scope
  readonly wire: Wire
  readonly binding: A2aBinding
  readonly call: A2aCall
  readonly requests: readonly AuthorizationRequest[]
  readonly ownership: Ownership
  /** The task that the call acts on. */
  readonly task: OwnedTask | undefined
  /** The agent's name for the context that the call names. */
  readonly context: string | undefined
}
