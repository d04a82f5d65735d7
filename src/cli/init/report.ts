// What `init` prints once it has written its drafts.
import { join } from 'node:path'
import { plural } from '../../core/text.js'
import type { Draft } from './drafts.js'
import { baseUrlOf, secretFileOf } from './outbound.js'
import type { Planned } from './plan.js'
import { escaped } from './yaml-text.js'

/** Beyond this many, the addresses of every pair would fill the screen. */
const MAX_LISTED_TARGETS = 8

export function report(draft: Draft): string {
  const { dir, caller, parties, outbound, unsafeObserve } = draft
  const [gateway, policy] = [join(dir, 'gateway.yaml'), join(dir, 'policy.yaml')]
  const holders = outbound.length > 0 ? `the gateway, ${caller} and each agent` : `the gateway and ${caller}`
  return [
    ...parties.flatMap(summary),
    '',
    `Wrote ${gateway}, ${policy}, and development certificates for ${holders}.`,
    ...addresses(draft),
    ...(unsafeObserve
      ? [`Calls within the tenant go through with no rule, and are audited for \`hopward learn\`. Next:`]
      : [
          `Nothing is allowed yet. Add or uncomment a rule at the end of ${policy}, or uncomment`,
          'its unsafeObserve lines to learn the rules from traffic. Then:',
        ]),
    '',
    `  hopward check ${policy}`,
    `  hopward serve --config ${gateway}`,
  ].join('\n')
}

function summary({ name, found, credentials, sections, notes }: Planned): string[] {
  const counts = Object.entries(sections).map(([section, { length }]) => plural(length, section.slice(0, -1)))
  const marked = sections.tools?.filter(({ suggestion }) => suggestion).length ?? 0
  return [
    `${name}: ${found.kind === 'agent' ? 'an agent' : 'an MCP server'} with ${counts.join(', ')}`,
    ...(marked > 0 ? [`  comments in the policy suggest marks for ${plural(marked, 'tool')}`] : []),
    ...notes.map((note) => `  note: ${escaped(note)}`),
    ...credentials.headers.map(({ name, variable }) => `  set ${variable} for the gateway, to the secret for ${name}`),
  ]
}

function addresses({ dir, parties, outbound }: Draft): string[] {
  if (outbound.length === 0) return []
  const paths = (caller: string) => {
    const others = parties.filter(({ name }) => name !== caller)
    if (others.length === 0 || others.length > MAX_LISTED_TARGETS)
      return ['/agents/TENANT/AGENT/', '/mcp/TENANT/SERVER']
    return others.map(({ name, found }) => (found.kind === 'agent' ? `/agents/${name}/` : `/mcp/${name}`))
  }
  return [
    ...outbound.flatMap((entry) => [
      '',
      `Give ${entry.name} these URLs for what it calls:`,
      ...paths(entry.name).map((path) => `  ${baseUrlOf(entry)}${path}`),
    ]),
    ...(outbound.length > 1
      ? ['', `Each agent's URLs hold its secret, which is kept in ${join(dir, secretFileOf('TENANT/AGENT'))}.`]
      : []),
    '',
  ]
}
