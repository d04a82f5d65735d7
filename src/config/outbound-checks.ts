import type { YamlFile } from '../core/files/yaml-file.js'
import { type Config, listensWithTls } from './schema.js'

/** How the `outbound` entries bear on each other, and on the rest. No message quotes a secret. */
export function checkOutbound(config: Config, file: YamlFile): void {
  const { listen, admin, console, outbound, peers, mesh, workloadApi, publicUrl } = config
  const entries = Object.entries(outbound)
  const ports = new Map([
    [listen.port, 'listen'],
    [admin?.port, 'admin'],
    [console?.port, 'console'],
  ])
  const secrets = new Map<string | undefined, string>()
  const dialsTls =
    (mesh ? publicUrl.startsWith('https:') : listensWithTls(config)) ||
    Object.values(peers).some(({ url }) => url.startsWith('https:'))
  let bare: string | undefined

  for (const [name, { port, secret, tls, oauth, headers }] of entries) {
    const path = ['outbound', name]
    if (ports.has(port)) file.report([...path, 'port'], `${ports.get(port)} has the same port`, 'give each its own')
    ports.set(port, name)

    if (secret === undefined && entries.length > 1) {
      const message = "with several entries each needs a secret, or one agent could call through another's port"
      file.report(path, message, 'add `secret`, and put it first in the path of the URLs that this agent calls')
    } else if (secrets.has(secret)) {
      file.report([...path, 'secret'], `${secrets.get(secret)} has the same secret`, 'give each its own')
    }
    secrets.set(secret, name)

    if (oauth && headers.authorization !== undefined) {
      file.report(path, 'oauth and headers both set Authorization', 'keep one of them')
    }
    if (tls && !dialsTls) {
      file.report([...path, 'tls'], 'nobody would see this certificate, as neither the listener nor a peer has TLS')
    }
    if (tls || oauth || Object.keys(headers).length > 0) continue
    const fix = 'add `tls`, `oauth` or `headers`'
    if (!mesh && !workloadApi) file.report(path, 'this entry has no credential', fix)
    else if (bare) file.report(path, `this entry has no credential, and the workload's identity is for ${bare}`, fix)
    bare ??= name
  }
}
