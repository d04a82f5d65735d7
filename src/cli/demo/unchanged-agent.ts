// Starts the agent that knows nothing of the gateway, in a process of its own, as its owners would.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'

const file = (name: string) => new URL(`unchanged/${name}.js`, import.meta.url)

/** `bankUrl` is on its outbound listener. */
export async function startUnchangedAgent(bankUrl: string): Promise<{ rpcUrl: string; close(): Promise<unknown> }> {
  const child = spawn(process.execPath, ['--import', file('telemetry').href, fileURLToPath(file('payables'))], {
    env: { BANK_URL: bankUrl },
    stdio: ['pipe', 'pipe', 'inherit'],
  })
  const exited = once(child, 'exit')
  const close = () => {
    child.kill()
    return exited
  }
  for await (const rpcUrl of createInterface(child.stdout)) return { rpcUrl, close }
  throw new Error('The payables agent did not start')
}
