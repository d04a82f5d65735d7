import { randomUUID } from 'node:crypto'

/** A caller's message in A2A 1.0 JSON. The text tells a test agent what to do: see script.js. */
export function message(skill, { text = 'hello', data, metadata, ...fields } = {}) {
  return {
    messageId: randomUUID(),
    role: 'ROLE_USER',
    parts: data === undefined ? [{ text }] : [{ text }, { data }],
    metadata: skill === undefined ? metadata : { skillId: skill, ...metadata },
    ...fields,
  }
}

export const order = (amount = 10, fields = {}) => message('place-order', { data: { amount }, ...fields })

/** A task's or a stream event's state, as in `INPUT_REQUIRED`. */
export const stateOf = (item) => (item.task ?? item.statusUpdate ?? item).status?.state.replace('TASK_STATE_', '')

export const skillsOf = (card) => (card.skills ?? []).map((skill) => skill.id).sort()

export async function collect(events) {
  const all = []
  for await (const event of events) all.push(event)
  return all
}

/** Opens a stream on a task that keeps working, and reads its first event. */
export async function hold(client, skill = 'check-stock') {
  const events = client.stream(message(skill, { text: 'hold' }))
  return { events, id: (await events.next()).value.task.id }
}
