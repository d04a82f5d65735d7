import { cpSync, mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { run } from './run.js'

const SHELL_TOOLS = ['/bin/sh', '/bin/mkdir', '/usr/bin/env']

/** Builds a stand-in for the official image: Node 24 with npm, a shell, and the C library of this system. */
export async function buildBase(buildah, name) {
  const prefix = process.env.NODE24_PREFIX
  if (!prefix) throw new Error('Set NODE24_PREFIX to a folder that holds bin/node and lib/node_modules/npm of Node 24')
  const container = (await buildah('from', 'scratch')).trim()
  const files = (await buildah('mount', container)).trim()
  for (const folder of ['bin', 'lib']) {
    cpSync(join(prefix, folder), join(files, 'usr/local', folder), { recursive: true, verbatimSymlinks: true })
  }
  const linked = await run('ldd', [join(prefix, 'bin/node'), ...SHELL_TOOLS])
  const libraries = linked.match(/(?<=\s)\/\S+(?= \(0x)/g).filter((path) => !path.startsWith(prefix))
  for (const path of new Set([...SHELL_TOOLS, ...libraries])) cpSync(path, join(files, path), { dereference: true })
  // Unlike the official image's, this /tmp is closed to the gateway, as on a read-only root.
  for (const folder of ['tmp', 'root', 'var/lib']) mkdirSync(join(files, folder), { mode: 0o755, recursive: true })

  // npm in the build reaches the registry as npm here does.
  const env = {
    PATH: '/usr/local/bin:/usr/bin:/bin',
    npm_config_registry: (await run('npm', ['config', 'get', 'registry'])).trim(),
    npm_config_cache: '/root/.npm',
    npm_config_prefer_offline: 'true',
    npm_config_update_notifier: 'false',
  }
  if (process.env.NODE_EXTRA_CA_CERTS) {
    env.NODE_EXTRA_CA_CERTS = '/etc/extra-ca.pem'
    cpSync(process.env.NODE_EXTRA_CA_CERTS, join(files, env.NODE_EXTRA_CA_CERTS), { dereference: true })
  }
  await buildah('config', ...Object.entries(env).map(([key, value]) => `--env=${key}=${value}`), container)
  await buildah('commit', '--rm', container, name)
}
