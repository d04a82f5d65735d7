// Runs the manual's `kubectl` and `helm` commands as they are written. The server has no nodes, so no pod starts.
import { appendFileSync, cpSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, describe, expect, test } from 'vitest'
import { createAuthority, issue } from '../../../dist/cli/pki/authority.js'
import { hopward } from '../../support/cli.js'
import { blocks, commandsOf } from '../../support/manual.js'
import { root, useFolder } from './run.js'

const linesOf = (page, start) => commandsOf(`docs/${page}.md`).filter((line) => start.test(line))

/** `server` has the namespace `retail`, and not yet `agents`. */
export function describeClusterPages(server) {
  describe("the manual's commands, on a real API server", () => {
    const cwd = useFolder()
    const get = async (namespace, ...what) =>
      JSON.parse(await server.kubectl(['-n', namespace, 'get', ...what, '-o', 'json']))

    async function runAll(lines) {
      expect(lines).not.toEqual([])
      for (const line of lines) await server.shell(line, cwd)
    }

    /** A pod waits for ever for a Secret, a ConfigMap or a key that the page forgot to make. */
    async function expectNothingMissing(namespace) {
      const { items } = await get(namespace, 'deployments,secrets,configmaps')
      const { spec } = items.find(({ kind }) => kind === 'Deployment').spec.template
      const env = [...spec.containers, ...(spec.initContainers ?? [])].flatMap((container) => container.env ?? [])
      const wanted = [
        ...spec.volumes.flatMap((volume) => volume.projected?.sources ?? volume),
        ...env.map(({ valueFrom }) => ({ secret: valueFrom?.secretKeyRef, configMap: valueFrom?.configMapKeyRef })),
      ].flatMap(({ secret, configMap }) => {
        const source = secret ?? configMap
        if (!source) return []
        const id = `${secret ? 'Secret' : 'ConfigMap'}/${source.secretName ?? source.name}`
        return [id, ...(source.items ?? [source]).flatMap(({ key }) => (key ? `${id}/${key}` : []))]
      })
      const made = items.flatMap(({ kind, metadata: { name }, data = {} }) => [
        `${kind}/${name}`,
        ...Object.keys(data).map((key) => `${kind}/${name}/${key}`),
      ])
      expect(wanted).toContain('Secret/hopward-keys')
      // A cluster's controller makes kube-root-ca.crt in every namespace.
      expect(wanted.filter((id) => !made.includes(id) && !id.startsWith('ConfigMap/kube-root-ca.crt'))).toEqual([])
    }

    beforeAll(async () => {
      for (const name of ['policies', 'deploy']) cpSync(join(root, name), join(cwd, name), { recursive: true })
      await hopward(['keys', 'new', '--out', join(cwd, 'keys.json')])
      const authority = createAuthority({ name: 'corp.example' })
      const { cert, key } = issue(authority, { ips: ['127.0.0.1'] })
      const files = {
        'ca.crt': authority.cert,
        'store-ca.crt': authority.cert,
        'tls.crt': cert,
        'tls.key': key,
        'inventory.crt': cert,
        'inventory.key': key,
        password: 'for-the-store',
        'values.yaml': blocks('docs/ingress.md', 'yaml')[0],
      }
      for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text)
    })

    test('ingress.md installs the chart with all that it mounts, and runbook.md replaces its policy', async () => {
      await runAll(linesOf('ingress', /^(kubectl|helm install) /))
      await expectNothingMissing('agents')
      expect((await get('agents', 'deployment/hopward')).spec.replicas).toBe(3)

      appendFileSync(join(cwd, 'policies/demo.yaml'), '# Edited\n')
      await runAll(linesOf('runbook', /^kubectl /))
      expect((await get('agents', 'configmap/hopward-policies')).data['demo.yaml']).toMatch(/# Edited\n$/)
    })

    test('sidecar.md applies each variant with all that it mounts', async () => {
      const lines = linesOf('sidecar', /^kubectl /)
      const applies = lines.filter((line) => line.startsWith('kubectl apply'))
      expect(applies).toHaveLength(2)
      await runAll(lines.filter((line) => !applies.includes(line)))
      for (const line of applies) {
        await runAll([line])
        await expectNothingMissing('retail')
        await runAll([line.replace('apply', 'delete')])
      }
    })

    test("identity-providers.md shows the cluster's issuer", async () => {
      const [line] = linesOf('identity-providers', /^kubectl /)
      expect(JSON.parse(await server.shell(line, cwd)).issuer).toBe(server.url)
    })
  })
}
