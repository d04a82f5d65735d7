import { execFileSync } from 'node:child_process'
import type { SourceFile } from '../core/files/yaml-file.js'
import { quote } from '../core/text.js'
import { isSkippedFolder, MAX_SUSPECT_BYTES, standingOf, withStanding } from '../policy/file-names.js'

const LINK = '120000'
const SUBMODULE = '160000'

const git = (...words: string[]) => execFileSync('git', words, { maxBuffer: 256 * 1024 * 1024, stdio: 'pipe' })

/** What `readPolicyFiles` would give for `REVISION:PATH`, were it checked out. */
export function filesInGit(object: string, written: string): SourceFile[] {
  let id: string
  try {
    id = git('rev-parse', '--verify', '--end-of-options', object).toString().trim()
  } catch {
    throw new Error(`${quote(written)} is not a path, and git has nothing at ${quote(object)}`)
  }
  if (git('cat-file', '-t', id).toString().trim() === 'blob') {
    // With a slash before it, the revision is no part of the file's name, which may be a tenant's.
    return [{ name: object.replace(/:(?=[^/:]*$)/, ':./'), bytes: git('cat-file', 'blob', id) }]
  }

  const entries = git('ls-tree', '-z', '-r', '--long', '--full-tree', id)
    .toString()
    .split('\0')
    .flatMap((line) => {
      const [, mode, blob, size, path] = /^(\d+) \w+ (\w+) +(\S+)\t(.*)$/s.exec(line) ?? []
      return blob && path ? [{ mode, blob, size: Number(size), path }] : []
    })
  const paths = new Set(entries.map(({ path }) => path))
  const files = entries.flatMap(({ mode, blob, size, path }) => {
    const folders = path.split('/')
    const base = folders.pop() ?? ''
    if (folders.some(isSkippedFolder)) return []
    const name = `${object}/${path}`
    const isNested = folders.length > 0
    const standing = standingOf(base, isNested, (other) => paths.has([...folders, other].join('/')))
    if (mode === LINK || mode === SUBMODULE) {
      if (standing === 'other' || standing === 'unlikely' || isSkippedFolder(base)) return []
      const kind = mode === LINK ? 'a symbolic link' : 'a submodule'
      throw new Error(`${name} is ${kind}: check that revision out, and give its folder`)
    }
    if (standing === 'other' || (standing !== 'read' && standing !== 'stray' && size > MAX_SUSPECT_BYTES)) return []
    return withStanding({ name, bytes: git('cat-file', 'blob', blob) }, standing, isNested)
  })
  if (files.length === 0) throw new Error(`${object} holds no .yaml, .yml or .json file`)
  return files
}
