import type { Command } from 'commander'
import { printable } from '../../core/text.js'
import type { InitOptions } from '../init/init.js'

const collect = (value: string, earlier: readonly string[] = []) => [...earlier, value]

export function registerInit(program: Command): void {
  program
    .command('init')
    .description('draft gateway.yaml and a policy that grants nothing, from running agents and MCP servers')
    .argument('<urls...>', "an agent's origin, endpoint or card, or an MCP endpoint; NAME=URL chooses its name")
    .option('--dir <folder>', 'where the files go', '.')
    .option('--tenant <name>', 'the tenant of them all', 'main')
    .option('--caller <name>', 'the first caller, which gets a certificate', 'caller')
    .option('--port <number>', 'where the gateway will listen', '8443')
    .option('--outbound-port <number>', 'the first of the ports through which agents call (default: 15001)')
    .option('--unsafe-observe', "let the tenant's calls through with no rule, to learn the policy from them")
    .option('--unsafe-plaintext', 'accept plain HTTP beyond loopback')
    .option('--bearer-env <variable>', 'send the bearer token in this environment variable', collect)
    .option('--bearer-file <file>', 'send the bearer token in this file', collect)
    .option('--header-env <header:variable>', 'send this header, with the value of the variable', collect)
    .option('--header-file <header:file>', 'send this header, with the text of the file', collect)
    .option('--cert <file>', 'present this client certificate', collect)
    .option('--key <file>', "the client certificate's key", collect)
    .option('--ca <file>', "trust this CA instead of the system's", collect)
    .addHelpText('after', '\nWith several URLs, start each credential with the NAME= of the URL that it is for.')
    // So that a command given in place of a URL, with its own options, is recognised as one.
    .allowUnknownOption()
    .action(async (urls: string[], options: InitOptions) => {
      const { init } = await import('../init/init.js')
      const { report } = await import('../init/report.js')
      console.log(printable(report(await init(urls, options))))
    })
}
