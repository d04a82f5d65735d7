import { arrayOr, isObject, isRaw, type JsonObject, objectOr } from '../../core/json.js'
import { filterInTurns } from '../../core/turns.js'
import { entryFor } from '../../policy/lookup.js'
import type { Party, Skill } from '../../policy/model.js'
import { findResource, findTemplate, PROMPT, RESOURCE, toolId, UNLISTED } from '../../policy/resources.js'
import { narrowOffer } from './revisions.js'

export type Verdict = 'same' | 'edited' | 'withheld'

/** The entries of a server that the caller may use. */
export interface Usable {
  readonly server: Party
  readonly skills: ReadonlySet<Skill>
}

function mayUse({ server, skills }: Usable, id: string): boolean {
  const entry = entryFor(server, id)
  return entry !== undefined && skills.has(entry)
}

const mayRead = (usable: Usable, find: typeof findResource, uri: unknown) =>
  find(usable.skills, String(uri)) !== undefined || mayUse(usable, RESOURCE + UNLISTED)

const LISTS: Record<string, (usable: Usable, entry: JsonObject) => unknown> = {
  tools: (usable, { name }) => typeof name === 'string' && mayUse(usable, toolId(name)),
  prompts: (usable, { name }) => typeof name === 'string' && mayUse(usable, PROMPT + name),
  resources: (usable, { uri }) => mayRead(usable, findResource, uri),
  resourceTemplates: (usable, { uriTemplate }) => mayRead(usable, findTemplate, uriTemplate),
}

/**
 * A tool's result may have members of any name beside its content. Gives the message with only those that MCP defines
 * for every result, or nothing if it is no such result. `mayBeTask` says that the client asked for a task.
 */
export function withoutToolMembers(message: JsonObject, mayBeTask: boolean): JsonObject | undefined {
  const { content, structuredContent, resultType, task, _meta } = objectOr(message.result)
  const isTask = resultType === 'task' || (mayBeTask && objectOr(task).taskId !== undefined)
  const hasContent = isRaw(content, 'list') || structuredContent !== undefined
  return hasContent && !isTask && !('method' in message) ? { result: { _meta } } : undefined
}

/**
 * Cuts a server's message down to what the caller may use. It goes by the message's own shape and not by the
 * request, since a resumed stream replays the results of other requests.
 */
export async function filterMessage(message: JsonObject, usable: () => Usable): Promise<Verdict> {
  const isUpdate = message.method === 'notifications/resources/updated'
  if (isUpdate && !mayRead(usable(), findResource, objectOr(message.params).uri)) return 'withheld'
  const { result } = message
  const offers = narrowOffer(message)
  if (!isObject(result)) return offers ? 'edited' : 'same'

  const lists = Object.entries(LISTS).filter(([field]) => field in result)
  for (const [field, isUsable] of lists) {
    const allowed = usable()
    result[field] = await filterInTurns(arrayOr(result[field]), (entry) => isObject(entry) && isUsable(allowed, entry))
  }
  const verdict = makePrivate(result)
  return offers || lists.length > 0 ? 'edited' : verdict
}

/** What one caller may see must not be served to another from a shared cache. */
export function makePrivate(result: JsonObject): Verdict {
  if (!('cacheScope' in result)) return 'same'
  result.cacheScope = 'private'
  return 'edited'
}
