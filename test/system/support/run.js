import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { afterAll, vi } from 'vitest'

export const root = fileURLToPath(new URL('../../..', import.meta.url))

/** For hooks that install packages or build images. */
export const SLOW = 600_000

/** Gives a program's standard output, or rejects with all that it printed. */
export function run(program, args, { input, ...options } = {}) {
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, { maxBuffer: 2 ** 26, ...options }, (error, stdout) =>
      error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout),
    )
    child.stdin.on('error', () => {}).end(input)
  })
}

/** Starts a server and waits until `isReady(output)`. */
export async function serve(program, args, isReady, { cwd, timeout = 120_000 } = {}) {
  const child = spawn(program, args, { cwd, stdio: ['ignore', 'pipe', 'pipe'] })
  await once(child, 'spawn')
  const closed = once(child, 'close')
  let output = ''
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text))
  async function stop() {
    child.kill('SIGKILL')
    await closed
  }
  const isSettled = async () => child.exitCode !== null || (await isReady(output))
  const settled = await vi.waitUntil(isSettled, { timeout, interval: 200 }).catch(() => false)
  if (settled && child.exitCode === null) return { stop, output: () => output, exitCode: () => child.exitCode }
  await stop()
  throw new Error(`${program} did not start:\n${output}`)
}

/** A folder that lasts as long as the enclosing file or `describe`. */
export function useFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'hopward-system-'))
  afterAll(() => rmSync(folder, { recursive: true, force: true }), SLOW)
  return folder
}
