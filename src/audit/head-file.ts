import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { z } from 'zod'
import type { Log } from '../core/log.js'
import { errorMessage } from '../core/text.js'
import { newId, type Position } from './hash-chain.js'

const stored = z.object({
  version: z.literal(1),
  logId: z.hex(),
  head: z.object({ run: z.hex(), seq: z.int().min(1), hash: z.base64url() }),
})

/** Keeps the last checkpoint for the next process, which cannot read it back from a pipe or a rotated log. */
export class HeadFile {
  #failing = false

  constructor(
    private readonly path: string,
    private readonly log: Log,
  ) {}

  read(): Position {
    try {
      if (existsSync(this.path)) return stored.parse(JSON.parse(readFileSync(this.path, 'utf8')))
    } catch (error) {
      const fields = { file: this.path, error: errorMessage(error) }
      this.log('warn', "cannot read the audit log's head, so a new hash chain begins", fields)
    }
    return { logId: newId() }
  }

  save(position: Position): void {
    const draft = `${this.path}.new`
    try {
      mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 })
      writeFileSync(draft, `${JSON.stringify({ version: 1, ...position })}\n`, { mode: 0o600 })
      renameSync(draft, this.path)
      this.#failing = false
    } catch (error) {
      const fields = { file: this.path, error: errorMessage(error) }
      if (!this.#failing)
        this.log('warn', "cannot save the audit log's head, so a restart would not link to it", fields)
      this.#failing = true
    }
  }
}
