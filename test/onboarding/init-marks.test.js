import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { drafted, mcpRoute, schemaErrors, serveJson } from './support.js'

async function draftOf(...servers) {
  const route = (tools) =>
    mcpRoute({
      'tools/list': () => ({
        tools: Object.entries(tools).map(([name, annotations]) => ({
          name,
          description: `Does ${name}`,
          inputSchema: { type: 'object' },
          annotations,
        })),
      }),
    })
  const { origin } = await serveJson(Object.fromEntries(servers.map((tools, at) => [`/${at}/mcp`, route(tools)])))
  return drafted(...servers.map((_, at) => `s${at}=${origin}/${at}/mcp`))
}

test("marks are suggested from tools' hints as comments, and uncommenting them gives a valid policy", async () => {
  const { cwd, text, data, run, policy, stdout } = await draftOf(
    {
      search: { readOnlyHint: true, openWorldHint: true },
      'send], x: # y': { destructiveHint: false },
      silent: undefined,
      'odd-hints': { readOnlyHint: true, openWorldHint: 'false' },
      'write-note': { openWorldHint: false },
    },
    { salaries: { readOnlyHint: true, openWorldHint: false } },
  )
  expect(JSON.stringify(policy)).not.toMatch(/marks|deny/)
  expect(schemaErrors(text('schemas/policy.json'), policy)).toEqual([])
  expect(stdout).toContain('suggest marks for 4 tools')

  writeFileSync(join(cwd, 'policy.yaml'), text('policy.yaml').replace(/# (?=marks:|deny:|allow:|tests:| {2})/g, ''))
  const checked = await run('check', 'policy.yaml')
  expect(checked.code, checked.output).toBe(0)
  const { mcpServers, deny } = data('policy.yaml')
  const open = ['search', 'send], x: # y', 'silent', 'odd-hints']
  expect(mcpServers['main/s0'].tools).toEqual({
    ...Object.fromEntries(open.map((name) => [name, { marks: ['untrusted'] }])),
    'write-note': {},
  })
  expect(mcpServers['main/s1'].tools).toEqual({ salaries: { marks: ['confidential'] } })
  expect(deny).toEqual({
    'no-leak': { from: '*', after: ['untrusted', 'confidential'], to: open.map((name) => `main/s0/${name}`) },
  })
})

test('a server with no hints gets no suggestion, and one kind of mark brings no rule', async () => {
  const { text, policy } = await draftOf({ plain: undefined, titled: { title: 'T' } }, { web: { openWorldHint: true } })
  expect(policy.mcpServers['main/s0'].tools).toEqual({ plain: {}, titled: {} })
  expect(text('policy.yaml').match(/# marks:.*|deny:/g)).toEqual([expect.stringContaining('[untrusted]')])
})
