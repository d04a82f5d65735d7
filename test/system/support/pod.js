import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished } from 'vitest'
import { parse } from 'yaml'
import { startGateway } from '../../support/gateway.js'
import { reservePort } from '../../support/loopback.js'
import { toYaml } from '../../support/world.js'
import { ofKind } from './kubernetes.js'

/**
 * Does a kubelet's part for the `hopward` container, until the test ends: lays out its volumes under `folder`, fills its
 * environment and starts it. `supplied` holds the data of the user's `configMap`s and `secret`s by name, and any
 * `apiServer`, without which a projected volume stays empty. The configuration changes only in its paths, its
 * listeners, which move to loopback, and by `edit`.
 */
export async function startPod(objects, supplied, folder, edit) {
  const { metadata, spec } = ofKind(objects, 'Deployment')
  const { containers, volumes, serviceAccountName } = spec.template.spec
  const container = containers.find(({ name }) => name === 'hopward')
  const rendered = ofKind(objects, 'ConfigMap')
  const configMaps = { ...supplied.configMap, [rendered.metadata.name]: rendered.data }
  const root = mkdtempSync(join(folder, 'pod-'))
  const mounted = {}

  async function project({ sources }) {
    const { apiServer } = supplied
    const data = {}
    for (const { serviceAccountToken: token, configMap } of apiServer ? sources : []) {
      if (token) data[token.path] = await apiServer.token(metadata.namespace, serviceAccountName, token.audience)
      const published = { 'kube-root-ca.crt': { 'ca.crt': apiServer.ca() } }
      for (const { key, path } of configMap?.items ?? []) data[path] = published[configMap.name][key]
    }
    return data
  }

  for (const { name, mountPath } of container.volumeMounts) {
    const { configMap, secret, projected } = volumes.find((volume) => volume.name === name)
    const whole = configMap ? configMaps[configMap.name] : secret ? supplied.secret[secret.secretName] : {}
    const data = projected ? await project(projected) : whole
    mkdirSync(join(root, mountPath), { recursive: true })
    for (const { key, path } of secret?.items ?? Object.keys(data).map((key) => ({ key, path: key }))) {
      mounted[join(mountPath, path)] = data[key]
      writeFileSync(join(root, mountPath, path), data[key])
    }
  }
  const valueOfVariable = ({ value, valueFrom }) =>
    value ?? supplied.secret[valueFrom.secretKeyRef.name][valueFrom.secretKeyRef.key]
  const env = Object.fromEntries((container.env ?? []).map((variable) => [variable.name, valueOfVariable(variable)]))

  expect(container.args.slice(0, -1)).toEqual(['serve', '--config'])
  const file = container.args.at(-1)
  const config = parse(mounted[file], (_, value) => (/^\/(etc|var)\//.test(value) ? join(root, value) : value))
  const portOf = (name) => container.ports.find((port) => port.name === name).containerPort
  expect(config.listen).toEqual({ host: '0.0.0.0', port: portOf('calls') })
  expect(config.admin).toEqual({ host: '0.0.0.0', port: portOf('admin') })
  Object.assign(config, { listen: { port: 0 }, admin: { port: 0 } })
  for (const entry of Object.values(config.outbound ?? {})) entry.port = await reservePort()
  edit?.(config)
  writeFileSync(join(root, file), toYaml(config))

  const gateway = await startGateway(join(root, file), env)
  onTestFinished(() => gateway.stop())
  for (const { httpGet } of [container.startupProbe, container.livenessProbe, container.readinessProbe]) {
    expect([httpGet.port, (await gateway.admin(httpGet.path)).status]).toEqual(['admin', 200])
  }
  const { port } = gateway.logs.find(({ message }) => message === 'listening')
  return { gateway, root, config, url: `${config.tls ? 'https' : 'http'}://127.0.0.1:${port}` }
}
