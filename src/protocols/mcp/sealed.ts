// A server's event ids and task cursors reach the client sealed, so that nobody can guess or read another's.
import { malformed, type Refusal } from '../../core/refusal.js'
import type { OwnerRecord } from '../../store/store.js'
import type { Scope } from '../protocol.js'

/** What a stream is for, which each of its event ids carries to the request that resumes it. */
export interface StreamPurpose {
  /** Whose tasks it is about. */
  readonly owner?: string | undefined
  /** The record for the task that its call may make. */
  readonly newTask?: OwnerRecord | undefined
  /** Its call is answered with a tool's result. */
  readonly ofTool?: true | undefined
  /** The chain of its call, whose marks go to whoever resumes it. */
  readonly chainId?: string | undefined
}

export interface Resumption extends StreamPurpose {
  /** The server's own id for the event. */
  readonly id: string
}

const eventBinding = ({ target }: Scope, session: string) => `event/1 ${target.name} ${session}`
const cursorBinding = ({ target, owner }: Scope) => `task-cursor/1 ${target.name} ${owner.key}`

export const sealEventId = (
  scope: Scope,
  session: string,
  id: string,
  { owner, newTask, ofTool, chainId }: StreamPurpose,
) =>
  scope.keys.current.seal(
    eventBinding(scope, session),
    owner || ofTool || chainId ? { id, owner, newTask, ofTool, chainId } : id,
    Date.now(),
  )

export function openEventId(scope: Scope, session: string, sealed: string): Resumption | Refusal {
  const opened = scope.keys.current.open<string | Resumption>(eventBinding(scope, session), sealed)
  if (opened === undefined) return malformed('envelope', 'Last-Event-ID is not from this session.')
  if (typeof opened === 'string') return { id: opened }
  return scope.target.sharedSessions && opened.owner !== undefined && opened.owner !== scope.owner.key
    ? malformed('envelope', "Last-Event-ID is from a task's stream. Send a ticket for the task's origin.")
    : opened
}

/** The official servers' cursor is the id of a task, which may be someone else's. */
export const sealCursor = (scope: Scope, cursor: unknown) =>
  scope.keys.current.seal(cursorBinding(scope), cursor, Date.now())

export const openCursor = (scope: Scope, sealed: string): string | Refusal =>
  scope.keys.current.open<string>(cursorBinding(scope), sealed) ??
  malformed('params', 'params.cursor is not one that this list gave out.')
