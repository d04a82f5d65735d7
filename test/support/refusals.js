import { status } from '@grpc/grpc-js'
import { expect } from 'vitest'

const statuses = {
  bad_request: [400],
  unauthenticated: [401],
  not_found: [404],
  too_large: [413],
  rate_limited: [429],
  upstream_failed: [502, 504],
  unavailable: [503],
  task_not_found: [404],
}

const grpcCodes = {
  bad_request: [status.INVALID_ARGUMENT, status.FAILED_PRECONDITION, status.UNIMPLEMENTED],
  unauthenticated: [status.UNAUTHENTICATED],
  not_found: [status.NOT_FOUND],
  too_large: [status.RESOURCE_EXHAUSTED],
  rate_limited: [status.RESOURCE_EXHAUSTED],
  upstream_failed: [status.UNAVAILABLE, status.DEADLINE_EXCEEDED],
  unavailable: [status.UNAVAILABLE],
  task_not_found: [status.NOT_FOUND],
}

/**
 * Runs a call from an official client or a raw caller, and proves that it was refused for this reason,
 * that the audit log says so, and that nothing reached any agent. Gives the refusal, with its audit `record`.
 */
export async function expectRefusal(world, reason, call) {
  const before = world.requestCount()
  const refusal = await call().catch((error) => error)

  expect(refusal?.reason, refusal?.text ?? refusal?.message ?? 'the call went through').toBe(reason)
  // JSON-RPC carries many refusals under 200. Each protocol's own tests say which.
  if (refusal.status !== undefined) expect([200, ...(statuses[reason] ?? [403])]).toContain(refusal.status)
  if (refusal.grpcCode !== undefined)
    expect(grpcCodes[reason] ?? [status.PERMISSION_DENIED]).toContain(refusal.grpcCode)
  refusal.record = await world.audit.find(refusal.decision)
  expect(refusal.record).toMatchObject({ decision: 'deny', reason })
  expect(world.requestCount(), 'requests that reached an agent').toBe(before)
  return refusal
}
