import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { hopward } from './cli.js'

/** Runs `hopward` in a fresh folder that holds these files, by name. */
export async function hopwardWith(files, args) {
  const cwd = mkdtempSync(join(tmpdir(), 'hopward-test-'))
  try {
    for (const [name, text] of Object.entries(files)) {
      mkdirSync(dirname(join(cwd, name)), { recursive: true })
      writeFileSync(join(cwd, name), text)
    }
    return await hopward(args, { cwd })
  } finally {
    rmSync(cwd, { recursive: true })
  }
}

/** The number of the last line that holds this text. */
export const lineOf = (text, part) => text.slice(0, text.lastIndexOf(part)).split('\n').length
