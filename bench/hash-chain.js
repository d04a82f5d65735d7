import { wrkLoad } from './support/load.js'
import { send } from './support/requests.js'
import { compareAtOnce } from './support/rounds.js'
import { startHopward, token } from './support/site.js'

const WITHOUT = new URL('./support/without-hash-chain.js', import.meta.url)

/** A send writes two records, so it pays the most. The hash chain should leave over 0.95 of the rate. */
export async function hashChain(agent) {
  const plain = await startHopward('unchained', agent.port, { nodeFlags: [`--import=${WITHOUT}`] })
  const chained = await startHopward('chained', agent.port)
  const load = wrkLoad([send(token())])
  await compareAtOnce("SendMessage, with and without the audit log's hash chain", [
    { name: 'without', server: plain, load },
    { name: 'with', server: chained, load },
  ])
  await Promise.all([plain.stop(), chained.stop()])
}
