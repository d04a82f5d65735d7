import { createHash } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { errorMessage } from '../text.js'
import type { SourceFile } from './yaml-file.js'

/** Polled by content, because file events miss a symlink swap. */
const POLL_MS = 400
const READS_AT_ONCE = 16

export interface Reloadable<T> {
  /** Names the thing in logs and metrics. */
  readonly what: string
  read(): Promise<SourceFile[]>
  /** Throws when the files cannot be used. */
  build(files: SourceFile[]): T | Promise<T>
  /** A failure may pass without a change to the files. */
  readonly retried?: boolean
  /** True when the same files would now be built otherwise. */
  isStale?(): boolean
}

export interface ReloadWatcher {
  readonly signal: AbortSignal
  report(what: string, error?: string): void
}

export interface Current<T> {
  readonly current: T
}

let reading = 0
const waiting: (() => void)[] = []

/** For a folder, which may hold more files than the process has descriptors in reserve. */
export async function readInTurn(name: string): Promise<Buffer> {
  if (reading < READS_AT_ONCE) reading++
  else await new Promise<void>((resolve) => waiting.push(resolve))
  try {
    return await readFile(name)
  } finally {
    const next = waiting.shift()
    if (next) next()
    else reading--
  }
}

export const readFiles = (paths: readonly string[]): Promise<SourceFile[]> =>
  Promise.all(paths.map(async (name) => ({ name, bytes: await readFile(name) })))

/** Loads now, throwing on failure, and then follows the files, keeping the last good value. */
export async function keepLoaded<T>(
  source: Reloadable<T>,
  watcher: ReloadWatcher,
  onChange?: (value: T) => void,
): Promise<Current<T>> {
  const first = await source.read()
  const holder: { current: T } = { current: await source.build(first) }
  follow(source, watcher, holder, fingerprint(first), onChange)
  return holder
}

/** Like `keepLoaded`, but has no value until the files can be used. */
export function followFiles<T>(
  source: Reloadable<T>,
  watcher: ReloadWatcher,
  onChange: (value: T) => void,
): Promise<Current<T | undefined>> {
  return keepLoaded(source, watcher, onChange).catch((error: unknown) => {
    watcher.report(source.what, errorMessage(error))
    const holder: { current: T | undefined } = { current: undefined }
    follow(source, watcher, holder, '', onChange)
    return holder
  })
}

/** Calls `apply` with each edit of a file that has been loaded. It may name files that are yet to come, so it is retried. */
export function followFile(
  what: string,
  loaded: SourceFile,
  watcher: ReloadWatcher,
  apply: (file: SourceFile) => Promise<void>,
): void {
  const build = ([file]: SourceFile[]) => apply(file as SourceFile)
  follow(
    { what, read: () => readFiles([loaded.name]), build, retried: true },
    watcher,
    { current: undefined },
    fingerprint([loaded]),
  )
}

function follow<T>(
  source: Reloadable<T>,
  watcher: ReloadWatcher,
  holder: { current: T | undefined },
  loaded: string,
  onChange?: (value: T) => void,
): void {
  let handled = loaded
  let previous = loaded
  let failure: string | undefined

  async function poll() {
    const files = await source.read().catch((error: unknown) => errorMessage(error))
    const seen = typeof files === 'string' ? files : fingerprint(files)
    // A half-written policy can be valid and lack its deny rules, so wait until two reads agree.
    const settled = seen === previous
    previous = seen
    if (!settled || (seen === handled && !(source.retried && failure) && !source.isStale?.())) return
    if (seen !== handled) failure = undefined
    handled = seen
    if (typeof files === 'string') throw new Error(files)
    const value = await source.build(files)
    holder.current = value
    onChange?.(value)
    failure = undefined
    watcher.report(source.what)
  }

  const schedule = () => {
    setTimeout(async () => {
      if (watcher.signal.aborted) return
      await poll().catch((error: unknown) => {
        if (errorMessage(error) !== failure) watcher.report(source.what, errorMessage(error))
        failure = errorMessage(error)
      })
      schedule()
    }, POLL_MS).unref()
  }
  schedule()
}

export function keepFileLoaded<T>(
  what: string,
  path: string,
  parse: (file: SourceFile) => T,
  watcher: ReloadWatcher,
  onChange?: (value: T) => void,
): Promise<Current<T>> {
  const build = ([file]: SourceFile[]) => parse(file as SourceFile)
  return keepLoaded({ what, read: () => readFiles([path]), build }, watcher, onChange)
}

function fingerprint(files: readonly SourceFile[]): string {
  const digest = createHash('sha256')
  for (const { name, bytes, fault } of files)
    digest.update(`${name}\0${fault?.message}\0${bytes.length}\0`).update(bytes)
  return digest.digest('hex')
}
