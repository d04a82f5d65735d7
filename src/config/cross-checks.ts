import type { Path } from '../core/files/schema-issues.js'
import type { YamlFile } from '../core/files/yaml-file.js'
import { isLoopback, isProtected } from '../core/net/address.js'
import { parseSpiffeId } from '../core/spiffe-id.js'
import { quote, suggest } from '../core/text.js'
import { checkOutbound } from './outbound-checks.js'
import type { PeerConfig } from './outbound-schema.js'
import { type Config, hasBundle, type IssuerConfig, listensWithTls, TENANT_PLACEHOLDER } from './schema.js'

/** What the schema cannot say: how the settings bear on each other. */
export function crossCheck(config: Config, file: YamlFile): void {
  checkListener(config, file)
  checkStore(config, file)
  checkConsole(config, file)
  checkOutbound(config, file)
  checkPeers(config, file)
  checkApprovals(config, file)
  checkEngines(config, file)
  const taken = new Set<string>()
  const claim = (what: unknown[], path: Path, message: string, fix?: string) => {
    if (taken.has(JSON.stringify(what))) file.report(path, message, fix)
    taken.add(JSON.stringify(what))
  }

  for (const [name, issuer] of Object.entries(config.issuers)) {
    const path = ['issuers', name]
    checkIssuer(issuer, path, file)
    for (const audience of issuer.audience.length > 0 ? issuer.audience : [null]) {
      claim([issuer.issuer, audience], path, 'another entry has the same issuer and audience', 'keep one of them')
    }
    if (!issuer.introspection) continue
    const where = [...path, 'introspection']
    claim(
      ['opaque', issuer.introspection.tokenPrefix],
      where,
      "opaque tokens could be either issuer's",
      'give each a tokenPrefix',
    )
  }

  for (const [name, upstream] of Object.entries(config.upstreams)) {
    const path = ['upstreams', name]
    for (const key of ['url', 'restUrl', 'grpcUrl', 'cardUrl'] as const) {
      guardPlaintext(upstream[key], [...path, key], upstream.unsafePlaintext, file)
    }
    checkUpstreamTls(config, name, file)
    for (const [at, issuer] of upstream.issuers.entries()) {
      if (Object.hasOwn(config.issuers, issuer)) continue
      const fix = suggest(issuer, Object.keys(config.issuers)) ?? 'add it under the top-level issuers'
      file.report([...path, 'issuers', at], `unknown issuer ${quote(issuer)}`, fix)
    }
    if (upstream.path === undefined) continue
    claim(['path', upstream.path], [...path, 'path'], 'another upstream has the same path')
    if (/^\/(?:agents(?:\/|$)|mcp\/)/.test(upstream.path)) {
      file.report([...path, 'path'], 'paths under /agents and /mcp/ are given out by name')
    }
  }
}

function guardPlaintext(address: string | undefined, path: Path, excused: boolean, file: YamlFile): void {
  if (address === undefined || excused || isProtected(new URL(address))) return
  file.report(
    path,
    `${address} is plain HTTP beyond loopback`,
    'use https, or set `unsafePlaintext: true` on this entry',
  )
}

function checkListener(config: Config, file: YamlFile): void {
  const { tls, mesh, listen, trustDomains, jwtSvids, workloadApi, upstreams, peers } = config
  const secure = listensWithTls(config)
  const hasDomains = Object.keys(trustDomains).length > 0
  const pinsAnId = [...Object.values(upstreams), ...Object.values(peers)].some((one) => one.tls?.spiffeId)
  if (tls && mesh) file.report(['mesh'], 'mesh stands in place of tls', 'keep one of them')
  if (!secure && !mesh && !isLoopback(listen.host) && !listen.unsafePlaintext) {
    file.report(
      ['listen'],
      'the listener is plain HTTP beyond loopback',
      'add `tls` or `mesh`, or `unsafePlaintext: true` here',
    )
  }
  if (secure && !config.publicUrl.startsWith('https:')) {
    file.report(['publicUrl'], 'the listener uses TLS, but publicUrl does not', 'start it with https://')
  }
  if (hasDomains && !secure && !mesh && !jwtSvids && !pinsAnId) {
    file.report(['trustDomains'], 'client certificates need a TLS listener', 'add `tls: { cert, key }`')
  }
  if (jwtSvids && !hasDomains && !workloadApi) {
    file.report(
      ['jwtSvids'],
      'there are no keys to check JWT-SVIDs with',
      'add workloadApi, or a SPIFFE bundle under trustDomains',
    )
  }
  for (const [at, domain] of (mesh?.header === 'traefik' ? mesh.trustDomains : []).entries()) {
    if (hasBundle(config, domain)) continue
    const message = 'Traefik forwards a certificate without saying that it verified it'
    file.report(['mesh', 'trustDomains', at], message, `give ${domain} a bundle under the top-level trustDomains`)
  }
}

