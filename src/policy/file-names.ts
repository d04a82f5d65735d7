// What a file's name says: whether it is read, whether it was meant to be, and whose it is.
import type { SourceFile } from '../core/files/yaml-file.js'

const EXTENSION = /\.(?:ya?ml|json)$/i
const NEAR_MISS = /\.(?:ya?ml|json)[^a-z0-9]|\.(?:ya?mll|ymal|yalm|yam|json[c5]|jsno)$/i
const EDITORS_OWN = /~$|^#.*#$|^\.[#_]|\.(?:sw[a-p]|swx|kate-swp)$|___jb_\w+___$/
/** A backup, signature or the like, while the file that it belongs to is beside it. */
const COMPANION = /\.(?:bak|backup|orig|old|rej|save|tmp|sig|asc|sha256|license)$/i
const PROSE = /^(?:readme|changelog|codeowners|licen[cs]e)\b|\.(?:md|mdx|rst|adoc|html?)$/i
/** Never opened: closing a store's lock file would release the lock. */
const DATA = /\.(?:pem|crt|key|jsonl|log|mdb)$|lock$/i
const POLICY_TEXT =
  /^\ufeff?(?:\s*\{\s*)?["']?(?:deny|never|allow|require|agents|mcpServers|entitlements|rateLimits)["']?:/m

const baseName = (path: string) => /[^/\\]*$/.exec(path)?.[0] ?? ''

const isHidden = (name: string) => /^[.#~]/.test(name)

/** Hidden folders include `.git` and a mounted ConfigMap's own. */
export const isSkippedFolder = (name: string) => name.startsWith('.') || name === 'examples'

/** A file with no telling name is opened only if it is smaller than this. */
export const MAX_SUSPECT_BYTES = 256 * 1024

/** `stray` is an error by its name alone, and `suspect` is one if it holds a policy. */
export type Standing = 'read' | 'stray' | 'suspect' | 'other'

export function standingOf(name: string, isNested: boolean, isBeside: (name: string) => boolean): Standing {
  if (EDITORS_OWN.test(name) || (COMPANION.test(name) && isBeside(name.replace(COMPANION, '')))) return 'other'
  // Such as .gitlab-ci.yml.
  if (isHidden(name)) return EXTENSION.test(name) ? 'suspect' : 'other'
  if (EXTENSION.test(name)) return isNested ? 'stray' : 'read'
  if (NEAR_MISS.test(name)) return 'stray'
  return PROSE.test(name) || DATA.test(name) ? 'other' : 'suspect'
}

/** The file as the compiler is to get it: with a fault if it will not count, or not at all if nobody meant it to. */
export function withStanding(file: SourceFile, standing: Standing, isNested: boolean): SourceFile[] {
  if (standing === 'read') return [file]
  if (standing !== 'stray' && !POLICY_TEXT.test(Buffer.from(file.bytes).toString())) return []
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
export const tenantInName = (path: string) => /^[.#~]?(.*)\.tenant(?![a-z0-9])/i.exec(baseName(path))?.[1]

export const isTenantFileName = (path: string) => /\.tenant\.(?:ya?ml|json)$/i.test(path)

export const tenantFileName = (tenant: string, path: string) =>
  `${tenant}.tenant${EXTENSION.exec(path)?.[0] ?? '.yaml'}`
