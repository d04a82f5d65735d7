import { z } from 'zod'
import { toDecimal } from '../core/decimal.js'
import { deadline } from '../core/files/date.js'
import {
  closed,
  digests,
  duration,
  list,
  nonEmptyList,
  orEmpty,
  positiveDuration,
  scope,
  section,
  text,
} from '../core/files/fields.js'
import { AGENT_NAME, SIMPLE_NAME } from '../core/names.js'
import { REASONS, type Reason } from '../core/refusal.js'
import { parseSpiffeId } from '../core/spiffe-id.js'
import { APPROVAL_STATES, ENDINGS } from './facts.js'
import { peopleSet } from './people-schema.js'
import { toolId } from './resources.js'
import { comparable, MAX_URI_BYTES } from './uri-range.js'
import { parseWebhook } from './webhooks.js'

const NAME_RULE = 'letters, digits, dots, dashes and underscores'
export const tenantName = z.string().regex(SIMPLE_NAME, `a tenant's name is made of ${NAME_RULE}`)
const agentName = z.string().regex(AGENT_NAME, `expected tenant/name, each made of ${NAME_RULE}`)
export const skillId = z.string().regex(/^(?! )[^*\p{Cc}]{1,200}(?<! )$/u, 'a name has 1 to 200 characters and no *')
const inputName = z.string().regex(/^\D.*$/, "an input's name cannot start with a digit")
const count = z.int().min(1, 'must be at least 1')
const webhook = text.refine(
  (url) => parseWebhook(url) !== undefined && !/[?*]/.test(url),
  'expected an http or https URL with no query, password, wildcard or dot segment',
)
const scalar = z.union([z.boolean(), z.number(), z.string()])
const flag = z.boolean().default(false)

export const BASIC_USER = /^[^\s:]+$/

const identity = closed({
  spiffe: text
    .refine((id) => parseSpiffeId(id) !== undefined, 'expected spiffe://trust-domain/path, with no wildcard')
    .optional()
    .describe('The SPIFFE ID that the caller proves.'),
  oauth: closed({
    issuer: text.describe('A name under `issuers` in gateway.yaml.'),
    client: text.describe(`The token's client id. With forPeople, "*" is any client that no other agent names.`),
    forPeople: flag.describe("Takes people's tokens, and no others."),
    claims: section(text, scalar).describe('Claims that the token must hold, by dotted path.'),
  }).optional(),
  apiKey: digests.optional().describe('Sent as X-API-Key.'),
  basic: closed({
    user: z.string().regex(BASIC_USER, 'a user name has no colon or space'),
    password: digests,
  }).optional(),
}).describe('Every credential listed here must be presented.')

const mark = z.string().regex(SIMPLE_NAME, `a mark is made of ${NAME_RULE}`).max(64, 'a mark has at most 64 characters')

const tool = {
  marks: list(mark).describe('A call to it gives its whole chain these marks, which rules name in `after`.'),
  scopes: list(scope).describe('The caller needs all of these.'),
  inputs: section(inputName, z.enum(['number', 'integer', 'string', 'boolean'])).describe(
    'Typed fields that every call must carry, by name or dotted path.',
  ),
  public: flag.describe('Shown to anyone. Calling it still takes a rule.'),
}

const skill = closed({
  ...tool,
  mayCall: list(text).describe('What the agent may call while it serves this skill.'),
  chainLifetime: positiveDuration.optional(),
  outlivesTask: flag.describe('May go on delegating after its task is over, unless the task is cancelled.'),
})

const unsafeObserve = flag.describe(
  "Lets its own tenant's chains through without an allow rule, a mayCall entry or a listed tool, and audits what they lacked.",
)

const agent = closed({
  identity: orEmpty(identity),
  scopes: list(scope).describe('Held without a token; only for an agent with no oauth identity.'),
  startsChains: flag.describe('May call without having been called.'),
  unsafeRestart: flag.describe('Accepts that this agent can leave a chain by dropping its ticket.'),
  unsafeObserve,
  public: flag.describe('Has a public card.'),
  webhooks: list(webhook).describe('Push-notification targets that this caller may register.'),
  dispatch: z.enum(['by-skill', 'free-text']).default('free-text'),
  maxVisits: count.optional(),
  skills: section(skillId, orEmpty(skill)),
})

