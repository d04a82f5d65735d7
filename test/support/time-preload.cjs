// Preloaded into each gateway that a test starts, so that the product needs no switch for tests.
// It answers child.js, and knows nothing of the gateway's modules.

/** File polls are known by their delay. Should that change, they are no longer hurried. */
const FILE_POLL_MS = 400
/** So are the waits for a turn at an issuer and for its answer, which are counted in eighths. */
const ISSUER_STEPS_MS = [10_000 / 8, 5000 / 8]
const PATIENT_MS = 600_000
/** The gateway uses a file once two reads agree. */
const READS = 2

let ahead = Number(process.env.HOPWARD_TEST_CLOCK_AHEAD ?? 0)
const realNow = Date.now
/** A step of the wall clock alone, in which no time passes. */
let stepped = 0
const now = () => realNow() + ahead + stepped
Date.now = now
globalThis.Date = new Proxy(Date, {
  construct: (Real, args, target) => Reflect.construct(Real, args.length ? args : [now()], target),
})

/** The monotonic clock goes ahead with the wall clock, and never comes back. */
let skipped = 0
const realMonotonic = performance.now.bind(performance)
performance.now = () => realMonotonic() + skipped

/** Background work does not keep the process alive, which tells it from a deadline of the same length. */
const inBackground = (timer) => !timer.hasRef() && !timer._destroyed

const intervals = new Map()
const realSetInterval = setInterval
globalThis.setInterval = (callback, period, ...args) => {
  const timer = realSetInterval(callback, period, ...args)
  intervals.set(timer, { period, run: () => callback.apply(timer, args) })
  return timer
}

let patient = false

const polls = new Map()
const reading = new Set()
const realSetTimeout = setTimeout
globalThis.setTimeout = (callback, delay, ...args) => {
  if (patient && ISSUER_STEPS_MS.includes(delay)) return realSetTimeout(callback, PATIENT_MS, ...args)
  if (delay !== FILE_POLL_MS) return realSetTimeout(callback, delay, ...args)
  const run = () => {
    polls.delete(timer)
    const read = Promise.resolve(callback.apply(timer, args)).finally(() => reading.delete(read))
    reading.add(read)
  }
  const timer = realSetTimeout(run, delay)
  polls.set(timer, run)
  return timer
}

const commands = {
  setClockAhead(next) {
    const step = next - ahead
    ahead = next
    skipped += Math.max(step, 0)
    for (const [timer, { period, run }] of [...intervals]) if (period <= step && inBackground(timer)) run()
  },
  setClockStep(ms) {
    stepped = ms
  },
  setPatient(next) {
    patient = next
  },
  async pollFiles() {
    for (let read = 0; read < READS; read++) {
      while (reading.size) await Promise.all(reading)
      for (const [timer, run] of [...polls].filter(([timer]) => inBackground(timer))) {
        clearTimeout(timer)
        run()
      }
    }
    await Promise.all(reading)
  },
}

process.on('message', async ({ id, command, argument }) => {
  if (!Object.hasOwn(commands, command)) return
  await commands[command](argument)
  process.send({ id }, () => {})
})
// Worker threads inherit this file, but have no channel.
if (require('node:worker_threads').isMainThread) process.channel.unref()
