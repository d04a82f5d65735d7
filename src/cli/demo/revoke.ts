// Runs `hopward revoke` in a process of its own, as an operator would.
import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { shellWord } from './terminal.js'

const MAIN = fileURLToPath(new URL('../../main.js', import.meta.url))

export interface Command {
  line: string
  output: string
}

export async function revoke(config: string, what: string[]): Promise<Command> {
  const words = ['revoke', '--config', config, ...what]
  const { stdout } = await promisify(execFile)(process.execPath, [MAIN, ...words])
  // The rest is advice for a real incident.
  const [firstSentence = ''] = stdout.split(/(?<=\.)\s/)
  return { line: ['hopward', ...words].map(shellWord).join(' '), output: firstSentence }
}
