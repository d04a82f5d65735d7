import type { Place } from '../core/problem.js'
import type { Condition, Identity, InputType, TestEntry } from './schema.js'
import type { UriRange } from './uri-range.js'

/** A compiled policy: plain data, never changed after it is built. */
export interface Policy {
  readonly hash: string
  readonly tenants: readonly string[]
  readonly limits: Limits
  /** Agents and MCP servers, by name. */
  readonly parties: ReadonlyMap<string, Party>
  /** Agents by each credential that they list; see `credentialsOf`. */
  readonly byCredential: ReadonlyMap<string, readonly Party[]>
  readonly rules: readonly Rule[]
  readonly allow: RuleIndex
  readonly deny: RuleIndex
  readonly never: RuleIndex
  readonly requirements: readonly Requirement[]
  readonly totals: readonly Total[]
  /** Every mark that some skill sets. */
  readonly marks: ReadonlySet<string>
  /** The longest time for which any rule counts the marks of an origin's other chains. */
  readonly markWindow: number
  readonly rateLimits: readonly RateLimit[]
  readonly entitlements: readonly Entitlement[]
  /** Members by the group's name; see `ownName` for a tenant file's. Rules hold the members themselves. */
  readonly groups: ReadonlyMap<string, readonly string[]>
  readonly people: People
  readonly tests: readonly PolicyTest[]
  /** Only on a gateway whose policy files do not load. */
  readonly fallback?: Fallback | undefined
}

/** How the policy in force was made from the last good one. */
export interface Fallback {
  /** That policy's hash. */
  readonly lastGood: string
  readonly added: readonly AddedDeny[]
  readonly skipped: readonly SkippedDeny[]
}

export interface AddedDeny {
  readonly id: string
  readonly file: string
  readonly line: number
  /** How it differs from what is written. */
  readonly note?: string | undefined
}

export interface SkippedDeny {
  /** Absent for a part of a file that cannot be read. */
  readonly id?: string | undefined
  readonly file: string
  readonly line: number
  readonly why: string
}

export interface Limits {
  readonly maxHops: number
  readonly maxVisits: number
  readonly maxCallsPerChain: number
  readonly chainLifetime: number
}

export interface Party {
  readonly kind: 'agent' | 'server'
  readonly name: string
  readonly tenant: string
  readonly place: Place
  /** Every pattern that matches this party. */
  readonly patterns: readonly string[]
  readonly identity: Identity
  readonly scopes: readonly string[]
  readonly startsChains: boolean
  readonly public: boolean
  readonly webhooks: readonly string[]
  /** Defined in a tenant file, so that `scopes` and `webhooks` count only in its own tenant. See `heldAt`. */
  readonly confined: boolean
  /** Those whose `from` matches it. */
  readonly entitlements: readonly Entitlement[]
  readonly bySkill: boolean
  readonly maxVisits: number
  /** On a server only: a session belongs to its direct caller alone. */
  readonly sharedSessions: boolean
  /** It has `unsafeObserve`. Such a server's `skills` end with `ANY_UNLISTED`. */
  readonly observed: boolean
  /** Those whose `from` matches it. */
  readonly rateLimits: readonly RateLimit[]
  readonly skills: ReadonlyMap<string, Skill>
}

/** A skill of an agent, or a tool, `prompt:NAME` or `resource:NAME` of an MCP server. */
export interface Skill {
  readonly id: string
  /** `tenant/agent/id` */
  readonly name: string
  readonly place: Place
  /** Every pattern that matches this skill. */
  readonly patterns: readonly string[]
  readonly scopes: readonly string[]
  readonly public: boolean
  readonly mayCall: ReadonlySet<string>
  readonly inputs: readonly (readonly [name: string, type: InputType])[]
  readonly marks: readonly string[]
  readonly requirements: Requirement[]
  readonly totals: Total[]
  /** The inputs that rules read from a chain's first call to it. Undefined where no `startedAt` names it. */
  firstInputs: readonly string[] | undefined
  readonly chainLifetime: number | undefined
  readonly outlivesTask: boolean
  /** It stands for something that an observed server has, and that the policy does not list. */
  readonly unlisted?: boolean
  /** On a resource only. */
  readonly range: UriRange | undefined
}

