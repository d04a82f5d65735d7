// Decides a held call through the approvals API, as the approvers' page does.
import { setTimeout as sleep } from 'node:timers/promises'
import type { Deployment } from './deployment.js'

const POLL_MS = 50

/** Waits until the last of these people has a request to decide, unless `answered` settles first. Then each tries. */
export async function approve(
  deployment: Deployment,
  people: string[],
  traceparent: string,
  answered: Promise<unknown>,
) {
  const ended = answered.then(
    () => true,
    () => true,
  )
  while (!(await Promise.race([ended, sleep(POLL_MS, false)]))) {
    const listed = await deployment.asApprover(people.at(-1) ?? '', '/approvals')
    const { approvals: [request] = [] } = (await listed.json()) as { approvals?: { id: string }[] }
    if (!request) continue
    for (const person of people) {
      const reply = await deployment.asApprover(person, `/approvals/${request.id}`, {
        method: 'POST',
        headers: { 'content-type': 'application/json', traceparent },
        body: JSON.stringify({ decision: 'approve' }),
      })
      await reply.body?.cancel()
    }
    return
  }
}
