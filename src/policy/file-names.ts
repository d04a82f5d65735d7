// What a file's name says: whether it is read, whether it was meant to be, and whose it is.
import { salvageText } from '../core/files/salvage-text.js'
import type { SourceFile } from '../core/files/yaml-file.js'
import { holdsPolicy, isPolicy } from './policy-text.js'
import { isSlipOf } from './slips.js'

const EXTENSION = /\.(?:ya?ml|json)$/i
const NEAR_MISS = /\.(?:ya?ml|json)[^a-z0-9]|\.(?:ya?mll|ymal|yalm|yam|json[c5]|jsno)$/i
const EDITORS_OWN = /~$|^#.*#$|^\.[#_]|\.(?:sw[a-p]|swx|kate-swp)$|___jb_\w+___$/
/** A backup, signature or the like, while the file that it belongs to is beside it. */
const COMPANION = /\.(?:bak|backup|orig|old|rej|save|tmp|sig|asc|sha256|license)$/i
const PROSE = /^(?:readme|changelog|codeowners|licen[cs]e)\b|\.(?:md|mdx|rst|adoc|html?)$/i
const DATA = /\.(?:pem|crt|key|jsonl|log)$|lock$/i
/** These make a phrase with `-tenant`. */
const NO_TENANT = /(?:^|[._ -])(?:multi|cross|inter|intra|per|single|same|by|each|every|any|new|deny|block|stop)$/i

const baseName = (path: string) => /[^/\\]*$/.exec(path)?.[0] ?? ''

const isHidden = (name: string) => /^[.#~]/.test(name)

/** Hidden folders include `.git` and a mounted ConfigMap's own. */
export const isSkippedFolder = (name: string) => name.startsWith('.') || name === 'examples'

/** A file with no telling name is opened only if it is smaller than this. */
export const MAX_SUSPECT_BYTES = 256 * 1024

/** `stray` is an error by its name alone, `suspect` if it holds a policy, and `unlikely` if it holds nothing else. */
export type Standing = 'read' | 'stray' | 'suspect' | 'unlikely' | 'other'

export function standingOf(name: string, isNested: boolean, isBeside: (name: string) => boolean): Standing {
  if (EDITORS_OWN.test(name) || (COMPANION.test(name) && isBeside(name.replace(COMPANION, '')))) return 'other'
  // Never opened: closing a store's lock file would release the lock.
  if (/\.mdb$/i.test(name) || (name.endsWith('-lock') && isBeside(name.replace(/-lock$/, '')))) return 'other'
  // Such as .gitlab-ci.yml.
  if (isHidden(name)) return EXTENSION.test(name) ? 'suspect' : 'unlikely'
  if (EXTENSION.test(name)) return isNested ? 'stray' : 'read'
  if (NEAR_MISS.test(name)) return 'stray'
  return PROSE.test(name) || DATA.test(name) ? 'unlikely' : 'suspect'
}

/** The file as the compiler is to get it: with a fault if it will not count, or not at all if nobody meant it to. */
export function withStanding(file: SourceFile, standing: Standing, isNested: boolean): SourceFile[] {
  if (standing === 'read') return [file]
  if (standing !== 'stray' && !(standing === 'suspect' ? holdsPolicy : isPolicy)(salvageText(file.bytes))) return []
  const fault = isNested
    ? {
        message: 'this file is in a sub-folder, so it is not read',
        fix: 'move it up beside the others, or into a folder that is hidden or named examples',
      }
    : {
        message: 'this looks like a policy file, but its name keeps it from being read',
        fix: 'give it a name that starts with a letter and ends in .yaml, .yml or .json, or move it out of the folder',
      }
  return [{ ...file, fault }]
}

/** The NAME of `NAME.tenant.yaml`. Near misses count, so that a copy of a tenant file never becomes a root file. */
export function tenantInName(path: string): string | undefined {
  const name = baseName(path).replace(/^[.#~]/, '')
  const exact = /^(.*)\.tenant(?![a-z0-9])/i.exec(name)?.[1]
  if (exact !== undefined) return exact
  const [, tenant = '', mark, word = ''] = /^(.+)([._ -])([a-z]+)\.(?:ya?ml|json)(?![a-z0-9])/i.exec(name) ?? []
  const isPhrase = mark !== '.' && (/^tenants$/i.test(word) || NO_TENANT.test(tenant))
  return isSlipOf('tenant', word) && !isPhrase ? tenant : undefined
}

export const isTenantFileName = (path: string) => /\.tenant$/.test(path.replace(EXTENSION, '')) && EXTENSION.test(path)

export const tenantFileName = (tenant: string, path: string) =>
  `${tenant}.tenant${EXTENSION.exec(path)?.[0] ?? '.yaml'}`
