import type { A2aInterface } from '../../core/a2a.js'
import { arrayOr, isObject, type JsonObject, objectOr, textOr } from '../../core/json.js'
import { isInternalHost } from '../../core/net/address.js'
import { servedInterfaces } from './interfaces.js'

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
  readonly extensions: readonly JsonObject[]
  readonly skills: ReadonlyMap<string, CardSkill>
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
  const found = arrayOr(value).filter((item): item is string => typeof item === 'string' && item !== '')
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

/** `ownHosts` are the agent's addresses, which callers must not learn. */
export function readUpstreamCard(card: unknown, ownHosts: readonly string[]): UpstreamCard {
  const name = textOr(objectOr(card).name)
  if (!isObject(card) || !name) throw new Error('the card has no name, so it is not an Agent Card')

  const isHidden = (url: string) => {
    const host = URL.canParse(url) ? new URL(url).hostname : ''
    return ownHosts.includes(host) || isInternalHost(host)
  }
  const link = (value: unknown) =>
    typeof value === 'string' && /^https?:\/\//i.test(value) && !isHidden(value) ? value : undefined
  const namesHiddenHost = (value: unknown) =>
    JSON.stringify(value)
      .match(/\w{2,8}:\/\/[^\s"\\]+/g)
      ?.some(isHidden)

  const capabilities = objectOr(card.capabilities)
  const organization = textOr(objectOr(card.provider).organization)
  const providerUrl = link(objectOr(card.provider).url)
  return {
    about: {
      name,
      description: textOr(card.description) ?? name,
      version: textOr(card.version) ?? '0',
      provider: organization && providerUrl ? { organization, url: providerUrl } : undefined,
      documentationUrl: link(card.documentationUrl),
      iconUrl: link(card.iconUrl),
      defaultInputModes: texts(card.defaultInputModes) ?? ['text/plain'],
      defaultOutputModes: texts(card.defaultOutputModes) ?? ['text/plain'],
    },
    interfaces: servedInterfaces(card),
    streaming: capabilities.streaming === true,
    pushNotifications: capabilities.pushNotifications === true,
    extensions: arrayOr(capabilities.extensions)
      .filter(isObject)
      .filter(({ uri }) => textOr(uri))
      .map(({ uri, description, required, params }) => ({
        uri,
        description: textOr(description),
        required: required === true || undefined,
        params: isObject(params) && !namesHiddenHost(params) ? params : undefined,
      })),
    skills: new Map(
      arrayOr(card.skills)
        .filter(isObject)
        .flatMap((skill) =>
          typeof skill.id === 'string' ? [[skill.id, describeSkill(skill.id, skill)] as const] : [],
        ),
    ),
  }
}
