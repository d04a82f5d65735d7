// V8 notices a spent buffer only after 32 MB of them, and meanwhile takes them for growth of the heap. A large body would
// set off a full collection, of some 40 ms, for every dozen megabytes. A collection of the young objects takes under one.
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { MessageChannel } from 'node:worker_threads'

const COLLECTED_AT = 4 * 1024 * 1024

type Collect = (options: { type: 'minor' }) => void
let collect: Collect | undefined
let spent = 0

function collector(): Collect {
  setFlagsFromString('--expose-gc')
  return runInNewContext('gc')
}

/** Counts a short-lived buffer that carries part of a large body. */
export function countSpent(bytes: number): void {
  spent += bytes
  if (spent < COLLECTED_AT) return
  spent = 0
  collect ??= collector()
  collect({ type: 'minor' })
}

const nowhere = new MessageChannel().port1
nowhere.close()

/** Empties buffers and gives their memory back at once, by handing them to a port that is closed. */
export const free = (buffers: ArrayBuffer[]) => nowhere.postMessage(undefined, buffers)
