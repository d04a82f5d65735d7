// What a card's signature may cover. Each SDK signs and verifies its own model of the card, so there are several.
import { type AgentCard, canonicalizeAgentCard } from '@a2a-js/sdk'
import canonicalize from 'canonicalize'
import { unique } from '../../core/collections.js'
import { arrayOr, isObject, type JsonObject, objectOr } from '../../core/json.js'

/** `plain` adds the RFC 8785 form of the whole card. The 1.0 model knows nothing of the 0.3 fields. */
export function payloadsOf(signed: JsonObject, { plain = 'url' in signed } = {}): string[] {
  const { signatures: _, ...card } = signed
  const model = modelForm(card)
  return unique([
    model,
    asciiOnly(model),
    ...(plain ? [canonicalize(card) ?? ''] : []),
    ...('url' in card ? [pythonV03Form(card), modelForm(upgraded(card))].map(asciiOnly) : []),
  ])
}

const modelForm = (card: JsonObject) => canonicalizeAgentCard(card as unknown as AgentCard)
const pythonV03Form = (card: JsonObject) => canonicalize(withoutEmpty(pythonV03Model(card))) ?? ''

/** Python 1.x rebuilds a 0.3 extended card's interfaces from the older fields. */
function upgraded(card: JsonObject): JsonObject {
  const first = { url: card.url, protocolBinding: card.preferredTransport, protocolVersion: card.protocolVersion }
  const others = arrayOr(card.additionalInterfaces)
    .map(objectOr)
    .map(({ url, transport }) => ({ url, protocolBinding: transport, protocolVersion: '0.3' }))
  return { ...card, supportedInterfaces: [first, ...others] }
}

/** Python's JSON escapes what RFC 8785 leaves as it is. */
const asciiOnly = (json: string) =>
  json.replace(/[\u007f-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)

const without = (value: unknown, isDropped: (name: string, field: unknown) => boolean): JsonObject =>
  Object.fromEntries(Object.entries(objectOr(value)).filter(([name, field]) => !isDropped(name, field)))

const V1_FIELD = /^(?:supportedInterfaces|securityRequirements|extendedAgentCard|\w+SecurityScheme)$/
const V03_DEFAULTS = new Map([
  ['protocolVersion', '0.3.0'],
  ['preferredTransport', 'JSONRPC'],
])

/** The 0.3 fields, less those at their default. A scheme's `type` always is. */
function pythonV03Model(card: JsonObject): JsonObject {
  const older = (value: unknown) => without(value, (name) => V1_FIELD.test(name))
  const schemes = Object.entries(objectOr(card.securitySchemes))
  return {
    ...without(older(card), (name, field) => V03_DEFAULTS.get(name) === field),
    capabilities: older(card.capabilities),
    skills: arrayOr(card.skills).map(older),
    securitySchemes: Object.fromEntries(
      schemes.map(([name, scheme]) => [name, without(older(scheme), (field) => field === 'type')]),
    ),
  }
}

function withoutEmpty(value: unknown): unknown {
  if (Array.isArray(value)) {
    const items = value.map(withoutEmpty).filter((item) => item !== undefined)
    return items.length > 0 ? items : undefined
  }
  if (!isObject(value)) return value === '' || value === null ? undefined : value
  const fields = Object.entries(value)
    .map(([name, field]) => [name, withoutEmpty(field)])
    .filter(([, field]) => field !== undefined)
  return fields.length > 0 ? Object.fromEntries(fields) : undefined
}
