import type { A2aInterface } from '../../core/a2a.js'
import { arrayOr, isObject, type JsonObject, textOr } from '../../core/json.js'
import { isInternalHost } from '../../core/net/address.js'
import { quote } from '../../core/text.js'
import { endpointsOf, servedInterfaces } from './interfaces.js'
import { fieldsOf } from './spelling.js'

/** What the gateway takes from an agent's own card. Addresses, schemes and signatures are never among it. */
export interface UpstreamCard {
  readonly about: {
    readonly name: string
    readonly description: string
    readonly version: string
    readonly provider: { organization: string; url: string } | undefined
    readonly documentationUrl: string | undefined
    readonly iconUrl: string | undefined
    readonly defaultInputModes: readonly string[]
    readonly defaultOutputModes: readonly string[]
  }
  readonly interfaces: readonly A2aInterface[]
  readonly streaming: boolean
  readonly pushNotifications: boolean
  readonly stateTransitionHistory: boolean
  readonly extensions: readonly JsonObject[]
  readonly skills: ReadonlyMap<string, CardSkill>
  /** What else the card held, and why it is not passed on. */
  readonly leftOut: readonly string[]
}

export interface CardSkill {
  readonly id: string
  readonly name: string
  readonly description: string
  readonly tags: readonly string[]
  readonly examples?: readonly string[] | undefined
  readonly inputModes?: readonly string[] | undefined
  readonly outputModes?: readonly string[] | undefined
}

function texts(value: unknown): string[] | undefined {
  const found = [value].flat().filter((item): item is string => typeof item === 'string' && item !== '')
  return found.length > 0 ? found : undefined
}

/** Fills in what the protocol requires of a skill and older cards leave out. */
export function describeSkill(id: string, written: JsonObject = {}): CardSkill {
  const name = textOr(written.name) ?? id
  return {
    id,
    name,
    description: textOr(written.description) ?? name,
    tags: texts(written.tags) ?? [id],
    examples: texts(written.examples),
    inputModes: texts(written.inputModes),
    outputModes: texts(written.outputModes),
  }
}

const MAX_LEFT_OUT = 50

/** The fields of every version, whether passed on or replaced with the gateway's own. */
const KNOWN_FIELDS = new Set(
  `name description version provider documentationUrl iconUrl defaultInputModes defaultOutputModes capabilities skills
  supportedInterfaces url preferredTransport additionalInterfaces protocolVersion supportsAuthenticatedExtendedCard
  securitySchemes securityRequirements security authentication signatures`.split(/\s+/),
)

/** One that lacks only its name is still a card. */
export const isCard = (value: unknown): value is JsonObject =>
  isObject(value) && (Boolean(textOr(value.name)) || (Array.isArray(value.skills) && endpointsOf(value).length > 0))

/** `ownHosts` are the agent's addresses, which callers must not learn. */
export function readUpstreamCard(written: unknown, ownHosts: readonly string[]): UpstreamCard {
  if (!isCard(written)) throw new Error('the card has no name, so it is not an Agent Card')
  const card = fieldsOf(written)
  const name = textOr(card.name) ?? 'Agent'

  const leftOut: string[] = []
  const leave: Leave = (what) => void leftOut.push(what)
  const isHidden = (url: string) => {
    const host = URL.canParse(url) ? new URL(url).hostname : ''
    return ownHosts.includes(host) || isInternalHost(host)
  }
  const link = (field: string, value: unknown) => {
    if (typeof value === 'string' && /^https?:\/\//i.test(value) && !isHidden(value)) return value
    return value ? leave(`${field}, as it is not a public http(s) URL`) : undefined
  }
  const readProvider = (provider: JsonObject) => {
    const organization = textOr(provider.organization)
    if (!organization || !provider.url) return leave('provider, as it lacks an organization or a url')
    const url = link('provider', provider.url)
    return url ? { organization, url } : undefined
  }

  const endpoints = endpointsOf(card)
  for (const { transport, versions, written } of endpoints) {
    if (!transport || versions.length === 0) leave(`the interface ${quote(written)}, which the gateway does not speak`)
  }
  for (const field of Object.keys(card)) {
    if (!KNOWN_FIELDS.has(field)) leave(`the field ${quote(field)}, which A2A does not define`)
  }
  const capabilities = fieldsOf(card.capabilities)
  const icon = textOr(card.iconUrl)
  return {
    about: {
      name,
      description: textOr(card.description) ?? name,
      version: typeof card.version === 'number' ? `${card.version}` : (textOr(card.version) ?? '0'),
      provider: card.provider ? readProvider(fieldsOf(card.provider)) : undefined,
      documentationUrl: link('documentationUrl', card.documentationUrl),
      iconUrl: icon && /^data:image\/(?:png|jpeg|gif|webp)[;,]/.test(icon) ? icon : link('iconUrl', card.iconUrl),
      defaultInputModes: texts(card.defaultInputModes) ?? ['text/plain'],
      defaultOutputModes: texts(card.defaultOutputModes) ?? ['text/plain'],
    },
    interfaces: servedInterfaces(endpoints),
    streaming: isOn(capabilities.streaming),
    pushNotifications: isOn(capabilities.pushNotifications),
    stateTransitionHistory: isOn(capabilities.stateTransitionHistory),
    extensions: readExtensions(capabilities.extensions, isHidden, leave),
    skills: readSkills(card.skills, leave),
    leftOut: leftOut.length > MAX_LEFT_OUT ? [...leftOut.slice(0, MAX_LEFT_OUT), 'more besides'] : leftOut,
  }
}

type Leave = (what: string) => undefined

const isOn = (flag: unknown) => flag === true || flag === 'true'

function readExtensions(listed: unknown, isHidden: (url: string) => boolean, leave: Leave): JsonObject[] {
  const namesHiddenHost = (value: unknown) => {
    const text = JSON.stringify(value)
    // gRPC addresses are written without a scheme.
    const addresses = text.match(/(?<=")(?:localhost|[\w-]+\.[\w.-]+|\[[\da-f:]+\]):\d{1,5}(?=["/])/gi) ?? []
    return [...(text.match(/\w{2,8}:\/\/[^\s"\\]+/g) ?? []), ...addresses.map((one) => `http://${one}`)].some(isHidden)
  }
  return arrayOr(listed).flatMap((extension, at) => {
    const { uri, description, required, params } = fieldsOf(extension)
    if (typeof uri !== 'string' || !uri) return leave(`extension ${at + 1}, as it has no uri`) ?? []
    const hides = isObject(params) && namesHiddenHost(params)
    if (hides) leave(`the params of the extension ${quote(uri)}, as they name an internal host`)
    return {
      uri,
      description: textOr(description),
      required: isOn(required) || undefined,
      params: isObject(params) && !hides ? params : undefined,
    }
  })
}

function readSkills(listed: unknown, leave: Leave): Map<string, CardSkill> {
  if (listed !== undefined && !Array.isArray(listed)) leave('skills, as it is not a list')
  const skills = new Map<string, CardSkill>()
  for (const [at, skill] of arrayOr(listed).map(fieldsOf).entries()) {
    if (typeof skill.id !== 'string') leave(`skill ${at + 1}, as it has no text for an id`)
    else if (skills.has(skill.id)) leave(`skill ${at + 1}, as it repeats the id ${quote(skill.id)}`)
    else skills.set(skill.id, describeSkill(skill.id, skill))
  }
  return skills
}
