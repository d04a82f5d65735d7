import { BlockList, isIP } from 'node:net'

/** Tests addresses against CIDR ranges. IPv4-mapped IPv6 addresses match their IPv4 range. */
export function addressMatcher(ranges: readonly string[]): (address: string | undefined) => boolean {
  const list = new BlockList()
  for (const range of ranges) {
    const [network = '', bits] = range.split('/')
    const family = isIP(network) === 6 ? 'ipv6' : 'ipv4'
    if (bits === undefined) list.addAddress(network, family)
    else list.addSubnet(network, Number(bits), family)
  }
  return (address = '') => isIP(address) !== 0 && list.check(address, isIP(address) === 6 ? 'ipv6' : 'ipv4')
}

/** An address, or one with a prefix length. */
export function isAddressRange(range: string): boolean {
  const [, address = '', bits = 0] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? []
  return isIP(address) !== 0 && Number(bits) <= (isIP(address) === 4 ? 32 : 128)
}

const inLoopback = addressMatcher(['127.0.0.0/8', '::1'])
const inPrivateRange = addressMatcher([
  '0.0.0.0/8',
  '10.0.0.0/8',
  '100.64.0.0/10',
  '169.254.0.0/16',
  '172.16.0.0/12',
  '192.168.0.0/16',
  'fc00::/7',
  'fe80::/10',
])

export const unbracket = (host: string) => host.replace(/^\[|\]$/g, '')

export const isLoopback = (host: string) => host === 'localhost' || inLoopback(unbracket(host))

/** For TLS's server name indication, which takes neither an address nor a final dot (RFC 6066). */
export const serverNameOf = ({ hostname }: URL) => (isIP(unbracket(hostname)) ? undefined : hostname.replace(/\.$/, ''))

/** A host that means nothing outside the cluster, and so must not appear on a card. */
export function isInternalHost(host: string): boolean {
  if (isLoopback(host) || inPrivateRange(unbracket(host))) return true
  return !/[.:]/.test(host) || /\.(?:local|localhost|internal|svc)\.?$/.test(host)
}

export const isProtected = (url: URL) => url.protocol === 'https:' || isLoopback(url.hostname)
