import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'

export const main = fileURLToPath(new URL('../../dist/main.js', import.meta.url))

/** What tests run in place of `main`, since it starts sooner. See bundle.js. */
export const entry = process.env.HOPWARD_TEST_BUNDLE ? fileURLToPath(new URL('run-bundle.cjs', import.meta.url)) : main

/** Runs `hopward` to its end. `output` is both streams together. */
export function hopward(args, options = {}) {
  const env = { ...(options.env ?? process.env), HOPWARD_TEST_BUNDLE: process.env.HOPWARD_TEST_BUNDLE }
  return new Promise((resolve) => {
    execFile(process.execPath, [entry, ...args], { timeout: 45_000, ...options, env }, (error, stdout, stderr) => {
      resolve({ code: error ? error.code : 0, stdout, stderr, output: stdout + stderr })
    })
  })
}
