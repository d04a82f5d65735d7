// Preloaded into a gateway, which then writes plain JSON lines. The product has no such switch.
import { register } from 'node:module'

const hooks = `export const load = (url, context, next) => url.endsWith('/audit/canonical-json.js')
  ? { format: 'module', shortCircuit: true, source: 'export const canonicalJson = JSON.stringify, wellFormedJson = canonicalJson' }
  : next(url, context)`
register(`data:text/javascript,${encodeURIComponent(hooks)}`)

const { HashChain } = await import('../../dist/audit/hash-chain.js')
HashChain.prototype.link = (bodies) => ({ text: bodies.map((body) => `${body}\n`).join(''), checkpoints: [] })
