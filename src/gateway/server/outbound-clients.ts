import { X509Certificate } from 'node:crypto'
import type { OAuthClientConfig } from '../../config/oauth-client-schema.js'
import { type Config, listensWithTls, type UpstreamConfig } from '../../config/schema.js'
import { latest } from '../../core/collections.js'
import type { ReloadWatcher } from '../../core/files/reloading.js'
import type { Log } from '../../core/log.js'
import { openTokenSource, type TokenSource } from '../../identity/oauth/token-source.js'
import type { KeyPair } from '../../identity/spiffe/key-pair.js'
import { leafId } from '../../identity/spiffe/svid.js'
import type { Trust } from '../../identity/spiffe/trust.js'
import type { AgentClient, Link } from '../outbound/agent-client.js'
import { TlsConnections } from '../upstream/tls-connections.js'
import { Entries, type Opened } from './entries.js'
import type { Reloads } from './reloads.js'

interface LinkSettings {
  readonly origin: string | undefined
  readonly tls: NonNullable<UpstreamConfig['tls']>
}

interface Sources {
  readonly config: Config
  readonly trust: Trust
  readonly reloads: Reloads
  readonly log: Log
}

const linkName = (agent: string, peer = 'this gateway') => `outbound ${agent} to ${peer}`

const idOf = latest((pair: KeyPair) => {
  const id = leafId(new X509Certificate(pair.cert))
  return typeof id === 'string' ? undefined : id.id
})

/** Gives a function that opens each entry's client. Tokens and connections stay for as long as their settings do. */
export function outboundClients({ config: started, trust, reloads, log }: Sources) {
  const tokens = new Entries<OAuthClientConfig, TokenSource>(reloads, async (agent, settings, watcher) => ({
    value: await openTokenSource(`outbound ${agent}`, settings, watcher, log),
  }))
  const links = new Entries<LinkSettings, Link>(reloads, openLink)

  async function openLink(name: string, { origin, tls }: LinkSettings, watcher: ReloadWatcher): Promise<Opened<Link>> {
    const toSelf = origin === undefined && listensWithTls(started)
    const open = (pair: () => KeyPair | undefined) => TlsConnections.open(name, tls, trust, watcher, { pair, toSelf })
    const svid = () => (trust.svidDomain === undefined ? undefined : trust.clientPair)
    const usual = await open(() => undefined)
    const withSvid = started.workloadApi && !tls.cert ? await open(svid) : undefined
    // The SVID may be the gateway's or another agent's, and this agent must not call under that name.
    const connections = (spiffeId: string | undefined) => {
      const pair = svid()
      return withSvid && pair && spiffeId && idOf(pair) === spiffeId ? withSvid : usual
    }
    return {
      value: { origin, connections, certificate: () => usual.ownPair?.cert },
      drain: async () => void (await Promise.all([usual.drain(), withSvid?.drain()])),
    }
  }

  return async ({ outbound, peers, mesh, publicUrl }: Config) => {
    const entries = Object.entries(outbound)
    const wanted: Record<string, LinkSettings> = {}
    for (const [agent, { tls }] of entries) {
      // Only a call that goes through the mesh is given an identity by it.
      wanted[linkName(agent)] = { origin: mesh && publicUrl, tls: { ...tls } }
      for (const [target, peer] of Object.entries(peers)) {
        wanted[linkName(agent, target)] = { origin: peer.url, tls: { ...peer.tls, ...tls } }
      }
    }
    const nextTokens = await tokens.prepare(
      Object.fromEntries(entries.flatMap(([agent, { oauth }]) => (oauth ? [[agent, oauth]] : []))),
    )
    const nextLinks = await links.prepare(wanted).catch((error: unknown) => {
      nextTokens.abandon()
      throw error
    })
    const link = (agent: string, target?: string) => nextLinks.values.get(linkName(agent, target)) as Link
    const clients = entries.map(([agent, config]): [string, AgentClient] => [
      agent,
      {
        agent,
        config,
        tokens: nextTokens.values.get(agent),
        own: link(agent),
        peers: new Map(Object.keys(peers).map((target) => [target, link(agent, target)])),
      },
    ])
    return {
      values: new Map(clients),
      commit() {
        nextTokens.commit()
        nextLinks.commit()
      },
    }
  }
}
