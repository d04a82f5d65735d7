import { arrayOr, isObject, type JsonObject, objectOr } from '../../core/json.js'
import type { Skill } from '../../policy/model.js'
import { findResource, findTemplate, PROMPT, toolId } from '../../policy/resources.js'
import { narrowOffer } from './revisions.js'
import { isToolResult } from './task-ids.js'

export type Verdict = 'same' | 'edited' | 'withheld'

type Usable = ReadonlyMap<string, Skill>

const LISTS: Record<string, (usable: Usable, entry: JsonObject) => unknown> = {
  tools: (usable, { name }) => typeof name === 'string' && usable.has(toolId(name)),
  prompts: (usable, { name }) => typeof name === 'string' && usable.has(PROMPT + name),
  resources: (usable, { uri }) => findResource(usable.values(), String(uri)),
  resourceTemplates: (usable, { uriTemplate }) => findTemplate(usable.values(), String(uriTemplate)),
}

/**
 * Cuts a server's message down to what the caller may use. It goes by the message's own shape and not by the
 * request, since a resumed stream replays the results of other requests.
 */
export function filterMessage(message: JsonObject, usable: () => Usable): Verdict {
  if (message.method === 'notifications/resources/updated') {
    return findResource(usable().values(), String(objectOr(message.params).uri)) ? 'same' : 'withheld'
  }
  const { result } = message
  const offers = narrowOffer(message)
  if (!isObject(result)) return offers ? 'edited' : 'same'

  const lists = Object.entries(LISTS).filter(([field]) => field in result && !isToolResult(result))
  for (const [field, isUsable] of lists) {
    const allowed = usable()
    result[field] = arrayOr(result[field]).filter((entry) => isObject(entry) && isUsable(allowed, entry))
  }
  // What one caller may see must not be served to another from a shared cache.
  if ('cacheScope' in result) result.cacheScope = 'private'
  return offers || lists.length > 0 || 'cacheScope' in result ? 'edited' : 'same'
}
