import type { Inputs } from './inputs.js'
import type { Party } from './model.js'

/** What a call is for, which settles the checks that apply to it. */
export const INTENTS = {
  /** A send or a tool call: every check. */
  work: { ticket: 'live', skills: 'named' },
  /** Get, subscribe and cancel, which must go on after the chain has ended. */
  observe: { ticket: 'authentic', skills: 'named' },
  /** A task's push configurations. */
  manage: { ticket: 'live', skills: 'named' },
  /** ListTasks: for whoever may use some skill. */
  list: { ticket: 'live', skills: 'some' },
  /** MCP handshakes and lists: likewise, and without a ticket, for what some `mayCall` permits. */
  preview: { ticket: 'optional', skills: 'some' },
  /** A card: like a preview, but it may be empty. */
  card: { ticket: 'optional', skills: 'any' },
} as const

export type Intent = keyof typeof INTENTS

/** All that `decide` knows of a call. Plain data, so that an audit record can hold it. */
export interface Facts {
  readonly now: number
  readonly intent: Intent
  readonly caller: string
  /** The scopes of the caller's token. */
  readonly scopes: readonly string[]
  readonly chain: ChainFacts
  readonly target: string
  /** The skill or tool that was named, or that the task is pinned to. */
  readonly skill?: string | undefined
  readonly inputs?: Inputs | undefined
  readonly webhook?: string | undefined
  /** The call names a task that is missing or someone else's. */
  readonly foreignTask?: boolean | undefined
}

export type ChainFacts =
  | { readonly ticket: 'invalid' }
  | {
      readonly ticket: 'none'
      /** Hops made before the gateway saw the chain, from the token's `act` claims. */
      readonly hops: number
    }
  | {
      readonly ticket: 'live' | 'expired'
      /** Hops up to and including the one that reached the caller. */
      readonly hops: number
      /** The agents before the caller, first to last. */
      readonly upstream: readonly string[]
      /** The skills that the caller is serving. */
      readonly serving: readonly string[]
      /** Delegated calls that the chain has made. */
      readonly calls: number
    }

/** Every caller in the chain, first to last. */
export const callersOf = ({ chain, caller }: Pick<Facts, 'chain' | 'caller'>): readonly string[] =>
  'upstream' in chain ? [...chain.upstream, caller] : [caller]

/** Which hop a call is. A tool call is not one, and has the number of the hop that makes it. */
export const hopOf = ({ hops }: { hops: number }, target: Party) => hops + (target.kind === 'agent' ? 1 : 0)
