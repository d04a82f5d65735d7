import { useEffect, useMemo, useState } from 'preact/hooks'
import { errorMessage } from '../../../core/text.js'

const SLICE_MS = 12

/** Long work. It yields wherever it may pause, and may yield what it has so far. */
export type Steps<Value> = Generator<Value | undefined, Value>

export interface Sliced<Value> {
  readonly busy: boolean
  readonly value?: Value | undefined
  readonly error?: string
}

/** Until the work is done, or `shouldPause` says so. */
function advance<Value>(steps: Steps<Value>, shouldPause: (soFar: Value | undefined) => boolean): Sliced<Value> {
  try {
    for (;;) {
      const { done, value } = steps.next()
      if (done || shouldPause(value)) return { busy: !done, value }
    }
  } catch (error) {
    return { busy: false, error: errorMessage(error) }
  }
}

/** Does the work a slice at a time, so that the page still answers. Small work is done `atOnce`, which spares a flicker. */
export function useSliced<Value>(steps: Steps<Value> | undefined, atOnce: boolean): Sliced<Value> {
  const first = useMemo(() => (steps && atOnce ? advance(steps, () => false) : { busy: steps !== undefined }), [steps])
  const [later, setLater] = useState<Sliced<Value> & { of: typeof steps }>()
  useEffect(() => {
    if (!steps || atOnce) return undefined
    // A browser holds back a timer that follows a timer, but not a message.
    const { port1, port2 } = new MessageChannel()
    port1.onmessage = () => {
      const end = performance.now() + SLICE_MS
      const state = advance(steps, (soFar) => soFar !== undefined || performance.now() >= end)
      if (state.value || !state.busy) setLater({ ...state, of: steps })
      if (state.busy) port2.postMessage(null)
    }
    port2.postMessage(null)
    return () => port1.close()
  }, [steps])
  return later && later.of === steps ? later : first
}
