import type { UpstreamConfig } from '../../config/schema.js'
import { type A2aInterface, type A2aVersion, TRANSPORTS, type Transport } from '../../core/a2a.js'
import { arrayOr, isObject, type JsonObject } from '../../core/json.js'

export interface CardInterface {
  readonly url: string
  readonly protocolBinding: Transport
  readonly protocolVersion: A2aVersion
  readonly tenant?: string
}

// A 0.2 agent takes the 0.3 JSON-RPC methods, and a card older than 0.2.5 names no version.
const versionOf = (written: unknown) =>
  /^1\.0(?:\.|$)/.test(`${written}`) ? '1.0' : /^0\.[23]|^undefined$/.test(`${written}`) ? '0.3' : undefined

/** What a card of any version says its agent speaks. Some cards carry both the 1.0 and the older fields. */
export function servedInterfaces(card: JsonObject): A2aInterface[] {
  const listed = arrayOr(card.supportedInterfaces)
    .filter(isObject)
    .map(({ protocolBinding, protocolVersion = '1.0' }) => [protocolBinding, versionOf(protocolVersion)])
  if (card.url) {
    const others = arrayOr(card.additionalInterfaces).filter(isObject)
    const transports = [card.preferredTransport ?? 'JSONRPC', ...others.map(({ transport }) => transport)]
    listed.push(...transports.map((transport) => [transport, versionOf(card.protocolVersion)]))
  }
  return (['1.0', '0.3'] as const)
    .flatMap((version) => TRANSPORTS.map((transport) => ({ transport, version })))
    .filter(({ transport, version }) => listed.some(([t, v]) => `${t}`.toUpperCase() === transport && v === version))
}

/** Whether the gateway has an address for this interface, and guards it. */
export function isGuarded({ transport, version }: A2aInterface, { restUrl, grpcUrl }: UpstreamConfig): boolean {
  if (transport === 'GRPC') return grpcUrl !== undefined && version === '1.0'
  return transport === 'JSONRPC' || restUrl !== undefined
}

/** The gateway's own address for an interface of the agent `name`, served at `path`. */
export function addressOf(
  { transport, version }: A2aInterface,
  publicUrl: string,
  name: string,
  path: string,
): CardInterface {
  const common = { protocolBinding: transport, protocolVersion: version }
  // With the slash, clients keep the last segment when they resolve paths; REST clients append their own.
  if (transport !== 'GRPC') return { url: `${publicUrl}${path}${transport === 'JSONRPC' ? '/' : ''}`, ...common }
  const { hostname, port, protocol } = new URL(publicUrl)
  return { url: `${hostname}:${port || (protocol === 'https:' ? 443 : 80)}`, ...common, tenant: name }
}
