import { Agent } from 'undici'
import { mapInParallel } from '../../core/parallel.js'
import { REDACTED, type Target } from './credentials.js'
import { causeOf, type Found } from './found.js'
import { namesCard, readAgent } from './read-agent.js'
import { readServer } from './read-server.js'

/** What stands at each URL. Throws with every failure, since a draft that lacks an upstream would mislead. */
export async function discover(targets: readonly Target[]): Promise<(Target & { found: Found })[]> {
  const results = await mapInParallel([...targets], 8, async (target) => {
    const dispatcher = new Agent({ connect: { secureContext: target.credentials.secureContext } })
    return identify(target, dispatcher).finally(() => dispatcher.destroy())
  })
  const failures = results.filter((result) => typeof result === 'string')
  if (failures.length > 0) throw new Error([...failures, 'Nothing was written.'].join('\n'))
  return results.filter((result) => typeof result !== 'string')
}

async function identify(target: Target, dispatcher: Agent) {
  const { url, credentials } = target
  const readers = [
    ['as an agent', readAgent] as const,
    ...(namesCard(url) ? [] : [['as an MCP server', readServer] as const]),
  ]
  const causes: string[] = []
  for (const [role, read] of readers) {
    try {
      const found = await read(target, dispatcher)
      const notes = [...found.notes]
      if (credentials.headers.length > 0 && JSON.stringify(found).includes(REDACTED)) {
        notes.push(`its answers repeat the credential, which the draft shows as ${REDACTED}`)
      }
      return { ...target, found: { ...found, notes } }
    } catch (error) {
      causes.push(`  ${role}: ${causeOf(error, credentials)}`)
    }
  }
  return [`Cannot read ${url.origin}${url.pathname}`, ...explained(url, causes)].join('\n')
}

/** Where no connection was made, neither the role nor the path is at fault. */
function explained(url: URL, causes: readonly string[]): readonly string[] {
  const all = (text: string) => causes.every((cause) => cause.includes(text))
  if (all('connect ECONNREFUSED'))
    return [`  Nothing listens at ${url.host} (ECONNREFUSED). Start it, or check the port.`]
  if (all(':wrong version number:')) return [`  ${url.host} does not speak TLS. If it serves plain HTTP, write http://`]
  if (url.pathname !== '/') return causes
  return [...causes, `  If it is served under a path, give that too, as in ${url.origin}/mcp`]
}