export interface PeopleSet {
  /** See `ownName` for a tenant file's. */
  readonly name: string
  readonly place: Place
  /** The tenant whose file defines it. */
  readonly tenant: string | undefined
  /** A digest of its definition, by which tickets know it. A set that is redefined is a new set. */
  readonly key: string
  readonly issuer: string
  /** It has either these or `subjects`. */
  readonly claims: readonly (readonly [path: string, value: string | number | boolean])[] | undefined
  readonly subjects: ReadonlySet<string> | undefined
  readonly why: string | undefined
}

export interface People {
  readonly sets: ReadonlyMap<string, PeopleSet>
  readonly byKey: ReadonlyMap<string, readonly PeopleSet[]>
  /** By the issuer's name and the subject, with a space between. */
  readonly bySubject: ReadonlyMap<string, readonly PeopleSet[]>
  /** The keys of the sets that a `deny` or a `never` names. */
  readonly banned: ReadonlySet<string>
  /** A digest of all the sets that have `claims`. */
  readonly catalog: string
}

/** A rule's `after` and `within`. */
export interface After {
  /** Empty for a rule that holds whatever the chain has done. */
  readonly after: readonly string[]
  /** In milliseconds, if the rule states it. See `windowOf`. */
  readonly within?: number | undefined
}

export interface Rule extends After {
  readonly kind: 'allow' | 'deny' | 'never'
  /** `allow.NAME`, `deny.NAME` or `never.NAME` */
  readonly id: string
  readonly place: Place
  readonly from: readonly string[]
  readonly to: readonly string[]
  readonly crossTenant: boolean
  readonly for: readonly string[]
  /** Empty for a rule that holds whoever asked. */
  readonly people: readonly PeopleSet[]
  readonly until: number
  /** As it stands in the file. */
  readonly untilWritten?: string | undefined
  readonly why: string | undefined
}

/** Rules by `from` pattern, then by `to` pattern, so that a look-up never meets an unrelated rule. */
export type RuleIndex = ReadonlyMap<string, ReadonlyMap<string, readonly Rule[]>>

/** `first.NAME` */
export interface FirstInput {
  readonly first: string
}

export interface Requirement extends After {
  readonly id: string
  readonly place: Place
  readonly to: readonly string[]
  readonly when: readonly (readonly [input: string, condition: Condition])[]
  readonly scopes: readonly string[]
  readonly people: readonly PeopleSet[]
  readonly equal: readonly (readonly [input: string, source: FirstInput | 'person.sub'])[]
  /** Patterns. Empty for a rule that takes a chain wherever it started. */
  readonly startedAt: readonly string[]
  /** `approval.by`. Empty for a rule that needs no approval. */
  readonly approvers: readonly PeopleSet[]
  /** Engines, by their names in gateway.yaml. */
  readonly ask: readonly string[]
  /** The conditions and demands as they were written. */
  readonly text: string
  readonly why: string | undefined
}

export interface Total {
  /** `totals.NAME` */
  readonly id: string
  /** Its name in the store. A new `max` or `to` keeps it, and so does another tenant's use of the same name. */
  readonly key: string
  readonly place: Place
  readonly to: readonly string[]
  /** The input that it adds up. Undefined where it counts calls. */
  readonly sum: string | undefined
  /** A decimal; see core/decimal.ts. */
  readonly max: string | FirstInput
  readonly per: 'chain' | 'person' | 'caller' | 'tenant'
  /** In milliseconds. Undefined only per chain. */
  readonly every: number | undefined
  readonly startedAt: readonly string[]
  /** What it limits, in words. */
  readonly text: string
  readonly why: string | undefined
}

/** Scopes and webhooks that callers hold at some targets. It allows no call. */
export interface Entitlement {
  readonly id: string
  readonly place: Place
  readonly from: readonly string[]
  readonly to: readonly string[]
  readonly scopes: readonly string[]
  readonly webhooks: readonly string[]
  readonly why: string | undefined
}

export interface RateLimit {
  readonly id: string
  readonly from: readonly string[]
  readonly per: 'caller' | 'tenant' | 'person'
  readonly requests: number | undefined
  readonly every: number
  readonly streams: number | undefined
}

export interface PolicyTest extends Omit<TestEntry, 'people'> {
  readonly people: readonly PeopleSet[] | undefined
  readonly place: Place
}
