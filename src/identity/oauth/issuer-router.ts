import { keepFileLoaded, type ReloadWatcher } from '../../core/files/reloading.js'
import type { SourceFile } from '../../core/files/yaml-file.js'
import type { JsonRequest } from '../../core/net/fetch-json.js'
import { ProxyRouter } from '../../core/net/proxy.js'

/** Gives a function that asks an authorization server, through any proxy, trusting the file `ca` as it changes. */
export async function openIssuerRouter(what: string, ca: string | undefined, watcher: ReloadWatcher) {
  // A replaced router needs no closing: its idle connections time out.
  const trusting = ({ bytes }: SourceFile) =>
    new ProxyRouter({ ca: [Buffer.from(bytes)], allowPartialTrustChain: true })
  const router = ca ? await keepFileLoaded(what, ca, trusting, watcher) : { current: new ProxyRouter() }
  watcher.signal.addEventListener('abort', () => void router.current.destroy())
  return (url: URL, request?: JsonRequest) => router.current.fetchJson(url, request)
}
