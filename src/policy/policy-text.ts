// Whether a file that is not read holds a policy.
import { readPlainYaml } from '../core/files/plain-yaml.js'
import { isObject } from '../core/json.js'

const SECTIONS = ['deny', 'never', 'allow', 'require', 'agents', 'mcpServers', 'entitlements', 'rateLimits']
const SECTION = `["']?(?:${SECTIONS.join('|')})["']? *:`
/** Other tools' files have a list under `require`. */
const NOT_A_LIST = '(?!require: *\\n *- )'
const STARTS_LINE = new RegExp(`^(?: *\\{ *)?${NOT_A_LIST}${SECTION}`, 'm')
const OPENS_MAPPING = new RegExp(`^${NOT_A_LIST}${SECTION} *(?:$|[{#])`, 'm')
const STARTS_AS_JSON = new RegExp(`^\\s*\\{\\s*(?:["']?(?:version|\\$schema|tenants?)["']? *:|${SECTION})`)
const IN_JSON = new RegExp(`[{,]\\s*${SECTION}\\s*\\{`)
/** An unindented line that is no key, comment or part of a list. */
const PROSE_LINE = /^(?![\s#\]}-]|$|["']?[\w$-]+["']? *:)/m
const ONE_FENCE = /^```\w*\n([^`]*)```$/

/** The whole text is a policy, though perhaps one with a mistake. Prose with examples is not. */
export function isPolicy(whole: string): boolean {
  const text = ONE_FENCE.exec(whole.trim())?.[1] ?? whole
  if (!SECTIONS.some((key) => text.includes(key))) return false
  if (STARTS_AS_JSON.test(text) && IN_JSON.test(text)) return true
  if (OPENS_MAPPING.test(text) && !PROSE_LINE.test(text)) return true
  // Under headings alone, an indented block is Markdown's example.
  if (/^#.*\n+ {4}/m.test(text)) return false
  const data = readPlainYaml(text.replaceAll('\t', ' '))?.data
  return isObject(data) && SECTIONS.some((key) => isObject(data[key]))
}

export const holdsPolicy = (text: string) => STARTS_LINE.test(text) || isPolicy(text)
