import type { Command } from 'commander'
import { isChainId } from '../../chain/ids.js'
import { revokeChain } from '../../chain/state.js'
import { quote } from '../../core/text.js'
import { STORE_FORMAT } from '../../store/store.js'
import { print } from '../output/formats.js'
import { withStore } from '../with-store.js'

export function registerRevoke(program: Command): void {
  program
    .command('revoke')
    .description('stop one chain for good, on every gateway that shares the store')
    .option('-c, --config <file>', 'the configuration', 'gateway.yaml')
    .requiredOption(
      '--chain <id>',
      'the chainId of one of its audit records; may be repeated',
      (id, all: string[] = []) => [...all, id],
    )
    .action(async ({ config, chain }: { config: string; chain: string[] }) => {
      const ids = chain.map(readChainId)
      await withStore(config, { mustExist: true, keepFormat: true }, async (store, name) => {
        if (store.format < STORE_FORMAT)
          throw new Error(`${name} belongs to a gateway of version 0.1, which cannot revoke: upgrade it first`)
        for (const id of ids) {
          const isNews = await revokeChain(store, id)
          print(isNews ? `Revoked chain ${id} in ${name}.` : `Chain ${id} was already revoked in ${name}.`)
        }
        print('Hopward cannot check that such a chain exists, so make sure of the id.')
      })
    })
}

/** The store lists no chains, so an id that cannot be one must not look like a success. */
function readChainId(written: string): string {
  const id = written.trim().toLowerCase()
  if (isChainId(id)) return id
  throw new Error(
    `${quote(written)} is not a chain's id. Give the chainId field of an audit record, not its id, task or traceId. Chains of version 0.1 ended with the upgrade`,
  )
}
