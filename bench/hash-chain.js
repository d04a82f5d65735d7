import { countInstructions, thousands } from './support/instructions.js'
import { wrkLoad } from './support/load.js'
import { send } from './support/requests.js'
import { compare } from './support/rounds.js'
import { startHopward, token } from './support/site.js'

const WITHOUT = new URL('./support/without-hash-chain.js', import.meta.url)

/** A send writes two records, so it pays the most. The hash chain should leave over 0.95 of the rate. */
export async function hashChain(agent) {
  const plain = await startHopward('unchained', agent.port, { nodeFlags: [`--import=${WITHOUT}`] })
  const chained = await startHopward('chained', agent.port)
  const load = wrkLoad([send(token())])
  await compare("SendMessage, with and without the audit log's hash chain", [
    { name: 'without', server: plain, load, warmUp: 15 },
    { name: 'with', server: chained, load, against: ['without'], warmUp: 15 },
  ])
  await Promise.all([plain.stop(), chained.stop()])
}

/** The same cost in instructions, since rates drift by more than it. */
export async function hashChainInstructions(agent) {
  const count = async (name, options) => (await countInstructions(name, agent, { send: send(token()) }, options)).send
  const plain = await count('unchained-counted', { nodeFlags: [`--import=${WITHOUT}`] })
  const chained = await count('chained-counted')
  console.log(`\nInstructions for a send: ${thousands(chained)} with the hash chain, and ${thousands(plain)} without`)
  console.log(`  The hash chain adds ${(100 * (chained / plain - 1)).toFixed(1)}%`)
}
