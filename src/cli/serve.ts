import type { Command } from 'commander'

export function registerServe(program: Command): void {
  program
    .command('serve')
    .description('run the gateway')
    .option('-c, --config <file>', 'the configuration', 'gateway.yaml')
    .action(async ({ config }: { config: string }) => {
      // Loaded late, so that the policy commands start without the server's libraries.
      const { startGateway } = await import('../server/start.js')
      const gateway = await startGateway(config)
      for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => void gateway.close())
    })
}
