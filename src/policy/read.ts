import { readdir, realpath, stat } from 'node:fs/promises'
import { join } from 'node:path'
import { compareText } from '../core/collections.js'
import { readFiles, readInTurn } from '../core/files/reloading.js'
import type { SourceFile } from '../core/files/yaml-file.js'
import { errorMessage } from '../core/text.js'
import { isSkippedFolder, MAX_SUSPECT_BYTES, type Standing, standingOf, withStanding } from './file-names.js'

/** The folder is searched at every poll, and a link may lead anywhere. */
const MAX_NESTED_ENTRIES = 5000

const faulty = (name: string, message: string, fix: string): SourceFile => ({
  name,
  bytes: new Uint8Array(),
  fault: { message, fix },
})

const unopened = (name: string, error: unknown) =>
  faulty(name, `this cannot be read: ${errorMessage(error)}`, 'make it readable, or remove it')

/**
 * One file, or the policy files directly inside a folder. Those that someone may think are read, but are not,
 * come with a `fault`, so that no caller can compile the policy without hearing of them.
 */
export async function readPolicyFiles(path: string): Promise<SourceFile[]> {
  if (!(await stat(path)).isDirectory()) return readFiles([path])
  const files: SourceFile[] = []
  // By real path: a link may lead in a circle, or to a file that is read under another name.
  const seen = new Set([await realpath(path)])
  const folders = [path]
  let nestedEntries = 0

  for (const folder of folders) {
    const isNested = folder !== path
    const listed = await readdir(folder).catch((error: unknown) => {
      if (!isNested) throw error
      files.push(unopened(folder, error))
      return []
    })
    if (isNested) nestedEntries += listed.length
    if (nestedEntries > MAX_NESTED_ENTRIES) {
      files.push(faulty(folder, 'the sub-folders hold too much to search', 'give the policy a folder of its own'))
      break
    }
    const names = new Set(listed)
    const found = await Promise.all(
      listed.sort(compareText).map((base) =>
        inspect(
          folder,
          base,
          isNested,
          standingOf(base, isNested, (other) => names.has(other)),
        ),
      ),
    )
    for (const one of found) if (one?.isRead) seen.add(one.real)
    for (const one of found) {
      if (!one || (!one.isRead && seen.has(one.real))) continue
      seen.add(one.real)
      if (one.file) files.push(one.file)
      else folders.push(one.name)
    }
  }
  if (files.length === 0) throw new Error(`${path} holds no .yaml, .yml or .json file`)
  return files
}

/** A file that matters, or a folder to search. */
async function inspect(folder: string, base: string, isNested: boolean, standing: Standing) {
  const name = join(folder, base)
  const isRead = standing === 'read'
  const isMeant = isRead || standing === 'stray'
  try {
    const [found, real] = await Promise.all([stat(name), realpath(name)])
    if (found.isDirectory()) {
      // A volume's lost+found is closed to all but root.
      return isSkippedFolder(base) || base === 'lost+found' ? undefined : { name, real, isRead: false }
    }
    if (!found.isFile()) throw new Error('it is not a regular file')
    if (!isMeant && (standing === 'other' || found.size > MAX_SUSPECT_BYTES)) return undefined
    const [file] = withStanding({ name, bytes: await readInTurn(name) }, standing, isNested)
    return file && { name, real, isRead, file }
  } catch (error) {
    return isMeant ? { name, real: name, isRead, file: unopened(name, error) } : undefined
  }
}
