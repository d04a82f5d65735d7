import { resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import type { Command } from 'commander'

const OWN_POLICIES = fileURLToPath(new URL('../../../policies', import.meta.url))

export function registerDemo(program: Command): void {
  program
    .command('demo')
    .description('run a complete deployment on loopback and take a tour of it')
    .option('--once', 'stop after the tour; exit 1 if a step did not go as expected')
    .option('--policies <path>', 'a policy file or folder in place of the demo’s own')
    .action(async ({ once = false, policies = OWN_POLICIES }: { once?: boolean; policies?: string }) => {
      // Loaded here, so that other commands do not wait for the SDKs and Express.
      const { runDemo } = await import('../demo/run.js')
      const stop = new AbortController()
      // Each of these ends the demo in good order, so that its keys are not left behind.
      for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => stop.abort())
      process.stdout.on('error', () => stop.abort())

      const asExpected = await runDemo({ policies: resolve(policies), once, stop: stop.signal })
      process.exitCode = asExpected || !once ? 0 : 1
    })
}
