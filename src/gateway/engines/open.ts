import type { EngineConfig } from '../../config/engine-schema.js'
import type { ReloadWatcher } from '../../core/files/reloading.js'
import type { Log } from '../../core/log.js'
import { openTokenSource } from '../../identity/oauth/token-source.js'
import type { Trust } from '../../identity/spiffe/trust.js'
import { Connections } from '../upstream/connections.js'
import { TlsConnections } from '../upstream/tls-connections.js'
import { Engine } from './engine.js'

/** Dials nothing, so an engine that is down stops no start and no reload. */
export async function openEngine(name: string, config: EngineConfig, trust: Trust, watcher: ReloadWatcher, log: Log) {
  const owner = `engine ${name}`
  const tokens = config.oauth && (await openTokenSource(owner, config.oauth, watcher, log))
  const connections = config.tls ? await TlsConnections.open(owner, config.tls, trust, watcher) : plain(watcher)
  return new Engine(name, config, connections, tokens, log)
}

function plain({ signal }: ReloadWatcher) {
  const current = new Connections()
  signal.addEventListener('abort', () => void current.end('destroy'))
  return { current }
}
