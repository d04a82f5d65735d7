import { compareText } from '../../core/collections.js'
import { type JsonObject, objectOr, textOr } from '../../core/json.js'
import { isId } from '../http/shape.js'
import { STATES, stateName } from './bindings/states.js'

/** A place in the order of a list: latest status first. */
export interface Position {
  readonly time: number
  readonly id: string
}

/** What it takes to order and filter a task. It is small, and holds nothing of the reply that it came from. */
export interface Summary extends Position {
  readonly contextId: string | undefined
  readonly state: string | undefined
}

export const latestFirst = (a: Position, b: Position) => b.time - a.time || compareText(b.id, a.id)

export const follows = (position: Position, after: Position | undefined) => !after || latestFirst(position, after) > 0

export const statusTime = (task: JsonObject) => Date.parse(textOr(objectOr(task.status).timestamp) ?? '') || 0

export function summaryOf(id: string, task: JsonObject): Summary {
  const state = stateName(objectOr(task.status).state)
  const contextId = isId(task.contextId) ? task.contextId : undefined
  return { id, time: statusTime(task), contextId, state: STATES.find((known) => known === state) }
}

function wantedState({ status }: JsonObject) {
  const state = stateName(status)
  return state === STATES[0] ? undefined : state
}

/** Whether a list has a filter that only the agent can apply. */
export const filtersByStatus = (params: JsonObject) => Boolean(wantedState(params) || params.statusTimestampAfter)

export function passes({ state, contextId, time }: Summary, params: JsonObject): boolean {
  const wanted = wantedState(params)
  if (wanted && state !== wanted) return false
  if (params.contextId && contextId !== params.contextId) return false
  return !params.statusTimestampAfter || time >= Date.parse(String(params.statusTimestampAfter))
}
