import { onTestFinished } from 'vitest'
import { createKeyFile } from '../../dist/chain/key-file.js'
import { reservePort } from './loopback.js'
import { toYaml } from './world.js'

/** For a world's `config`: a key set that further gateways can share. */
export async function shareKeys(config, world) {
  await createKeyFile(world.path('keys.json'))
  config.keys = 'keys.json'
}

/**
 * Starts one more gateway, until the test ends, with the world's configuration but its own port and data folder.
 * Gives a view of the world whose callers reach that gateway. `edit(config, url)` changes its configuration.
 */
export async function startReplica(world, edit, env) {
  const port = await reservePort()
  const url = `https://127.0.0.1:${port}`
  const config = { ...structuredClone(world.config), listen: { port }, dataDir: `data-${port}` }
  await edit?.(config, url)
  const configFile = world.write(`gateway-${port}.yaml`, toYaml(config))
  const replica = Object.assign(Object.create(world), {
    url,
    config,
    configFile,
    gateway: await world.startGateway(configFile, env),
    async restart() {
      await replica.gateway.stop()
      replica.gateway = await world.startGateway(configFile, env)
    },
  })
  onTestFinished(() => replica.gateway.release())
  return replica
}
