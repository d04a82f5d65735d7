import { truncateSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { median, quantile } from './programs.js'

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5)
const SECONDS = 3
const WARM_UP_SECONDS = 2
const DRAIN_MS = 1000

/** One timed run, which fails unless every call was allowed. */
export async function measure({ name, server, load }, seconds) {
  const before = server.cpuMicroseconds()
  const { requests, errors, seconds: elapsed } = await load(server.port, seconds)
  const cpu = (server.cpuMicroseconds() - before) / requests
  if (errors > 0 || (await server.refusals?.())) throw new Error(`${name}: some calls failed`)
  if (server.auditFile) truncateSync(server.auditFile)
  return { rate: requests / elapsed, cpu }
}

/** In runs like the timed ones, since V8 compiles much of the code again when connections first close, or metrics are read. */
async function warmUp({ server, load, warmUp: seconds = SECONDS }) {
  for (let done = 0; done < seconds; done += WARM_UP_SECONDS) {
    await load(server.port, WARM_UP_SECONDS)
    await server.refusals?.()
  }
}

/**
 * Runs the contenders in turn, in alternating order, with the waiting ones stopped. Rates drift on a shared machine,
 * so each is compared with its `against` in the same round.
 */
export async function compare(title, contenders) {
  const results = new Map(contenders.map(({ name }) => [name, []]))
  for (const { server } of contenders) server.pause()
  for (let round = 0; round <= ROUNDS; round++) {
    for (const contender of round % 2 ? contenders.toReversed() : contenders) {
      contender.server.resume()
      if (round === 0) await warmUp(contender)
      else results.get(contender.name).push(await measure(contender, SECONDS))
      // A store's command that is under way when its gateway is stopped would time out.
      await sleep(DRAIN_MS)
      contender.server.pause()
    }
  }
  for (const { server } of contenders) server.resume()

  console.log(`\n${title}`)
  for (const { name, against = [] } of contenders) {
    const runs = results.get(name)
    const ratios = against.map((other) => {
      const each = runs.map(({ rate }, round) => rate / results.get(other)[round].rate)
      return `${median(each).toFixed(2)} × ${other} (${Math.min(...each).toFixed(2)} to ${Math.max(...each).toFixed(2)})`
    })
    const [rate, cpu] = ['rate', 'cpu'].map((field) => String(Math.round(median(runs.map((run) => run[field])))))
    console.log(`  ${name.padEnd(22)} ${rate.padStart(6)} /s ${cpu.padStart(5)} µs CPU  ${ratios.join(', ')}`)
  }
}

/**
 * For a difference that is smaller than the drift between rounds. The two share their core at the same moment, so both
 * meet the same drift, and the rate that a core would give is worked out from each one's CPU time for a call.
 */
export async function compareAtOnce(title, [base, other]) {
  const both = (run) => Promise.all([run(base), run(other)])
  await both(({ server, load }) => load(server.port, 30))
  const ratios = []
  while (ratios.length < 8 * ROUNDS) {
    const [one, two] = await both((contender) => measure(contender, SECONDS))
    ratios.push(one.cpu / two.cpu)
  }
  const [low, middle, high] = [0.25, 0.5, 0.75].map((share) => quantile(ratios, share).toFixed(3))
  console.log(`\n${title}\n  ${other.name}: ${middle} × ${base.name} (half of the rounds lie from ${low} to ${high})`)
}
