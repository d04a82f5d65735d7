// Finds a call's approval request, or opens one.
import { randomUUID } from 'node:crypto'
import type { Listed } from '../../chain/approval-index.js'
import type { Stored } from '../../chain/approvals.js'
import type { ApprovalsConfig } from '../../config/approvals-schema.js'
import { unique } from '../../core/collections.js'
import { Refusal } from '../../core/refusal.js'
import type { Services } from '../services.js'
import type { Asking } from './asking.js'

/** A shared agent, or an app that many people use, may have the open requests of this many origins. */
const ORIGINS = 20
const RETRY_SECONDS = 60

const TOO_MANY = new Refusal('rate_limited', {
  retryAfter: RETRY_SECONDS,
  message: 'This caller has too many open approval requests.',
  detail: 'the caller has as many open approval requests as approvals.maxOpen allows',
})

export async function joinRequest(
  services: Services,
  config: ApprovalsConfig,
  asking: Asking,
  rules: readonly string[],
): Promise<Stored | Refusal> {
  const { requests } = services.approvals
  for (;;) {
    const stored = await requests.get(asking.about.key)
    const next = await (stored
      ? complete(services, config, asking, stored, rules)
      : open(services, config, asking, rules))
    if (next) return next
  }
}

/** The record comes first, so that of several calls at once only one makes the request. */
async function open(services: Services, config: ApprovalsConfig, asking: Asking, rules: readonly string[]) {
  const createdAt = Date.now()
  const times = { createdAt, expiresAt: createdAt + config.expires }
  const request = { ...asking.about, ...times, id: randomUUID(), rules, approvals: [], isListed: false }
  const stored = await services.approvals.requests.replace(undefined, request)
  return stored && complete(services, config, asking, stored, rules)
}

/**
 * Does what is left of opening a request, as after a crash, and adds any rule that has come to apply. Undefined if the
 * record changed meanwhile.
 */
async function complete(
  { approvals: { requests, notifier }, metrics }: Services,
  { maxOpen, notify }: ApprovalsConfig,
  asking: Asking,
  stored: Stored,
  needed: readonly string[],
): Promise<Stored | Refusal | undefined> {
  const { request } = stored
  const rules = unique([...request.rules, ...needed])
  if (request.rejection || (request.isListed && rules.length === request.rules.length)) return stored
  if (request.isListed) return requests.replace(stored, { ...request, rules })

  const { id, key, owner, account, createdAt, expiresAt } = request
  const entry = {
    id,
    key,
    owner,
    account,
    createdAt,
    expiresAt,
    notifyAt: notify === undefined ? undefined : createdAt,
  }
  const hasRoom = (others: readonly Listed[]) =>
    others.length < maxOpen * ORIGINS && others.filter((other) => other.owner === owner).length < maxOpen
  if (!(await requests.index.add(entry, hasRoom))) {
    await requests.discard(stored)
    return TOO_MANY
  }
  await requests.putContent(request, asking.shown())
  const listed = await requests.replace(stored, { ...request, rules, isListed: true })
  if (listed) {
    metrics.approvals.inc({ target: request.target, event: 'opened' })
    notifier.sweep()
  } else {
    // If it ended meanwhile, this call has just put back its content and its entry.
    const latest = (await requests.get(key))?.request
    if (latest?.id !== id || latest.rejection) await requests.close(request)
  }
  return listed
}