function checkIssuer(issuer: IssuerConfig, path: Path, file: YamlFile): void {
  const { audience, profile, clients, jwksUri, jwksFile, introspection, unsafePlaintext } = issuer
  if (audience.length === 0 && (profile !== 'cognito' || clients.length === 0)) {
    const fix =
      profile === 'cognito'
        ? 'list the app clients under `clients`'
        : 'name the audience that tokens for this gateway carry'
    file.report(path, 'audience is missing', fix)
  }
  if (issuer.issuer.includes(TENANT_PLACEHOLDER) !== issuer.tenants.length > 0) {
    file.report(path, `${TENANT_PLACEHOLDER} in the issuer and a list of tenants go together`)
  }
  if (jwksUri && jwksFile) file.report(path, 'jwksUri and jwksFile are both set', 'keep one of them')
  if (issuer.maxKeyAge <= issuer.refreshKeys) {
    file.report(path, 'keys would run out before they are fetched again', 'make maxKeyAge longer than refreshKeys')
  }
  guardPlaintext(jwksUri, [...path, 'jwksUri'], unsafePlaintext, file)
  guardPlaintext(introspection?.url, [...path, 'introspection', 'url'], unsafePlaintext, file)
  if (introspection && !introspection.url && (jwksUri || jwksFile)) {
    file.report([...path, 'introspection'], 'url is missing', 'add it: with jwksUri or jwksFile there is no discovery')
  }
  if (jwksUri || jwksFile || introspection?.url) return
  if (/^https?:\/\//.test(issuer.issuer) && URL.canParse(issuer.issuer)) {
    guardPlaintext(issuer.issuer, [...path, 'issuer'], unsafePlaintext, file)
  } else {
    file.report([...path, 'issuer'], 'keys cannot be discovered, as this is not a URL', 'add jwksUri or jwksFile')
  }
}

function checkUpstreamTls(config: Config, name: string, file: YamlFile): void {
  const { tls, url, restUrl, grpcUrl } = config.upstreams[name] ?? {}
  const path = ['upstreams', name, 'tls']
  if (!tls) return
  if (Boolean(tls.cert) !== Boolean(tls.key)) file.report(path, 'cert and key go together')
  if ([url, restUrl, grpcUrl].some((address) => /^http:/i.test(address ?? ''))) {
    file.report(path, 'tls is set, but a URL is plain HTTP', 'start the URL with https://')
  }
  checkPin(config, tls, path, file)
}

function checkPin(config: Config, tls: NonNullable<PeerConfig['tls']>, path: Path, file: YamlFile): void {
  const domain = parseSpiffeId(tls.spiffeId ?? '')?.trustDomain
  if (domain && tls.ca) file.report(path, "a SPIFFE ID is checked against its domain's bundle", 'remove ca')
  if (domain && !hasBundle(config, domain)) file.report(path, `${domain} has no bundle`, 'add it under trustDomains')
}

function checkPeers(config: Config, file: YamlFile): void {
  for (const [name, { url, tls, unsafePlaintext }] of Object.entries(config.peers)) {
    const path = ['peers', name]
    if (Object.hasOwn(config.upstreams, name)) {
      file.report(path, `${name} is an upstream of this gateway too`, 'keep one of them')
    }
    guardPlaintext(url, [...path, 'url'], unsafePlaintext, file)
    if (!tls) continue
    if (url.startsWith('http:')) {
      file.report([...path, 'tls'], 'tls is set, but the URL is plain HTTP', 'start the URL with https://')
    }
    checkPin(config, tls, [...path, 'tls'], file)
  }
}

