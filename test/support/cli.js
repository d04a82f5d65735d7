import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'

export const main = fileURLToPath(new URL('../../dist/main.js', import.meta.url))

/** Runs `hopward` to its end. `output` is both streams together. */
export function hopward(args, options = {}) {
  return new Promise((resolve) => {
    execFile(process.execPath, [main, ...args], { timeout: 45_000, ...options }, (error, stdout, stderr) => {
      resolve({ code: error ? error.code : 0, stdout, stderr, output: stdout + stderr })
    })
  })
}
