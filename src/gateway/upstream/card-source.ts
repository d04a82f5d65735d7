import { readFile } from 'node:fs/promises'
import type { JSONWebKeySet } from 'jose'
import type { Current } from '../../core/files/reloading.js'
import { objectOr } from '../../core/json.js'
import type { Log } from '../../core/log.js'
import { HttpStatusError } from '../../core/net/fetch-json.js'
import { Refresher, repeat } from '../../core/net/refresher.js'
import { mapInParallel } from '../../core/parallel.js'
import { parseJwksFile } from '../../identity/signing-keys.js'
import type { Party, Policy } from '../../policy/model.js'
import { verifyCard } from '../../protocols/a2a/cards/signatures.js'
import { readUpstreamCard, type UpstreamCard } from '../../protocols/a2a/cards/upstream-card.js'
import type { Upstream } from './upstream.js'

const REFRESH_MS = 60_000
const RETRY_MS = 1000

export interface Drift {
  /** On the card but not in the policy: hidden from every caller. */
  readonly unlisted: readonly string[]
  /** In the policy but not on the card. */
  readonly unoffered: readonly string[]
}

/** The agents' own cards, kept fresh in the background. An agent that is down keeps its last good card. */
export class CardSource {
  readonly #cards = new Map<string, Refresher<UpstreamCard>>()
  readonly #reported = new Map<string, string>()

  constructor(
    upstreams: Iterable<Upstream>,
    private readonly policy: Current<Policy>,
    private readonly log: Log,
    signal: AbortSignal,
  ) {
    for (const upstream of upstreams) {
      const onError = (error: string) =>
        signal.aborted || log('warn', "cannot read an agent's card", { target: upstream.name, error })
      this.#cards.set(upstream.name, new Refresher(() => fetchCard(upstream), RETRY_MS, onError))
    }
    void this.refreshAll()
    repeat(REFRESH_MS, signal, () => this.refreshAll())
  }

  /** The card, or why there is none. */
  async get(target: string): Promise<UpstreamCard | string> {
    const card = this.#cards.get(target)
    if (card && !card.value) await this.refresh(target)
    return card?.value ?? card?.error ?? 'the card has not been read'
  }

  errorOf(target: string): string | undefined {
    return this.#cards.get(target)?.error
  }

  peek(target: string): UpstreamCard | undefined {
    return this.#cards.get(target)?.value
  }

  drift(): Map<string, Drift> {
    const drifts = new Map<string, Drift>()
    for (const agent of this.#agents()) {
      const drift = this.#drift(agent)
      if (drift) drifts.set(agent.name, drift)
    }
    return drifts
  }

  async refreshAll(): Promise<void> {
    await mapInParallel(this.#agents(), 8, ({ name }) => this.refresh(name))
  }

  async refresh(target: string): Promise<void> {
    await this.#cards.get(target)?.refresh()
    const agent = this.policy.current.parties.get(target)
    const drift = agent && this.#drift(agent)
    if (!drift || this.#reported.get(target) === JSON.stringify(drift)) return
    this.#reported.set(target, JSON.stringify(drift))
    if (drift.unlisted.length + drift.unoffered.length > 0) {
      this.log('warn', "an agent's card and the policy list different skills", { target, ...drift })
    }
  }

  #agents(): Party[] {
    return [...this.#cards.keys()].flatMap((name) => {
      const party = this.policy.current.parties.get(name)
      return party?.kind === 'agent' ? [party] : []
    })
  }

  #drift({ name, skills }: Party): Drift | undefined {
    const offered = this.#cards.get(name)?.value?.skills
    if (!offered) return undefined
    return {
      unlisted: [...offered.keys()].filter((id) => !skills.has(id)),
      unoffered: [...skills.keys()].filter((id) => !offered.has(id)),
    }
  }
}

async function fetchCard(upstream: Upstream): Promise<UpstreamCard> {
  const { cardUrl, cardKeys, restUrl, grpcUrl } = upstream.config
  const read = (url: URL) => upstream.fetchJson(url, { 'a2a-version': '1.0' })
  const url = new URL(cardUrl ?? '/.well-known/agent-card.json', upstream.url)
  const card = await read(url).catch((error) => {
    if (cardUrl || !(error instanceof HttpStatusError && error.status === 404)) throw error
    return read(new URL('/.well-known/agent.json', upstream.url))
  })
  if (cardKeys) await verifyCard(objectOr(card), await readPinnedKeys(cardKeys))
  const ownHosts = [upstream.url, url, restUrl, grpcUrl].flatMap((own) => (own ? [new URL(own).hostname] : []))
  return readUpstreamCard(card, ownHosts)
}

async function readPinnedKeys(path: string): Promise<JSONWebKeySet> {
  const keys = parseJwksFile({ name: path, bytes: await readFile(path) })
  return { keys: [...keys.values()].map(({ jwk }) => jwk) }
}
