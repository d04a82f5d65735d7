import { randomBytes } from 'node:crypto'
import { listenerUrl } from '../../dist/config/outbound-schema.js'
import { createCaller } from './caller.js'
import { reservePort } from './loopback.js'
import { svid } from './spiffe.js'
import { useWorld } from './world.js'

/** Writes a new certificate for this agent, where its entry looks for it. */
export function writeCertificate(world, name, options) {
  const { cert, key } = svid(world.authority, world.policy.agents[name].identity.spiffe, options)
  const file = `certs/${name.replace('/', '-')}`
  return { cert: world.write(`${file}.pem`, cert), key: world.write(`${file}.key`, key) }
}

/** An `outbound` entry with a secret and the certificate that the policy lists. `fields` go on top. */
export async function outboundEntry(world, name, fields) {
  const tls = world.policy.agents[name].identity.spiffe && world.config.tls && writeCertificate(world, name)
  return { port: await reservePort(), secret: randomBytes(16).toString('hex'), ...(tls && { tls }), ...fields }
}

/** What the agent puts before `/agents/…` and `/mcp/…`, its secret included. */
export const outboundUrl = (entry) => listenerUrl({ host: '127.0.0.1', ...entry })

/** A raw caller with no credential, as in `createCaller`. Its paths go below the entry's secret. */
export function callerThrough(entry, headers) {
  const url = outboundUrl(entry)
  return createCaller({ url: new URL(url).origin, prefix: entry.secret ? `/${entry.secret}` : '', headers })
}

/**
 * `useWorld`, with an `outbound` entry for each name in `entries`. They are in `config.outbound` before `config` runs.
 *
 *   world.outboundUrl(name)                      that agent's listener
 *   world.through(name, headers)                 a raw caller on it: `send`, `rpc`, `card`, `request`, `open`, `fetch`
 *   world.clientThrough(name, target, headers)   the binding's official client, which starts from the target's card
 */
export function useOutboundWorld({ entries = ['retail/kiosk', 'retail/orders'], config, ...options } = {}) {
  const world = useWorld({
    ...options,
    async config(written) {
      written.outbound = {}
      for (const name of entries) written.outbound[name] = await outboundEntry(world, name)
      await config?.(written, world)
    },
  })
  return Object.assign(world, {
    outboundUrl: (name) => outboundUrl(world.config.outbound[name]),
    through: (name, headers) => callerThrough(world.config.outbound[name], headers),
    clientThrough: (name, target, headers, binding = world.binding) =>
      binding.connect(world.through(name, headers), `${world.outboundUrl(name)}/agents/${target}/`, { discover: true }),
  })
}
