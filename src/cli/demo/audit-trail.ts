// Follows the gateway's audit log, which is where the demo gets each reason and rule that it prints.
import { closeSync, openSync, readSync } from 'node:fs'
import { StringDecoder } from 'node:string_decoder'
import type { AuditRecord } from '../../audit/audit-record.js'

/** `allow`, or the reason for a refusal. */
export const outcomeOf = ({ decision, reason }: AuditRecord): string => reason ?? decision

/** Each call of the result gives the decisions written since the one before. */
export function followAudit(file: string): () => AuditRecord[] {
  const decoder = new StringDecoder()
  const buffer = Buffer.alloc(65_536)
  let position = 0
  let unfinished = ''

  return () => {
    const descriptor = openSync(file, 'r')
    const read = (): number => readSync(descriptor, buffer, { position })
    for (let size = read(); size > 0; size = read()) {
      position += size
      unfinished += decoder.write(buffer.subarray(0, size))
    }
    closeSync(descriptor)
    const lines = unfinished.split('\n')
    unfinished = lines.pop() ?? ''
    return lines.map((line) => JSON.parse(line)).filter(({ kind }) => kind === undefined)
  }
}
