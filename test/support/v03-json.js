// Tests speak A2A 1.0 JSON. These functions turn as much of it as they use into the 0.3 SDK's objects, and back.

const kinds = { task: 'task', message: 'message', statusUpdate: 'status-update', artifactUpdate: 'artifact-update' }
const defined = (object) => Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined))

const partToV03 = (part) => ({ kind: 'text' in part ? 'text' : 'data', ...part })

function toV03({ role, parts, status, artifact, ...rest }) {
  return defined({
    ...rest,
    role: role?.replace('ROLE_', '').toLowerCase(),
    parts: parts?.map(partToV03),
    status: status && { ...status, state: status.state.replace('TASK_STATE_', '').replace('_', '-').toLowerCase() },
    artifact: artifact && toV03(artifact),
  })
}

export const messageToV03 = (message) => ({ kind: 'message', ...toV03(message) })

export function eventToV03(event) {
  const [[key, value]] = Object.entries(event)
  const final = key === 'statusUpdate' ? value.status.state !== 'TASK_STATE_WORKING' : undefined
  return defined({ kind: kinds[key], ...toV03(value), final })
}

export function fromV03({ kind: _, role, parts, status, artifact, artifacts, history, ...rest }) {
  return defined({
    ...rest,
    role: role && `ROLE_${role.toUpperCase()}`,
    parts: parts?.map(fromV03),
    status: status && { ...status, state: `TASK_STATE_${status.state.replace('-', '_').toUpperCase()}` },
    artifact: artifact && fromV03(artifact),
    artifacts: artifacts?.map(fromV03),
    history: history?.map(fromV03),
  })
}

export const eventFromV03 = (event) => ({
  [Object.keys(kinds).find((key) => kinds[key] === event.kind)]: fromV03(event),
})
