import { readFile } from 'node:fs/promises'
import type { JSONWebKeySet } from 'jose'
import type { UpstreamConfig } from '../../config/schema.js'
import { objectOr } from '../../core/json.js'
import { parseJwksFile } from '../../identity/signing-keys.js'
import { locateCard } from '../../protocols/cards/locate.js'
import { verifyCard } from '../../protocols/cards/signatures.js'
import { readUpstreamCard, type UpstreamCard } from '../../protocols/cards/upstream-card.js'

export async function fetchCard(config: UpstreamConfig, read: (url: URL) => Promise<unknown>): Promise<UpstreamCard> {
  const { cardUrl, cardKeys, restUrl, grpcUrl } = config
  const { card, url } = cardUrl
    ? { card: await read(new URL(cardUrl)), url: cardUrl }
    : await locateCard([new URL(config.url), ...(restUrl ? [new URL(restUrl)] : [])], read)
  if (cardKeys) await verifyCard(objectOr(card), await readPinnedKeys(cardKeys))
  const ownHosts = [config.url, url, restUrl, grpcUrl].flatMap((own) => (own ? [new URL(own).hostname] : []))
  return readUpstreamCard(card, ownHosts)
}

async function readPinnedKeys(path: string): Promise<JSONWebKeySet> {
  const keys = parseJwksFile({ name: path, bytes: await readFile(path) })
  return { keys: [...keys.values()].map(({ jwk }) => jwk) }
}
