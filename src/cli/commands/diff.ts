import type { Command } from 'commander'
import { diffPolicies, gainsAccess } from '../../analysis/diff.js'
import { diffJson, diffMarkdown, diffText } from '../output/diff.js'
import { type FormatOptions, formatOptions, print, printJson } from '../output/formats.js'
import { loadVersion, policiesOption } from '../policy-source.js'

type Options = FormatOptions<'text' | 'markdown'> & { policies: string; failOnGain?: boolean }

export function registerDiff(program: Command): void {
  const [format, json] = formatOptions('text', 'markdown')
  program
    .command('diff')
    .description('list the access that a change gives, takes and alters, through chains too')
    .argument('<old>', 'a policy file or folder, a git REVISION:PATH, or a revision of --policies')
    .argument('<new>', 'likewise')
    .addOption(policiesOption())
    .option('--fail-on-gain', 'exit with 1 if anything is gained or made wider')
    .addOption(format)
    .addOption(json)
    .action(async (old: string, current: string, options: Options) => {
      const diff = diffPolicies(
        await loadVersion(old, options.policies),
        await loadVersion(current, options.policies),
        Date.now(),
      )
      if (options.failOnGain && gainsAccess(diff)) process.exitCode = 1
      if (options.format === 'json') printJson(diffJson(diff))
      else print(options.format === 'markdown' ? diffMarkdown(diff) : diffText(diff))
    })
}
