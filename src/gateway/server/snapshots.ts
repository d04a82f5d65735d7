import { isDeepStrictEqual } from 'node:util'
import type { EngineConfig } from '../../config/engine-schema.js'
import { parseConfig } from '../../config/load.js'
import type { OAuthClientConfig } from '../../config/oauth-client-schema.js'
import { Routes } from '../../config/routes.js'
import {
  type Config,
  type IssuerConfig,
  listensWithTls,
  takesCertificates,
  type UpstreamConfig,
} from '../../config/schema.js'
import { followFile } from '../../core/files/reloading.js'
import type { SourceFile } from '../../core/files/yaml-file.js'
import type { Log } from '../../core/log.js'
import { Authenticator } from '../../identity/authenticator.js'
import { BearerTokens } from '../../identity/bearer-tokens.js'
import { type Issuer, openIssuer } from '../../identity/oauth/issuer.js'
import { openTokenSource, type TokenSource } from '../../identity/oauth/token-source.js'
import type { Trust } from '../../identity/spiffe/trust.js'
import type { CardSite } from '../../protocols/cards/publish.js'
import { CardSigner } from '../../protocols/cards/signatures.js'
import { type Store, spend } from '../../store/store.js'
import type { Engine } from '../engines/engine.js'
import { openEngine } from '../engines/open.js'
import type { AgentClient } from '../outbound/agent-client.js'
import type { Snapshot } from '../snapshot.js'
import { Connections } from '../upstream/connections.js'
import { TlsConnections } from '../upstream/tls-connections.js'
import { Upstream } from '../upstream/upstream.js'
import { type Change, Entries } from './entries.js'
import { livePolicy, liveShadow } from './live-files.js'
import { checkIssuers } from './mismatches.js'
import { outboundClients } from './outbound-clients.js'
import type { Reloads } from './reloads.js'

/** The other keys are bound up with listeners, open files or the gateway's own identity. */
const RELOADED = [
  'upstreams',
  'outbound',
  'peers',
  'issuers',
  'approvals',
  'engines',
  'limits',
  'allowedOrigins',
  'shutdown',
] as const

export interface Sources {
  /** gateway.yaml as it was read at the start. */
  readonly file: SourceFile
  readonly config: Config
  readonly trust: Trust
  readonly store: Store
  readonly reloads: Reloads
  readonly log: Log
}

/** The pipeline has no use for the agents' clients. */
export interface WholeSnapshot extends Snapshot {
  readonly outbound: ReadonlyMap<string, AgentClient>
}

export interface Snapshots {
  readonly current: WholeSnapshot
  onSwap(listener: (now: WholeSnapshot, before: WholeSnapshot) => void): void
}

type Configured = Omit<WholeSnapshot, 'policy' | 'shadow'>

/** Follows gateway.yaml and the policies, and swaps in a whole new snapshot when one of them changes. */
export async function followSnapshots(sources: Sources): Promise<Snapshots> {
  const { file, config: started, reloads, log } = sources
  const listeners: Parameters<Snapshots['onSwap']>[0][] = []
  let snapshot: WholeSnapshot | undefined
  const swap = (change: Partial<WholeSnapshot>) => {
    const before = snapshot
    if (!before) return
    snapshot = { ...before, ...change }
    for (const listener of listeners) listener(snapshot, before)
  }

  const inForce = () => snapshot?.config ?? started
  const policy = await livePolicy(inForce, reloads, (next) => swap({ policy: next }))
  checkIssuers(started, policy.current)
  const { shadowPolicies } = started
  const shadow =
    shadowPolicies === undefined
      ? undefined
      : await liveShadow(shadowPolicies, reloads, (next) => swap({ shadow: next }))
  const configure = configurer(sources)
  const first = { ...(await configure(started)), policy: policy.current, shadow: shadow?.current }
  snapshot = first

  followFile('configuration', file, reloads, async (edited) => {
    const wanted = parseConfig(edited)
    const config = { ...started, ...Object.fromEntries(RELOADED.map((key) => [key, wanted[key]])) }
    swap(await configure(config))
    reloads.restartNeeded = needingRestart(started, config, wanted)
    if (reloads.restartNeeded.length > 0)
      log('warn', 'these settings take effect only at a restart', { keys: reloads.restartNeeded })
  })
  return {
    get current() {
      return snapshot ?? first
    },
    onSwap: (listener) => void listeners.push(listener),
  }
}