function checkEngines(config: Config, file: YamlFile): void {
  for (const [name, { kind, url, tls, unsafePlaintext }] of Object.entries(config.engines)) {
    const path = ['engines', name]
    guardPlaintext(url, [...path, 'url'], unsafePlaintext, file)
    if (new URL(url).pathname === '/') {
      const usual = kind === 'opa' ? '/v1/data/PACKAGE/RULE' : '/access/v1/evaluation'
      file.report([...path, 'url'], 'the URL has no path', `give the whole address, which usually ends in ${usual}`)
    }
    if (!tls) continue
    if (Boolean(tls.cert) !== Boolean(tls.key)) file.report([...path, 'tls'], 'cert and key go together')
    if (/^http:/i.test(url)) {
      file.report([...path, 'tls'], 'tls is set, but the URL is plain HTTP', 'start the URL with https://')
    }
    checkPin(config, tls, [...path, 'tls'], file)
  }
}

function checkApprovals({ approvals, issuers, upstreams }: Config, file: YamlFile): void {
  if (!approvals) return
  const { issuer, client, notify, unsafePlaintext } = approvals
  const entry = Object.hasOwn(issuers, issuer) ? issuers[issuer] : undefined
  if (!entry) {
    const fix = suggest(issuer, Object.keys(issuers)) ?? 'add it under the top-level issuers'
    file.report(['approvals', 'issuer'], `unknown issuer ${quote(issuer)}`, fix)
  } else if (entry.clients.length > 0 && !entry.clients.includes(client)) {
    file.report(['approvals', 'client'], `${issuer} accepts only the clients that it lists`, 'add this one to them')
  }
  if (client === '*') file.report(['approvals', 'client'], 'approvers need a client of their own', 'name it')
  guardPlaintext(notify, ['approvals', 'notify'], unsafePlaintext, file)
  for (const [name, { path }] of Object.entries(upstreams)) {
    if (/^\/approvals(?:\/|$)/.test(path ?? '')) file.report(['upstreams', name, 'path'], '/approvals is for approvers')
  }
}

function checkStore({ store, keys }: Config, file: YamlFile): void {
  const { url, cluster, sentinel, nodes = [], ca, cert, key, unsafePlaintext } = store
  if (cluster && sentinel) file.report(['store'], 'a store is a Cluster or has Sentinels, not both')
  if (nodes.length > 0 && !cluster && !sentinel) file.report(['store', 'nodes'], 'nodes need `cluster` or `sentinel`')
  if (url === undefined) {
    if (cluster || sentinel) file.report(['store'], 'there is no url', 'give it the address of one node or Sentinel')
    return
  }
  if (cluster && Number(new URL(url).pathname.slice(1)) !== 0)
    file.report(['store', 'url'], 'a Cluster is used without a database number', 'keep stores apart with `prefix`')
  const hosts = [url, ...nodes.map((node) => `redis://${node}`)].map((address) => new URL(address).hostname)
  if (!keys)
    file.report(
      ['store'],
      'gateways that share a store must share their keys',
      'add `keys`, from `hopward keys new --out FILE`',
    )
  if (Boolean(cert) !== Boolean(key)) file.report(['store'], 'cert and key go together')
  if (url.startsWith('rediss:')) return
  if (ca || cert) file.report(['store', 'url'], 'certificates are set, but the URL is plain', 'start it with rediss://')
  else if (!hosts.every(isLoopback) && !unsafePlaintext) {
    file.report(
      ['store', 'url'],
      'the store is plain TCP beyond loopback',
      'use rediss://, or set `unsafePlaintext: true` here',
    )
  }
}

function checkConsole({ console, listen, admin }: Config, file: YamlFile): void {
  if (!console) return
  if (console.port !== 0 && [listen.port, admin?.port].includes(console.port)) {
    file.report(['console', 'port'], 'the console needs a port of its own')
  }
  if (!console.tls && !console.unsafePlaintext && !isLoopback(console.host)) {
    file.report(['console'], 'the console is plain HTTP beyond loopback', 'add `tls`, or `unsafePlaintext: true` here')
  }
}
