import { AGENT_NAME } from '../core/names.js'
import type { UpstreamConfig } from './schema.js'

export interface Route {
  /** Undefined when the path leads nowhere. A name here need not exist. */
  readonly target: string | undefined
  /** The path below the target's own. */
  readonly rest: string
  /** Absent for a moved upstream, where only the policy knows which it is. */
  readonly protocol?: 'a2a' | 'mcp'
}

/** Marks a call from an outbound listener, which knows its target's name but not the `path` that it may have moved to. */
export const BY_NAME = 'hopward-by-name'

const NAMED = /^\/(agents|mcp)\/([^/]+\/[^/]+)(.*)$/
export const DIRECTORY_PATH = /^\/agents\/?$/

/** Maps paths to targets and back. */
export class Routes {
  readonly #moved: ReadonlyMap<string, string>
  readonly #longestFirst: readonly (readonly [target: string, path: string])[]

  constructor(upstreams: Readonly<Record<string, UpstreamConfig>>) {
    this.#longestFirst = Object.entries(upstreams)
      .flatMap(([name, { path }]) => (path === undefined ? [] : [[name, path] as const]))
      .sort(([, a], [, b]) => b.length - a.length)
    this.#moved = new Map(this.#longestFirst)
  }

  find(path: string): Route {
    const [, prefix, name, below = ''] = NAMED.exec(path) ?? []
    if (name) {
      const target = AGENT_NAME.test(name) && !this.#moved.has(name) ? name : undefined
      return { target, rest: below, protocol: prefix === 'mcp' ? 'mcp' : 'a2a' }
    }
    for (const [target, base] of this.#longestFirst) {
      if (path === base || path.startsWith(`${base}/`)) return { target, rest: path.slice(base.length) }
    }
    return { target: undefined, rest: path }
  }

  /**
   * The address of a target that has moved, for one that names it. Any other comes back as it is, and so does one that
   * is under the wrong prefix or would lead to something else, as it can below a target at `/`.
   */
  followMove(address: string, isServer: (name: string) => boolean): string {
    const [path = ''] = address.split('?', 1)
    const [, prefix, name = '', rest = ''] = NAMED.exec(path) ?? []
    const base = this.#moved.get(name)
    if (base === undefined || isServer(name) !== (prefix === 'mcp')) return address
    const moved = base + rest || '/'
    return this.find(moved).target === name && !DIRECTORY_PATH.test(moved)
      ? moved + address.slice(path.length)
      : address
  }

  /** The agent that a gRPC call names or, when it names none, the one at the root. */
  addressed(name: string): string | undefined {
    return AGENT_NAME.test(name) ? name : this.find('/').target
  }

  /** Without a trailing slash. */
  pathOf(target: string, prefix: 'agents' | 'mcp' = 'agents'): string {
    return this.#moved.get(target) ?? `/${prefix}/${target}`
  }
}