const resourceUri = text
  .refine((uri) => !/[*{]/.test(uri), 'expected no wildcard or template; give its fixed beginning as under')
  .refine((uri) => Buffer.byteLength(uri) <= MAX_URI_BYTES, { error: `is over ${MAX_URI_BYTES} bytes`, abort: true })
  .transform(comparable)

const resource = closed({
  uri: resourceUri.optional().describe('Exactly this URI.'),
  under: resourceUri.optional().describe('This URI and everything below it.'),
  scopes: tool.scopes,
  marks: tool.marks,
}).refine(({ uri, under }) => (uri === undefined) !== (under === undefined), 'needs either uri or under')

const mcpServer = closed({
  tools: section(
    skillId.refine((name) => toolId(name) === name, "a tool's name cannot start with prompt: or resource:"),
    orEmpty(closed(tool)),
  ),
  prompts: section(skillId, orEmpty(closed({ scopes: tool.scopes, marks: tool.marks }))),
  resources: section(skillId, resource),
  sharedSessions: flag.describe('Keeps nothing in a session, so that an agent may use one for all its callers.'),
  unsafeObserve,
})

const from = nonEmptyList(text).describe('Callers: tenant/agent, group:NAME, tenant/* or "*".')
const to = nonEmptyList(text).describe('Targets: tenant/agent/skill, tenant/agent, group:NAME, tenant/* or "*".')
const why = z.string().nullish().describe('The reason, for reviewers and auditors.')
const until = deadline.optional().describe('The last day, or the moment, at which the rule holds.')

const people = nonEmptyList(text).optional()
const onlyFor = people.describe("Holds only if the chain's person is in one of these sets.")

export const MAX_WITHIN = 31 * 86_400_000

const after = nonEmptyList(mark).optional().describe('Holds only once the chain bears all these marks.')
export const within = positiveDuration
  .refine((milliseconds) => milliseconds <= MAX_WITHIN, 'must be at most 31d')
  .optional()
  .describe("Also counts the marks of the first caller's other chains, this far back.")
const startedAt = nonEmptyList(text).optional().describe("The chain's first call must be to one of these skills.")
const MAX_HINT =
  'expected a number, or first.NAME for an input of the first call. Write a number without quotes or separators, as in 50000'
const SOURCE_HINT = 'expected first.NAME or person.sub. To compare with a fixed value, use `when`'

const condition = closed({
  above: z.number().optional(),
  below: z.number().optional(),
  oneOf: nonEmptyList(scalar).optional(),
  notOneOf: nonEmptyList(scalar).optional(),
}).refine((tests) => Object.keys(tests).length > 0, 'needs one of above, below, oneOf and notOneOf')

/** The sections whose entries have names, and so merge across files. */
export const SECTIONS = {
  groups: {
    key: z.string().regex(SIMPLE_NAME, `a group's name is made of ${NAME_RULE}`),
    entry: nonEmptyList(text).describe('Names and patterns, used elsewhere as group:NAME.'),
  },
  people: {
    key: z.string().regex(SIMPLE_NAME, `a set's name is made of ${NAME_RULE}`),
    entry: peopleSet,
  },
  agents: { key: agentName, entry: orEmpty(agent) },
  mcpServers: { key: agentName, entry: orEmpty(mcpServer) },
  allow: {
    key: text,
    entry: closed({
      from,
      to,
      crossTenant: flag.describe("Also holds when the caller's and the target's tenants differ."),
      for: list(text).describe('Other tenants on whose behalf the call may be made.'),
      people: onlyFor,
      until,
      why,
    }),
  },
  require: {
    key: text,
    entry: closed({
      to,
      when: z
        .record(inputName, condition)
        .refine((inputs) => Object.keys(inputs).length > 0, 'needs an input')
        .optional()
        .describe('Without it, the rule holds for every call.'),
      after,
      within,
      scopes: nonEmptyList(scope).optional(),
      people: people.describe("The chain's person must be in one of these sets."),
      equal: z
        .record(inputName, z.string({ error: SOURCE_HINT }).regex(/^(?:first\..+|person\.sub)$/, SOURCE_HINT))
        .refine((inputs) => Object.keys(inputs).length > 0, 'needs an input')
        .optional()
        .describe("Inputs that must equal first.NAME, an input of the chain's first call, or person.sub."),
      startedAt,
      approval: closed({ by: nonEmptyList(text).describe('Sets of people.') })
        .optional()
        .describe('The call waits until a person in one of these sets approves it.'),
      ask: nonEmptyList(z.string().regex(SIMPLE_NAME, `an engine's name is made of ${NAME_RULE}`))
        .optional()
        .describe('Names under `engines` in gateway.yaml. Each of them may refuse the call.'),
      why,
    }).refine(
      (rule) => rule.scopes || rule.people || rule.equal || rule.startedAt || rule.approval || rule.ask,
      'demands nothing: it needs scopes, people, equal, startedAt, approval or ask',
    ),
  },
  totals: {
    key: text,
    entry: closed({
      to,
      sum: inputName.optional().describe('The declared input to add up. Without it, calls are counted.'),
      max: z
        .union([z.number().min(0, 'cannot be negative'), z.string().regex(/^first\..+$/, MAX_HINT)], {
          error: MAX_HINT,
        })
        .describe("The most that it may reach: a number, or first.NAME for an input of the chain's first call."),
      per: z.enum(['chain', 'person', 'caller', 'tenant']).default('chain').describe('Who has a total of their own.'),
      every: positiveDuration.optional().describe('The period, for all but a total per chain.'),
      startedAt,
      why,
    }),
  },
  entitlements: {
    key: text,
    entry: closed({
      from,
      to,
      scopes: list(scope).describe('Held at these targets without a token; only by callers with no oauth identity.'),
      webhooks: list(webhook).describe('Push-notification targets that the callers may register at these targets.'),
      why,
    }).refine(({ scopes, webhooks }) => scopes.length + webhooks.length > 0, 'needs scopes or webhooks'),
  },
  deny: { key: text, entry: closed({ from, to, people: onlyFor, after, within, until, why }) },
  rateLimits: {
    key: text,
    entry: closed({
      from,
      per: z
        .enum(['caller', 'tenant', 'person'])
        .default('caller')
        .describe('Whether each caller has its own count, or each tenant, or each person.'),
      requests: count.optional(),
      every: positiveDuration.prefault('1s'),
      streams: z.int().min(0).optional().describe('Open at once, on each replica.'),
      why,
    }).refine(({ requests, streams }) => requests !== undefined || streams !== undefined, 'needs requests or streams'),
  },
  never: { key: text, entry: closed({ from, reaches: to, people: onlyFor, after, within, why }) },
}

export const limits = closed({
  maxHops: count.max(32, 'must be at most 32').optional().describe('Default 3.'),
  maxVisits: count.optional().describe('Appearances of one agent on one path. Default 1.'),
  maxCallsPerChain: count.optional().describe('Delegated sends and tool calls. Default 100.'),
  chainLifetime: positiveDuration.optional().describe('Default 15m.'),
})

export const policyTest = closed({
  name: text.optional(),
  path: z.array(text).min(2, 'needs the first caller and at least one call'),
  scopes: list(scope),
  people: list(text).optional().describe("The sets that the chain's person is in. Without it, none."),
  inputs: section(text, z.unknown()),
  webhook: text.optional(),
  calls: z.int().min(0).optional().describe('Delegated calls that the chain has already made.'),
  ended: z.enum(ENDINGS).optional().describe("How the work that the last caller's ticket came with has ended."),
  subject: text.optional().describe("The subject of the chain's person."),
  marks: list(text).describe("Marks that the chain bears, besides those that the path's earlier calls set."),
  recentMarks: section(text, duration).describe('How long ago another chain of the first caller bore each mark.'),
  spent: section(
    text,
    z
      .number()
      .min(0, 'cannot be negative')
      .transform((amount) => toDecimal(String(amount)) ?? '0'),
  ).describe('What each total already stands at.'),
  first: z.record(text, z.unknown()).optional().describe("The inputs of the path's first call."),
  vetoedBy: list(text).describe('The engines that refuse the call. All others let it pass.'),
  approval: z.enum(APPROVAL_STATES).optional().describe('What an approver decided.'),
  expect: z.enum(['allow', ...(Object.keys(REASONS) as Reason[])]),
})

export const version = z.literal([1, '1'])

export type SectionName = keyof typeof SECTIONS
export type Entry<Name extends SectionName> = z.output<(typeof SECTIONS)[Name]['entry']>
export type SkillEntry = z.output<typeof skill>
export type Identity = z.output<typeof identity>
export type Condition = z.output<typeof condition>
export type LimitsEntry = z.output<typeof limits>
export type TestEntry = z.output<typeof policyTest>
export type InputType = SkillEntry['inputs'][string]
