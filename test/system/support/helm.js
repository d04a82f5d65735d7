import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { parse } from 'yaml'
import { root, run } from './run.js'

const page = readFileSync(join(root, 'docs/ingress.md'), 'utf8')
const blocks = [...page.matchAll(/^```yaml\n(.*?)^```/gms)].map(([, block]) => parse(block))

/** The examples of docs/ingress.md. */
export const [documented, agentNetworkPolicy] = blocks

export const chart = join(root, 'deploy/chart')

export const minimal = {
  image: documented.image,
  config: documented.config,
  policies: documented.policies,
  tls: documented.tls,
  trustDomains: documented.trustDomains,
}

export const render = (values, release = 'hopward', flags = []) =>
  run('helm', ['template', release, chart, '--namespace', 'agents', '--values', '-', ...flags], {
    input: JSON.stringify(values),
  })
