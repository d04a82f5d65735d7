// The file formats as JSON Schema, for editors. Names, dates and paths are left to `check` and `serve`.
import { z } from 'zod'
import { configSchema } from '../../config/schema.js'
import { closed, list, orEmpty, section } from '../../core/files/fields.js'
import { isObject, type JsonObject } from '../../core/json.js'
import { limits, policyTest, SECTIONS, tenantName, version } from '../../policy/schema.js'

/** One file of a policy. The loader reads these parts one by one, so that no mistake hides another. */
const policyFile = () =>
  closed({
    $schema: z.string().optional(),
    version: version.optional().describe('The format. One file of the policy must state it.'),
    tenants: list(tenantName),
    tenant: tenantName.optional().describe('Only in a file named NAME.tenant.yaml, where it may repeat NAME.'),
    limits: orEmpty(limits),
    ...Object.fromEntries(Object.entries(SECTIONS).map(([name, { key, entry }]) => [name, section(key, entry)])),
    tests: list(policyTest).describe('Run by `hopward check`.'),
  }).nullable()

const FROM_ENVIRONMENT = { type: 'string', pattern: '\\$\\{[^}]+\\}' }

/** Any text in gateway.yaml may come from the environment, and then only the gateway can check its form. */
function allowVariables(node: unknown, key?: string): unknown {
  if (Array.isArray(node)) return node.map((item) => allowVariables(item))
  if (!isObject(node) || key === 'propertyNames') return node
  if (node.type === 'string' && (node.pattern ?? node.enum)) {
    const { description, default: fallback, ...form } = node
    // The socket's default is whatever the environment holds at this moment.
    return { description, default: key === 'socket' ? undefined : fallback, anyOf: [form, FROM_ENVIRONMENT] }
  }
  return Object.fromEntries(Object.entries(node).map(([name, value]) => [name, allowVariables(value, name)]))
}

const convert = (schema: z.ZodType, title: string): JsonObject =>
  z.toJSONSchema(schema.meta({ title }), { io: 'input', target: 'draft-7' })

export type Format = 'policy' | 'gateway'

export function jsonSchema(format: Format): string {
  const schema =
    format === 'policy'
      ? convert(policyFile(), 'Hopward policy')
      : allowVariables(convert(configSchema('.'), 'Hopward gateway configuration'))
  return `${JSON.stringify(schema, null, 2)}\n`
}
