import type { Path } from '../files/schema-issues.js'
import type { YamlFile } from '../files/yaml-file.js'
import { isLoopback, isProtected } from '../net/address.js'
import type { Config } from './schema.js'

const PLAINTEXT_FIX = 'use https, or set `unsafePlaintext: true` on this entry'

/** What the schema cannot say: how the settings bear on each other. */
export function crossCheck(config: Config, file: YamlFile): void {
  const guard = (address: string | undefined, path: Path, excused: boolean) => {
    if (address === undefined || excused || isProtected(new URL(address))) return
    file.report(path, `${address} is plain HTTP beyond loopback`, PLAINTEXT_FIX)
  }

  if (!config.tls && !isLoopback(config.listen.host) && !config.listen.unsafePlaintext) {
    file.report(['listen'], 'the listener is plain HTTP beyond loopback', 'add `tls`, or `unsafePlaintext: true` here')
  }
  if (config.tls && !config.publicUrl.startsWith('https:')) {
    file.report(['publicUrl'], 'the listener uses TLS, but publicUrl does not', 'start it with https://')
  }
  if (!config.tls && Object.keys(config.trustDomains).length > 0) {
    file.report(['trustDomains'], 'client certificates need a TLS listener', 'add `tls: { cert, key }`')
  }

  const audiences = new Set<string>()
  for (const [name, issuer] of Object.entries(config.issuers)) {
    const path = ['issuers', name]
    if (issuer.audience.length === 0) {
      file.report(path, 'audience is missing', 'name the audience that tokens for this gateway carry')
    }
    for (const audience of issuer.audience) {
      const key = JSON.stringify([issuer.issuer, audience])
      if (audiences.has(key)) file.report(path, 'another entry has the same issuer and audience', 'keep one of them')
      audiences.add(key)
    }
    if (issuer.jwksUri && issuer.jwksFile) file.report(path, 'jwksUri and jwksFile are both set', 'keep one of them')
    guard(issuer.jwksUri, [...path, 'jwksUri'], issuer.unsafePlaintext)
    if (issuer.jwksUri || issuer.jwksFile) continue
    if (/^https?:\/\//.test(issuer.issuer) && URL.canParse(issuer.issuer)) {
      guard(issuer.issuer, [...path, 'issuer'], issuer.unsafePlaintext)
    } else {
      file.report([...path, 'issuer'], 'keys cannot be discovered, as this is not a URL', 'add jwksUri or jwksFile')
    }
  }

  const mounts = new Set<string>()
  for (const [name, upstream] of Object.entries(config.upstreams)) {
    const path = ['upstreams', name]
    for (const key of ['url', 'restUrl', 'grpcUrl', 'cardUrl'] as const)
      guard(upstream[key], [...path, key], upstream.unsafePlaintext)
    if (Boolean(upstream.tls?.cert) !== Boolean(upstream.tls?.key)) {
      file.report([...path, 'tls'], 'cert and key go together')
    }
    if (upstream.tls && [upstream.url, upstream.restUrl, upstream.grpcUrl].some((url) => /^http:/i.test(url ?? ''))) {
      file.report([...path, 'tls'], 'tls is set, but a URL is plain HTTP', 'start the URL with https://')
    }
    if (upstream.path === undefined) continue
    if (mounts.has(upstream.path)) file.report([...path, 'path'], 'another upstream has the same path')
    if (/^\/(?:agents(?:\/|$)|mcp\/)/.test(upstream.path)) {
      file.report([...path, 'path'], 'paths under /agents and /mcp/ are given out by name')
    }
    mounts.add(upstream.path)
  }
}
