import { setMaxListeners } from 'node:events'
import { readFile } from 'node:fs/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { parseConfig } from '../../config/load.js'
import type { Config } from '../../config/schema.js'
import type { SourceFile } from '../../core/files/yaml-file.js'
import { type Log, logToStderr } from '../../core/log.js'
import { STOPPED } from '../../protocols/http/cuts.js'
import { openStore } from '../../store/open.js'
import type { Store } from '../../store/store.js'
import { createAdmin } from './admin.js'
import { assemble } from './assemble.js'
import { bundleFault } from './bundle-readiness.js'
import { ConnectionCaps, maxConnections } from './connection-caps.js'
import { createConsole } from './console.js'
import { createListener, drain, listen } from './listener.js'
import { OutboundListeners } from './outbound-listeners.js'
import { OwnAddress } from './own-address.js'

/** Long enough for calls that were cut off to write their last record. */
const LAST_RECORDS_MS = 50

export interface RunningGateway {
  readonly port: number
  readonly adminPort: number | undefined
  readonly consolePort: number | undefined
  /** Turns readiness off, lets calls finish, and flushes everything. */
  close(): Promise<void>
}

export async function startGateway(
  configFile: string,
  { log = logToStderr }: { log?: Log } = {},
): Promise<RunningGateway> {
  const file = { name: configFile, bytes: await readFile(configFile) }
  const config = parseConfig(file)
  const store = await openStore(config, log)
  const lifetime = new AbortController()
  setMaxListeners(0, lifetime.signal)
  try {
    return await start(file, config, store, log, lifetime)
  } catch (error) {
    lifetime.abort()
    await store.close()
    throw error
  }
}

async function start(
  file: SourceFile,
  config: Config,
  store: Store,
  log: Log,
  lifetime: AbortController,
): Promise<RunningGateway> {
  const assembly = await assemble({ file, config, store, log }, lifetime.signal)
  const { services, snapshots, trust } = assembly
  let closing: Promise<void> | undefined
  const caps = new ConnectionCaps(assembly)
  const listener = createListener(assembly, caps)
  // An outage hits every replica alike, and 503 says more than a refused connection. But a replica that has never
  // reached its store may have a wrong password, and must not replace one that works.
  let storeWorked = !store.error
  let fault: string | undefined
  const bundlesWork = () => {
    const found = bundleFault(snapshots.current.config, snapshots.current.policy, trust, Date.now())
    if (found && found !== fault) log('error', 'not ready, since callers cannot be verified', { error: found })
    fault = found
    return !fault
  }
  const isReady = () => {
    storeWorked ||= !store.error
    const hasSvid = !config.workloadApi || trust.svidDomain !== undefined
    return storeWorked && !closing && listener.server.listening && hasSvid && bundlesWork()
  }
  const admin = createAdmin(services.metrics, store, isReady)
  caps.side('admin', admin)
  const consoleServer =
    config.console && services.recent && (await createConsole(config.console, assembly, services.recent, caps))
  // Log rotators send these. Left alone, SIGHUP ends the process and SIGUSR1 opens Node's debugger.
  const reopenSignals = process.stderr.isTTY ? ['SIGUSR1'] : ['SIGUSR1', 'SIGHUP']
  const followRotation = () => services.audit.followRotation()
  for (const signal of reopenSignals) process.on(signal, followRotation)
  lifetime.signal.addEventListener('abort', () => {
    for (const signal of reopenSignals) process.off(signal, followRotation)
    for (const server of [listener.server, admin, consoleServer]) server?.close().closeAllConnections()
  })
  const port = await listen(listener.server, config.listen)
  const own = new OwnAddress(config, listener.server, lifetime.signal)
  const outbound = await OutboundListeners.open(assembly, caps, own)
  const adminPort = config.admin && (await listen(admin, config.admin))
  const consolePort = config.console && consoleServer && (await listen(consoleServer, config.console))
  log('info', 'listening', {
    port,
    adminPort,
    consolePort,
    outboundPorts: outbound.ports,
    publicUrl: config.publicUrl,
    maxConnections: maxConnections(config),
    policy: snapshots.current.policy.hash,
  })

  const close = async () => {
    log('info', 'stopping')
    // Load balancers need a moment to notice, and calls that they send meanwhile must still work.
    const { delay, timeout } = snapshots.current.config.shutdown
    await sleep(delay)
    services.streams.stopAll()
    services.approvals.held.stopAll()
    if (outbound.ports) await own.stayReachable()
    const deadline = performance.now() + timeout
    await drain(listener, timeout)
    // A send whose caller has left still needs its task's owner stored, and an agent's own calls their answers.
    const isBusy = () => services.lateReplies.all.size > 0 || outbound.isBusy
    while (isBusy() && performance.now() < deadline) await sleep(LAST_RECORDS_MS)
    listener.connections.cutAll(STOPPED)
    lifetime.abort()
    await sleep(LAST_RECORDS_MS)
    await Promise.all([services.audit.close(), services.tracing?.close()])
    await store.close()
  }
  return { port, adminPort, consolePort, close: () => (closing ??= close()) }
}
