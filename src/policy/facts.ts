/** What a call is for, which settles the checks that apply to it. */
const TABLE = {
  /** A send or a tool call: every check. */
  work: { ticket: 'live', skills: 'named' },
  /** Get and subscribe, which must go on after the work has ended. */
  observe: { ticket: 'unrevoked', skills: 'named' },
  /** Stopping a task or a subscription, which even a revoked chain may do. */
  cancel: { ticket: 'authentic', skills: 'named' },
  /** A task's push configurations. */
  manage: { ticket: 'live', skills: 'named' },
  /** ListTasks: for whoever may use some skill. */
  list: { ticket: 'live', skills: 'some' },
  /** MCP handshakes and lists: likewise, and without a ticket, for what some `mayCall` permits. */
  preview: { ticket: 'live', skills: 'some', ticketless: true },
  /** Ending an MCP session, or a request in it. */
  close: { ticket: 'authentic', skills: 'some', ticketless: true },
  /** A card: like a preview, but it may be empty. A client needs one even to cancel. */
  card: { ticket: 'live', skills: 'any', ticketless: true },
  /** A public card, which is the same for everyone. */
  discover: { ticket: 'live', skills: 'public' },
} as const

export type Intent = keyof typeof TABLE

interface Checks {
  /** The least that a ticket must be. */
  readonly ticket: 'live' | 'unrevoked' | 'authentic'
  readonly skills: 'named' | 'some' | 'any' | 'public'
  /** Open to an agent that sends no ticket and cannot start chains. */
  readonly ticketless?: true
}

export const INTENTS: Record<Intent, Checks> = TABLE

/**
 * How the work that a ticket came with can end. Each takes away all that the one before it does. `lost`: the store
 * no longer has the chain's budget and ends.
 */
export const ENDINGS = ['finished', 'canceled', 'lost', 'revoked'] as const
export type Ending = (typeof ENDINGS)[number]

/**
 * An input as it is judged. Text is held as a digest, which is keyed or sealed wherever it leaves the gateway.
 * `near` is a number with more digits than a double keeps, and `exact` has them all, as a decimal.
 */
export type InputValue = number | boolean | string | { readonly near: number; readonly exact?: string | undefined }
export type Inputs = Readonly<Record<string, InputValue>>

/** All that `decide` knows of a call. Plain data, so that an audit record can hold it. */
export interface Facts {
  readonly now: number
  readonly intent: Intent
  readonly caller: string
  /** The scopes of the caller's token. */
  readonly scopes: readonly string[]
  readonly chain: ChainFacts
  readonly person?: PersonFacts | undefined
  readonly target: string
  /** The skill or tool that was named, or that the task is pinned to. */
  readonly skill?: string | undefined
  readonly inputs?: Inputs | undefined
  readonly webhook?: string | undefined
  /** The call names a task that is missing or someone else's. */
  readonly foreignTask?: boolean | undefined
  /** The session is the caller's, but in use for another origin or set of tenants. */
  readonly sessionTaken?: boolean | undefined
  /** The task is the caller's, but nothing was sent to it for the work that the ticket came with. */
  readonly unrelatedTask?: boolean | undefined
  /** The call would continue or follow a task of a revoked chain. */
  readonly revokedTask?: boolean | undefined
  /** Skills on the target's own card that the policy lacked. */
  readonly unlistedSkills?: readonly string[] | undefined
  /** The marks that the chain bore before this call, with those of the tasks and contexts that the call names. */
  readonly marks?: readonly string[] | undefined
  /** When a chain of the same origin last bore each mark, in milliseconds like `now`. */
  readonly recentMarks?: Readonly<Record<string, number>> | undefined
  /** What each total stood at before this call, by its id, as a decimal. An absent one is 0. */
  readonly spent?: Readonly<Record<string, string>> | undefined
  /** Absent with a ticket, it is unknown. Absent without one, it is this call: so a follow-up must give it. */
  readonly first?: FirstCall | undefined
  /** A follow-up without a data part. It is judged by its task's inputs, and adds to no total. */
  readonly bareFollowUp?: boolean | undefined
  /** The chain's marks and totals are in a store that this gateway does not have. */
  readonly foreignStore?: boolean | undefined
  /** Whether each engine that gave a clear answer lets the call pass. */
  readonly engines?: Readonly<Record<string, boolean>> | undefined
  /** What approvers decided about this very call. Each rule needs one from its own sets, and one may serve several. */
  readonly approvals?: readonly Approval[] | undefined
}

/** A chain's first call. Of its inputs, those in the skill's `firstInputs` are enough. */
export interface FirstCall {
  readonly target: string
  readonly skill?: string | undefined
  readonly inputs?: Inputs | undefined
}

/** As a test or a question gives an approver's decision. */
export const APPROVAL_STATES = ['approved', 'rejected'] as const

export interface Approval {
  readonly decision: 'approve' | 'reject'
  readonly by: PersonFacts
}

/** The person who started a chain. Sets go by their keys, and the token's claims are not kept. */
export interface PersonFacts {
  /** The issuer's name in gateway.yaml. */
  readonly issuer: string
  /** Other entries there for the same provider. Their sets hold the person for bans only. */
  readonly aliases?: readonly string[] | undefined
  readonly subject: string
  /** The sets whose claims the token held. */
  readonly in: readonly string[]
  /** Those whose claims it may have held, had the issuer not left them out, and the aliases' that it held. */
  readonly unsure?: readonly string[] | undefined
  /** That of the policy at the time. Under one with the same sets, the person is in no others. */
  readonly catalog: string
  /** For one with other sets: some whose claims the token did not hold, first those that a ban named. */
  readonly out?: readonly string[] | undefined
}

/** What a call asks for: the facts that come from its protocol. */
export type AuthorizationRequest = Pick<
  Facts,
  | 'intent'
  | 'skill'
  | 'inputs'
  | 'webhook'
  | 'foreignTask'
  | 'sessionTaken'
  | 'unrelatedTask'
  | 'unlistedSkills'
  | 'bareFollowUp'
>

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
      /** The skill named in each call that led here, or null for none. Without it, those calls are taken on trust. */
      readonly links?: readonly (string | null)[] | undefined
      readonly ended?: Ending | undefined
    }

/** Every caller in the chain, first to last. */
export const callersOf = ({ chain, caller }: Pick<Facts, 'chain' | 'caller'>): readonly string[] =>
  'upstream' in chain ? [...chain.upstream, caller] : [caller]

/** Which hop a call is. A tool call is not one, and has the number of the hop that makes it. */
export const hopOf = ({ hops }: { hops: number }, target: { kind: 'agent' | 'server' }) =>
  hops + (target.kind === 'agent' ? 1 : 0)
