import type { UpstreamConfig } from '../../config/schema.js'
import { type A2aInterface, type A2aVersion, TRANSPORTS, type Transport } from '../../core/a2a.js'
import { arrayOr, isObject, type JsonObject, textOr } from '../../core/json.js'
import { fieldsOf, transportNamed, versionNamed } from './spelling.js'

export interface CardInterface {
  readonly url: string
  readonly protocolBinding: Transport
  readonly protocolVersion: A2aVersion
  readonly tenant?: string
}

/** One address on an agent's own card. What the gateway does not speak is undefined, or missing from `versions`. */
export interface Endpoint {
  readonly url: string
  readonly transport: Transport | undefined
  readonly versions: readonly A2aVersion[]
  /** The transport and version in the card's own words. */
  readonly written: string
}

const firstText = (...values: unknown[]) =>
  values.map((value) => (typeof value === 'number' ? `${value}` : textOr(value))?.trim()).find(Boolean)

/** The endpoints on a card of any version. Some cards carry both the 1.0 and the older fields. */
export function endpointsOf(written: JsonObject): Endpoint[] {
  const card = fieldsOf(written)
  const endpoint = (entry: JsonObject, usualVersion: string, also?: A2aVersion): Endpoint => {
    const transport = firstText(entry.protocolBinding, entry.transport) ?? 'JSONRPC'
    const version = firstText(entry.protocolVersion, card.protocolVersion) ?? usualVersion
    return {
      url: textOr(entry.url) ?? '',
      transport: transportNamed(transport),
      versions: [versionNamed(version), also].filter((one) => one !== undefined),
      written: `${transport} ${version}`,
    }
  }
  const entries = (list: unknown) => arrayOr(list).filter(isObject).map(fieldsOf)
  const modern = entries(card.supportedInterfaces).map((entry) => endpoint(entry, '1.0'))
  const older = card.url ? [{ url: card.url, transport: card.preferredTransport }] : []
  // 0.3 clients call a card of their shape whatever version it states, and many such cards state a wrong one.
  const byShape = modern.length === 0 ? '0.3' : undefined
  return [...modern, ...[...older, ...entries(card.additionalInterfaces)].map((one) => endpoint(one, '0.3', byShape))]
}

/** What the agent speaks, best first. */
export function servedInterfaces(endpoints: readonly Endpoint[]): A2aInterface[] {
  return (['1.0', '0.3'] as const)
    .flatMap((version) => TRANSPORTS.map((transport) => ({ transport, version })))
    .filter(({ transport, version }) =>
      endpoints.some((one) => one.transport === transport && one.versions.includes(version)),
    )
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
