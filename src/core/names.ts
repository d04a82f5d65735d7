const SEGMENT = '[A-Za-z0-9][A-Za-z0-9._-]{0,62}'

export const SIMPLE_NAME = new RegExp(`^${SEGMENT}$`)
export const AGENT_NAME = new RegExp(`^${SEGMENT}/${SEGMENT}$`)

export const tenantOf = (name: string) => name.slice(0, name.indexOf('/'))

/** Splits `tenant/agent/skill`. Only the skill may hold further slashes. */
export function splitName(name: string): { agent: string; skill: string | undefined } {
  const cut = name.indexOf('/', name.indexOf('/') + 1)
  return cut === -1 ? { agent: name, skill: undefined } : { agent: name.slice(0, cut), skill: name.slice(cut + 1) }
}
