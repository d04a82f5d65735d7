import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, describe, expect, test } from 'vitest'
import { parse } from 'yaml'
import { envelope } from '../support/caller.js'
import { reservePort } from '../support/loopback.js'
import { message } from '../support/messages.js'
import { useCluster } from './support/cluster.js'
import { minimal, render } from './support/helm.js'
import { objectsOf, ofKind, useApiServer } from './support/kubernetes.js'
import { root, run } from './support/run.js'

const page = readFileSync(join(root, 'docs/identity-providers.md'), 'utf8')
const recipe = parse(/^## Kubernetes.*?^```yaml\n(.*?)^```/ms.exec(page)[1]).cluster
const AGENT = 'retail/inventory'

// As in most clusters, discovery names an address that is not the issuer's. Nothing listens there.
const server = useApiServer(['agents', 'retail'], {
  'service-account-jwks-uri': `https://127.0.0.1:${await reservePort()}/openid/v1/jwks`,
})
const cluster = useCluster()
const agents = {
  'retail/batch': {
    identity: { oauth: { issuer: 'cluster', client: 'system:serviceaccount:retail:batch' } },
    startsChains: true,
  },
}

/** The recipe, with this cluster's issuer and address. */
const issuer = (more) => ({
  ...recipe,
  issuer: server.url,
  jwksUri: recipe.jwksUri.replace('https://kubernetes.default.svc', server.url),
  ...more,
})

async function chart(settings) {
  const upstreams = { [AGENT]: { ...cluster.inventory.upstream, path: '/' } }
  const config = { ...minimal.config, upstreams, issuers: { cluster: settings } }
  return { objects: objectsOf(await render({ ...minimal, config })) }
}

async function sidecar(settings) {
  const objects = objectsOf(await run('kubectl', ['kustomize', join(root, 'deploy/sidecar/plain')]))
  const { data } = ofKind(objects, 'ConfigMap')
  data['gateway.yaml'] += `issuers: ${JSON.stringify({ cluster: settings })}\n`
  return { objects, edit: ({ upstreams }) => Object.assign(upstreams[AGENT], cluster.inventory.upstream) }
}

async function start(deployment, settings, apiServer = server) {
  const { objects, edit } = await deployment(settings)
  await server.dryRun(objects)
  const pod = await cluster.start(objects, { agents, apiServer, edit })
  const body = () => envelope('SendMessage', { message: message('reserve') })
  return { ...pod, send: (token) => cluster.caller(pod.url, undefined, { token }).request('/', { body: body() }) }
}

const tokenOf = (account, audience = recipe.audience) => server.token('retail', account, audience)

beforeAll(async () => {
  for (const account of ['retail/batch', 'retail/stranger', 'retail/inventory', 'agents/hopward']) {
    const [namespace, name] = account.split('/')
    await server.kubectl(['-n', namespace, 'create', 'serviceaccount', name])
  }
})

describe.each([
  ['the chart', chart],
  ['the sidecar', sidecar],
])('in %s', (_, deployment) => {
  test("the recipe admits a service account's token for this audience, and no other", async () => {
    const pod = await start(deployment, issuer())
    expect((await pod.send(await tokenOf('batch'))).json.result.task.status.state).toBe('TASK_STATE_COMPLETED')

    const before = cluster.inventory.requests.length
    expect((await pod.send(await server.token('retail', 'batch'))).reason).toBe('unauthenticated')
    expect((await pod.send(await tokenOf('stranger'))).reason).toBe('unknown_caller')
    expect(cluster.inventory.requests.length).toBe(before)
  })
})

test('without jwksUri the keys come from the API server, wherever its discovery points', async () => {
  const pod = await start(chart, issuer({ jwksUri: undefined }))
  expect((await pod.send(await tokenOf('batch'))).status).toBe(200)
})

test('the mounted token is needed, and a new one is used without a restart', async () => {
  const pod = await start(chart, issuer({ refreshKeys: '1s' }), { ...server, token: () => 'out-of-date' })
  const token = await tokenOf('batch')
  expect((await pod.send(token)).reason).toBe('unavailable')
  expect(JSON.stringify(pod.gateway.logs)).toContain('answered 401')
  writeFileSync(join(pod.root, recipe.tokenFile), await server.token('agents', 'hopward'))
  await expect.poll(async () => (await pod.send(token)).status, { interval: 300 }).toBe(200)
})

test("the chart mounts no token that no issuer reads, nor one over the user's own", async () => {
  const folder = join(recipe.tokenFile, '..')
  const mounts = async (values) =>
    ofKind(objectsOf(await render({ ...minimal, ...values })), 'Deployment')
      .spec.template.spec.containers[0].volumeMounts.filter(({ mountPath }) => mountPath === folder)
      .map(({ name }) => name)
  const config = { ...minimal.config, issuers: { cluster: recipe } }
  expect(await mounts({})).toEqual([])
  expect(await mounts({ config, volumeMounts: [{ name: 'own', mountPath: folder }] })).toEqual(['own'])
})
