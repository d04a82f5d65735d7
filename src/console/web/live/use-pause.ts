import { useState } from 'preact/hooks'
import type { AuditRecord } from '../../../audit/audit-record.js'

/** The feed stands still after Pause, and while the pointer is on its rows, so that a click lands where it was aimed. */
export function usePause(latest: readonly AuditRecord[]) {
  const [pressed, setPressed] = useState<readonly AuditRecord[]>()
  const [pointed, setPointed] = useState<readonly AuditRecord[]>()
  return {
    /** The records as they were when it stopped. */
    records: pressed ?? pointed,
    isPressed: pressed !== undefined,
    toggle() {
      setPressed(pressed ? undefined : (pointed ?? latest))
      setPointed(undefined)
    },
    hold: () => setPointed((before) => before ?? latest),
    release: () => setPointed(undefined),
  }
}

export type Pause = ReturnType<typeof usePause>
