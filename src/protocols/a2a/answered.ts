import { objectOr } from '../../core/json.js'
import { type Answered, isInterrupted, taskState } from '../answered.js'
import type { Subject } from './bindings/dialect.js'
import { isTerminal, stateName } from './bindings/states.js'

export function answeredBy({ kind, object }: Subject): Answered {
  if (kind === 'message') return { result: 'message', isFinal: true }
  // An artifact's update has no status.
  const state = object.status ? taskState(stateName(objectOr(object.status).state)) : undefined
  // A follow-up's stream may begin with its task as it stood, still waiting for this very message.
  return { result: 'task', state, isFinal: isTerminal(object) || (kind !== 'task' && isInterrupted(state)) }
}
