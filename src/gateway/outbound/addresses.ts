// Cards and the directory, as an agent behind the outbound listener needs them.
import { arrayOr, type JsonObject, objectOr } from '../../core/json.js'

const CARD_PATH = /^(?:\/\.well-known\/agent(?:-card)?\.json|(?:\/(?!tasks\/)[\w.-]+)?\/(?:extendedAgentCard|card))$/
const CARD_METHODS: unknown[] = ['GetExtendedAgentCard', 'agent/getAuthenticatedExtendedCard']

/** `rest` is the path below the agent's own. */
export const isCardPath = (rest: string) => CARD_PATH.test(rest)

/** Whether this is the body of a JSON-RPC call for the extended card. */
export function asksForCard(body: Buffer): boolean {
  if (!body.includes('Extended')) return false
  try {
    return CARD_METHODS.includes(JSON.parse(new TextDecoder().decode(body)).method)
  } catch {
    return false
  }
}

const withoutDemands = ({ security: _, securityRequirements: __, ...rest }: JsonObject) => rest

/**
 * The card with `base` for each address. The listener holds the credentials and speaks no gRPC, and the signature
 * was for the card as it came. Throws if no interface is left.
 */
export function localCard(written: unknown, base: string): JsonObject {
  const { signatures: _, securitySchemes: __, ...card } = withoutDemands(objectOr(written))
  // As on the gateway's own cards, JSON-RPC has the slash and REST does not.
  const urlFor = (transport: unknown) => (transport === 'JSONRPC' ? `${base}/` : base)
  const local = (interfaces: unknown, key: string) =>
    arrayOr(interfaces)
      .map(objectOr)
      .filter((one) => one[key] !== 'GRPC')
      .map((one) => ({ ...one, url: urlFor(one[key]) }))
  const supportedInterfaces = local(card.supportedInterfaces, 'protocolBinding')
  if (supportedInterfaces.length === 0) throw new Error('the card lists neither JSON-RPC nor HTTP+JSON')
  return {
    ...card,
    supportedInterfaces,
    ...(card.url !== undefined && {
      url: urlFor(card.preferredTransport),
      additionalInterfaces: local(card.additionalInterfaces, 'transport'),
    }),
    skills: arrayOr(card.skills).map(objectOr).map(withoutDemands),
  }
}

/** A JSON-RPC answer that holds a card, or an error. */
export function localCardResult(written: unknown, base: string): JsonObject {
  const answer = objectOr(written)
  return answer.result ? { ...answer, result: localCard(answer.result, base) } : answer
}

/** The listener serves each target by its name, whatever `path` it has at its gateway. */
export function localDirectory(written: unknown, listener: string): JsonObject {
  const directory = objectOr(written)
  const listed = (key: string) => arrayOr(directory[key]).map(objectOr)
  return {
    ...directory,
    agents: listed('agents').map((agent) => {
      const url = `${listener}/agents/${agent.name}/`
      return { ...agent, url, cardUrl: `${url}.well-known/agent-card.json` }
    }),
    mcpServers: listed('mcpServers').map((server) => ({ ...server, url: `${listener}/mcp/${server.name}` })),
  }
}
