import { Argument, type Command } from 'commander'
import type { Format } from '../init/json-schema.js'

export function registerSchema(program: Command): void {
  program
    .command('schema')
    .description('print the JSON Schema of a policy file or of gateway.yaml, for editors')
    .addArgument(new Argument('<format>').choices(['policy', 'gateway']))
    .action(async (format: Format) => {
      const { jsonSchema } = await import('../init/json-schema.js')
      process.stdout.write(jsonSchema(format))
    })
}
