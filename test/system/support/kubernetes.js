import { generateKeyPairSync, randomUUID } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll } from 'vitest'
import { parseAllDocuments } from 'yaml'
import { reservePort } from '../../support/loopback.js'
import { crds } from './crds.js'
import { run, SLOW, serve, useFolder } from './run.js'

/** Kubernetes reads YAML 1.1, in which 0440 is octal. */
export const objectsOf = (text) =>
  parseAllDocuments(text, { version: '1.1' })
    .map((document) => document.toJS())
    .filter(Boolean)

export const ofKind = (objects, kind) => objects.find((object) => object.kind === kind)

const flags = (values) => Object.entries(values).map(([name, value]) => `--${name}=${value}`)
const list = (items) => JSON.stringify({ apiVersion: 'v1', kind: 'List', items })

/** A real API server on loopback, with no nodes, whose `namespaces` are held to the restricted level. */
export function useApiServer(namespaces, moreFlags) {
  const folder = useFolder()
  const file = (name) => join(folder, name)
  const servers = []
  let access
  let url
  const kubectl = (args, input) => run('kubectl', [...access, ...args], { input })

  beforeAll(async () => {
    const [client, peer, port] = [await reservePort(), await reservePort(), await reservePort()]
    const [clientUrl, peerUrl] = [client, peer].map((one) => `http://127.0.0.1:${one}`)
    const [server, token] = [`https://127.0.0.1:${port}`, randomUUID()]
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' })
    writeFileSync(file('accounts.key'), privateKey.export({ type: 'sec1', format: 'pem' }))
    writeFileSync(file('tokens.csv'), `${token},admin,1,system:masters\n`)
    url = server
    const ca = file('certs/apiserver.crt')
    access = flags({ kubeconfig: '/dev/null', 'cache-dir': file('cache'), 'certificate-authority': ca, server, token })

    const kubeconfig = {
      clusters: [{ name: 'test', cluster: { server, 'certificate-authority': ca } }],
      users: [{ name: 'test', user: { token } }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
      'current-context': 'test',
    }
    writeFileSync(file('kubeconfig'), JSON.stringify(kubeconfig), { mode: 0o600 })

    const etcd = flags({
      'data-dir': file('etcd'),
      'listen-client-urls': clientUrl,
      'advertise-client-urls': clientUrl,
      'listen-peer-urls': peerUrl,
      'initial-advertise-peer-urls': peerUrl,
      'initial-cluster': `default=${peerUrl}`,
    })
    const apiServer = flags({
      'etcd-servers': clientUrl,
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'endpoint-reconciler-type': 'none',
      'secure-port': port,
      'cert-dir': file('certs'),
      'token-auth-file': file('tokens.csv'),
      'authorization-mode': 'RBAC',
      'service-account-key-file': file('accounts.key'),
      'service-account-signing-key-file': file('accounts.key'),
      'service-account-issuer': server,
      'service-cluster-ip-range': '10.0.0.0/24',
      ...moreFlags,
    })
    servers.push(await serve('etcd', etcd, () => fetch(`${clientUrl}/health`).catch(() => false)))
    servers.push(await serve('kube-apiserver', apiServer, () => kubectl(['get', '--raw=/readyz']).catch(() => false)))

    // For a Deployment the level only warns, so the dry run counts warnings as errors.
    const labels = {
      'pod-security.kubernetes.io/enforce': 'restricted',
      'pod-security.kubernetes.io/warn': 'restricted',
    }
    const spaces = namespaces.map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } }))
    await kubectl(['create', '-f', '-'], list([...spaces, ...crds]))
    await kubectl(['wait', '--for=condition=Established', '--timeout=120s', 'crd', '--all'])
  }, SLOW)
  afterAll(() => Promise.all(servers.map((server) => server.stop())))

  return {
    kubectl,
    /** Runs a shell command in which `kubectl` and `helm` reach this server, and no other. */
    shell(command, cwd) {
      const env = { PATH: process.env.PATH, HOME: folder, KUBECONFIG: file('kubeconfig') }
      return run('bash', ['-o', 'pipefail', '-c', command], { cwd, env })
    },
    get url() {
      return url
    },
    ca: () => readFileSync(file('certs/apiserver.crt'), 'utf8'),
    /** A service account's token. Without an audience it is for the API server. */
    async token(namespace, account, audience) {
      const args = ['-n', namespace, 'create', 'token', account, ...(audience ? flags({ audience }) : [])]
      return (await kubectl(args)).trim()
    },
    /** Gives the kinds that the server accepted, or rejects with its objection. */
    async dryRun(manifests) {
      const input = typeof manifests === 'string' ? manifests : list(manifests)
      const strictly = ['--dry-run=server', '--validate=strict', '--warnings-as-errors']
      const output = await kubectl(['apply', ...strictly, '-o', 'name', '-f', '-'], input)
      return output.match(/^\w+/gm).sort()
    },
  }
}
