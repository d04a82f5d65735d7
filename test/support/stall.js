/** Stops this process just after `begin`, so that timers come due before any answer is read. Gives `begin`'s result. */
export async function stall(ms, begin) {
  await new Promise(setImmediate)
  const result = begin()
  await new Promise(setImmediate)
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms)
  return result
}
