import { arrayOr, isObject, type JsonObject, objectOr } from '../../core/json.js'
import type { Skill } from '../../policy/model.js'
import { findResource, findTemplate, PROMPT, toolId } from '../../policy/resources.js'
import { REVISIONS, TASKS_EXTENSION } from './methods.js'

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
export function filterMessage(message: JsonObject, usable: () => Usable): 'same' | 'edited' | 'withheld' {
  if (message.method === 'notifications/resources/updated') {
    return findResource(usable().values(), String(objectOr(message.params).uri)) ? 'same' : 'withheld'
  }
  const { result } = message
  if (!isObject(result)) return 'same'

  const lists = Object.entries(LISTS).filter(([field]) => field in result)
  for (const [field, isUsable] of lists) {
    const allowed = usable()
    result[field] = arrayOr(result[field]).filter((entry) => isObject(entry) && isUsable(allowed, entry))
  }
  // What one caller may see must not be served to another from a shared cache.
  if ('cacheScope' in result) result.cacheScope = 'private'
  if (isObject(result.capabilities)) {
    delete result.capabilities.tasks
    delete objectOr(result.capabilities.extensions)[TASKS_EXTENSION]
    if (result.supportedVersions) result.supportedVersions = arrayOr(result.supportedVersions).filter(isKnownRevision)
  }
  return lists.length > 0 || 'cacheScope' in result || 'capabilities' in result ? 'edited' : 'same'
}

const isKnownRevision = (revision: unknown) => REVISIONS.includes(String(revision))