function needingRestart(started: Config, inForce: Config, wanted: Config): string[] {
  const keys = Object.keys({ ...inForce, ...wanted }) as (keyof Config)[]
  // Node fixes this one when the listener is made.
  const handshake = listensWithTls(started) && wanted.limits.headersTimeout !== started.limits.headersTimeout
  const changed = keys.filter((key) => !isDeepStrictEqual(inForce[key], wanted[key]))
  return handshake ? [...changed, 'limits.headersTimeout, for TLS handshakes'] : changed
}

/** Gives a function that opens all that a configuration names, keeping what the one before it had too. */
function configurer(sources: Sources): (config: Config) => Promise<Configured> {
  const { config: started, trust, store, reloads, log } = sources
  const prepareClients = outboundClients(sources)
  const plain = { current: new Connections() }
  reloads.signal.addEventListener('abort', () => void plain.current.end('destroy'))
  // Apart from the upstreams, so that a token outlasts an edit of its upstream's other settings.
  const tokenSources = new Entries<OAuthClientConfig, TokenSource>(reloads, async (target, settings, watcher) => ({
    value: await openTokenSource(`upstream ${target}`, settings, watcher, log),
  }))
  let bearers: Change<TokenSource> | undefined
  const upstreams = new Entries<UpstreamConfig, Upstream>(reloads, async (target, settings, watcher, before) => {
    const secure = settings.tls && (await TlsConnections.open(target, settings.tls, trust, watcher))
    const onError = (error: string) =>
      watcher.signal.aborted || log('warn', "cannot read an agent's card", { target, error })
    const value = new Upstream(target, settings, secure ?? plain, bearers?.values.get(target), onError)
    if (before) value.inheritCard(before)
    return { value, drain: () => (secure ? secure.drain() : plain.current.closeChannel(value.grpcUrl)) }
  })
  const issuers = new Entries<IssuerConfig, Issuer>(reloads, async (name, settings, watcher) => ({
    value: await openIssuer(name, settings, watcher, log),
  }))
  const engines = new Entries<EngineConfig, Engine>(reloads, async (name, settings, watcher) => ({
    value: await openEngine(name, settings, trust, watcher, log),
  }))
  const signer = new CardSigner(`${started.publicUrl}/.well-known/jwks.json`)
  const useOnce = (name: string, expiresAt: number) => spend(store, { name, expiresAt }, 1)
  let tokens: BearerTokens | undefined

  return async (config) => {
    const nextIssuers = await issuers.prepare(config.issuers)
    const undoing =
      (...changes: Change<unknown>[]) =>
      (error: unknown) => {
        for (const change of changes) change.abandon()
        throw error
      }
    const clients = Object.entries(config.upstreams).flatMap(([name, { oauth }]) => (oauth ? [[name, oauth]] : []))
    bearers = await tokenSources.prepare(Object.fromEntries(clients)).catch(undoing(nextIssuers))
    const nextUpstreams = await upstreams.prepare(config.upstreams).catch(undoing(nextIssuers, bearers))
    const nextEngines = await engines.prepare(config.engines).catch(undoing(nextIssuers, bearers, nextUpstreams))
    const nextClients = await prepareClients(config).catch(undoing(nextIssuers, bearers, nextUpstreams, nextEngines))
    nextEngines.commit()
    nextClients.commit()
    nextIssuers.commit()
    bearers.commit()
    nextUpstreams.commit()
    if (!tokens || !nextIssuers.isSame)
      tokens = new BearerTokens(config, [...nextIssuers.values.values()], trust.bundles)
    const routes = new Routes(config.upstreams)
    return {
      config,
      routes,
      upstreams: nextUpstreams.values,
      engines: nextEngines.values,
      outbound: nextClients.values,
      authenticator: new Authenticator(config, trust.bundles, tokens, useOnce),
      site: cardSite(config, routes, tokens.issuers, signer),
    }
  }
}

const cardSite = (config: Config, routes: Routes, issuers: readonly Issuer[], signer: CardSigner): CardSite => ({
  publicUrl: config.publicUrl,
  signer,
  pathOf: (target) => routes.pathOf(target),
  enforced: () => ({
    certificates: takesCertificates(config),
    jwtSvids: config.jwtSvids !== undefined,
    issuers: new Map(issuers.map((one) => [one.name, one.config.tokenUrl ?? one.keys.endpoints().tokenUrl])),
  }),
})
