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
      // Exits outright, since a collector or an audit sink that is stuck must not keep the process.
      for (const signal of ['SIGINT', 'SIGTERM'])
        process.once(signal, () => gateway.close().then(() => process.exit(0)))
    })
}
