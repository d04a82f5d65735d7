import { expect, test } from 'vitest'
import { hopwardWith } from '../support/policy-files.js'
import { toYaml } from '../support/world.js'

function check(resources, { to = ['retail/db'], tests = [] } = {}) {
  const policy = {
    version: 1,
    tenants: ['retail'],
    agents: { 'retail/app': { identity: { oauth: { issuer: 'corp', client: 'app' } }, startsChains: true } },
    mcpServers: { 'retail/db': { tools: { summary: {} }, prompts: { summary: { scopes: ['read'] } }, resources } },
    allow: { app: { from: ['retail/app'], to } },
    tests,
  }
  return hopwardWith({ 'policy.yaml': toYaml(policy) }, ['check', 'policy.yaml'])
}

const docs = { under: 'file:///docs/' }

test('rules and tests name prompts and resources apart from tools', async () => {
  const call = (item, scopes, outcome) => ({ path: ['retail/app', `retail/db/${item}`], scopes, expect: outcome })
  const tests = [
    call('prompt:summary', ['read'], 'allow'),
    call('prompt:summary', [], 'missing_scope'),
    call('summary', ['read'], 'not_allowed'),
    call('resource:docs', [], 'allow'),
    call('resource:old', [], 'not_allowed'),
  ]
  const to = ['retail/db/prompt:summary', 'retail/db/resource:docs']
  const { code, output } = await check({ docs, old: { under: 'file:///docs-old/' } }, { to, tests })
  expect(code, output).toBe(0)
})

test.each([
  ['a URI under another’s prefix', { docs, other: { uri: 'file:///docs/a' } }],
  ['a prefix under another', { docs, other: { under: 'file:///docs/a/' } }],
  ['one URI spelt two ways', { one: { uri: 'file:///a' }, other: { uri: 'FILE:///b/../a' } }],
  ['both uri and under', { other: { uri: 'file:///a', under: 'file:///b/' } }],
  ['neither uri nor under', { other: { scopes: ['read'] } }],
])('%s is an error with its place', async (_what, resources) => {
  const { code, output } = await check(resources)
  expect(code, output).toBe(1)
  expect(output).toMatch(/policy\.yaml:\d+/)
})

test('a misspelt prompt gets a suggestion', async () => {
  const { code, output } = await check({ docs }, { to: ['retail/db/prompt:sumary'] })
  expect(code, output).toBe(1)
  expect(output).toContain('prompt:summary')
})
