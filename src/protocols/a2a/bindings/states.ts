import { type JsonObject, objectOr } from '../../../core/json.js'

/** In the order of their numbers. */
export const STATES = 'UNSPECIFIED SUBMITTED WORKING COMPLETED FAILED CANCELED INPUT_REQUIRED REJECTED AUTH_REQUIRED'
  .split(' ')
  .map((state) => `TASK_STATE_${state}`)

/** ProtoJSON may write a state as its number. */
export const stateName = (state: unknown) => (typeof state === 'number' ? STATES[state] : state)

// 0.3 writes them bare and in lower case, and its proto spells CANCELLED.
const TERMINAL = /^(?:TASK_STATE_)?(?:COMPLETED|FAILED|CANCELL?ED|REJECTED)$/i

/** Whether a task or a status update, in any JSON form, says that the task is over. */
export function isTerminal({ status }: JsonObject): boolean {
  const name = stateName(objectOr(status).state)
  return typeof name === 'string' && TERMINAL.test(name)
}
