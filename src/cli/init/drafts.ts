import { relative } from 'node:path'
import { tenantOf } from '../../core/names.js'
import { isProtected } from '../../core/net/address.js'
import { SERVER_SECTIONS } from '../../policy/patterns.js'
import { workloadFor } from '../pki/names.js'
import { type PlannedOutbound, secretFileOf } from './outbound.js'
import type { Planned, PlannedEntry } from './plan.js'
import type { Suggestion } from './suggest-marks.js'
import { block, comment, described, indent, modeline, scalar } from './yaml-text.js'

export interface Draft {
  readonly dir: string
  readonly caller: string
  readonly trustDomain: string
  readonly port: number
  readonly parties: readonly Planned[]
  readonly outbound: readonly PlannedOutbound[]
  readonly unsafeObserve: boolean
}

export const SCHEMA_FILES = { gateway: 'schemas/gateway.json', policy: 'schemas/policy.json' }

export function draftGateway({ dir, trustDomain, port, parties, outbound }: Draft): string {
  const entries = block('outbound', outbound.flatMap(outboundEntry))
  return [
    modeline(SCHEMA_FILES.gateway),
    `publicUrl: https://127.0.0.1:${port}`,
    `listen: { port: ${port} }`,
    'policies: policy.yaml',
    '',
    '# These certificates are for development. In production, your SPIFFE issuer provides them.',
    'tls: { cert: certs/gateway.pem, key: certs/gateway.key }',
    ...block('trustDomains', [`${trustDomain}: { bundle: certs/${trustDomain}.pem }`]),
    '',
    '# The gateway dials these addresses and no others. Let nothing else reach them.',
    ...block(
      'upstreams',
      parties.flatMap((party) => upstream(party, dir)),
    ),
    ...(entries.length > 0
      ? [
          '',
          '# Each agent calls others through its port here. Whatever reaches the port acts as that agent.',
          ...entries,
        ]
      : []),
    '',
  ].join('\n')
}

function outboundEntry({ name, port, secret }: PlannedOutbound): string[] {
  return block(scalar(name), [
    `port: ${port}`,
    ...(secret ? [`secret: ${scalar(`\${file:${secretFileOf(name)}}`)}`] : []),
    `tls: { cert: ${scalar(`certs/${name}.pem`)}, key: ${scalar(`certs/${name}.key`)} }`,
  ])
}

function upstream({ name, found: { addresses }, credentials: { headers, files } }: Planned, dir: string): string[] {
  const lines = Object.entries(addresses).flatMap(([key, url]) =>
    // In gateway.yaml, `${NAME}` would send a variable of the environment to whoever wrote the URL.
    url === undefined ? [] : [`${key}: ${scalar(url.replaceAll('${', '$%7B'))}`],
  )
  const plaintext = Object.values(addresses).some((url) => url !== undefined && !isProtected(new URL(url)))
  return block(scalar(name), [
    ...lines,
    ...block(
      'headers',
      headers.map(({ name, prefix, variable }) => `${scalar(name)}: ${scalar(`${prefix}\${${variable}}`)}`),
    ),
    ...block(
      'tls',
      Object.entries(files).map(([key, file]) => `${key}: ${scalar(relative(dir, file))}`),
    ),
    ...(plaintext ? ['unsafePlaintext: true'] : []),
  ])
}

export function draftPolicy(draft: Draft): string {
  const { caller, trustDomain, parties } = draft
  const ofKind = (kind: string) =>
    parties.filter(({ found }) => found.kind === kind).flatMap((one) => party(one, draft))
  const servers = ofKind('server')
  return [
    modeline(SCHEMA_FILES.policy),
    '# Listing something here grants nothing: only an allow rule does.',
    '# While a target has unsafeObserve, its own tenant may call it with no rule. `hopward learn` drafts the rules from that.',
    "# Quoted comments are the agents' and servers' own words.",
    'version: 1',
    `tenants: [${scalar(tenantOf(caller))}]`,
    '',
    ...block('agents', [
      ...block(scalar(caller), [
        `identity: { spiffe: ${workloadFor(caller, trustDomain).id} }`,
        'startsChains: true # may call without having been called',
      ]),
      ...ofKind('agent'),
    ]),
    ...(servers.length > 0 ? ['', ...block('mcpServers', servers)] : []),
    ...leakRule(parties),
    ...firstRule(caller, parties),
    '',
  ].join('\n')
}

function party({ name, found, sections, notes }: Planned, { trustDomain, unsafeObserve }: Draft): string[] {
  return [
    described(`${scalar(name)}:`, found.title),
    ...indent(notes.map((note) => comment(`Note: ${note}`))),
    ...indent(found.kind === 'agent' ? [`identity: { spiffe: ${workloadFor(name, trustDomain).id} }`] : []),
    ...indent([`${unsafeObserve ? '' : '# '}unsafeObserve: true`]),
    ...indent(Object.entries(sections).flatMap(([section, entries]) => block(section, entries.flatMap(entry)))),
  ]
}

function entry({ name, description, range, suggestion }: PlannedEntry): string[] {
  if (suggestion) {
    return [
      described(`${scalar(name)}:`, description),
      ...indent([`# marks: [${suggestion.mark}] # ${suggestion.why}`]),
    ]
  }
  const value = range ? `{ ${range.subtree ? 'under' : 'uri'}: ${scalar(range.uri)} }` : '{}'
  return [described(`${scalar(name)}: ${value}`, description)]
}

/** Even a read-only tool can carry data out to the open world, in its arguments. */
function leakRule(parties: readonly Planned[]): string[] {
  const marked = (mark: Suggestion['mark']) =>
    parties.flatMap(({ name, sections: { tools = [] } }) =>
      tools.filter(({ suggestion }) => suggestion?.mark === mark).map((tool) => `${name}/${tool.name}`),
    )
  const exits = marked('untrusted')
  if (exits.length === 0 || marked('confidential').length === 0) return []
  const lines = block(
    'deny',
    block('no-leak', [
      'from: "*"',
      'after: [untrusted, confidential]',
      ...block(
        'to',
        exits.map((tool) => `- ${scalar(tool)}`),
      ),
    ]),
  )
  return [
    '',
    "# The marks above come from the servers' own hints, so check them. With them uncommented, this rule",
    '# keeps a chain that has seen both kinds of data from the tools that deal with the open world.',
    ...lines.map((line) => `# ${line}`),
  ]
}

function firstRule(caller: string, parties: readonly Planned[]): string[] {
  const [first] = parties.flatMap(({ name, found, sections }) =>
    [['skills', ''] as const, ...SERVER_SECTIONS].flatMap(([section, prefix]) =>
      (sections[section] ?? []).slice(0, 1).map((one) => {
        const call = `${name}/${prefix}${one.name}`
        // An agent that takes free text may do anything it can, so it is granted whole.
        return { call, grant: found.kind === 'agent' ? name : call }
      }),
    ),
  )
  if (!first) return []
  const lines = [
    'allow:',
    `  first-call: { from: [${scalar(caller)}], to: [${scalar(first.grant)}] }`,
    'tests:',
    `  - { path: [${scalar(caller)}, ${scalar(first.call)}], expect: allow }`,
  ]
  return ['', '# To allow a first call, uncomment these four lines.', ...lines.map((line) => `# ${line}`)]
}
