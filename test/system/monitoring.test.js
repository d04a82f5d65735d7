import { spawnSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { beforeAll, expect, test } from 'vitest'
import { parse } from 'yaml'
import { message } from '../support/messages.js'
import { toYaml, useWorld } from '../support/world.js'

const shipped = (name) => fileURLToPath(new URL(`../../deploy/monitoring/${name}`, import.meta.url))
const read = (name) => parse(readFileSync(shipped(name), 'utf8'))
const alerts = read('alerts.yaml').groups.flatMap(({ rules }) => rules)
const dashboard = read('dashboard.json')
const queries = dashboard.panels.flatMap(({ targets }) => targets)
/** Prometheus adds these when it scrapes. */
const TARGET_LABELS = ['job', 'instance']

const world = useWorld({
  config(config, { policy }) {
    config.shadowPolicies = world.write('shadow.yaml', toYaml({ ...policy, deny: { all: { from: '*', to: '*' } } }))
  },
})

let exposition
beforeAll(async () => {
  for (const name of ['retail/kiosk', undefined])
    await world.caller(name).send('retail/inventory', message('check-stock'))
  exposition = await world.gateway.metrics()
})

function expectPromtool(args, input) {
  const { error, status, stdout, stderr } = spawnSync('promtool', args, { input, encoding: 'utf8' })
  expect(error).toBeUndefined()
  expect(status, stdout + stderr).toBe(0)
}

const matches = (text, pattern) => [...text.matchAll(pattern)].map(([, found]) => found)

/** Proves that the gateway has a sample of each metric in the query, with each label that it or `text` uses. */
function expectRealNames(query, text) {
  const metrics = matches(query, /\b((?:hopward|process|nodejs)_\w+)/g)
  expect(metrics, query).not.toEqual([])
  const labels = metrics.flatMap((metric) => {
    const samples = exposition.split('\n').filter((line) => line.split(/[{ ]/)[0] === metric)
    expect(samples, metric).not.toEqual([])
    return matches(samples.join(), /(\w+)="/g)
  })
  const used = [
    ...matches(query, /(\w+)(?:=~?|![=~])"/g),
    ...matches(query, /by \((.*?)\)/g).flatMap((list) => list.split(', ')),
    ...matches(text, /{{ ?(?:\$labels\.)?(\w+) ?}}/g),
  ]
  for (const label of used) expect([...labels, ...TARGET_LABELS], query).toContain(label)
}

test("the gateway's metrics pass promtool's linter", () => expectPromtool(['check', 'metrics'], exposition))

test('every alert has unit tests, and passes them', () => {
  expectPromtool(['check', 'rules', shipped('alerts.yaml')])
  expectPromtool(['test', 'rules', shipped('alerts.test.yaml')])
  const cases = read('alerts.test.yaml').tests.flatMap((one) => one.alert_rule_test)
  const fired = cases.filter((one) => one.exp_alerts).map(({ alertname }) => alertname)
  expect(new Set(fired)).toEqual(new Set(alerts.map(({ alert }) => alert)))
})

test('alerts and panels use metrics and labels that the gateway has', () => {
  for (const { expr, annotations } of alerts) expectRealNames(expr, Object.values(annotations).join())
  for (const { expr, legendFormat } of queries) expectRealNames(expr, legendFormat)
  for (const { query } of dashboard.templating.list.filter(({ type }) => type === 'query')) expectRealNames(query, '')
})

test("the dashboard's queries are valid PromQL", () => {
  const rules = queries.map(({ expr }, at) => ({
    record: `query:${at}`,
    expr: expr.replaceAll('$__rate_interval', '5m'),
  }))
  expectPromtool(['check', 'rules', world.write('queries.yaml', toYaml({ groups: [{ name: 'dashboard', rules }] }))])
})
