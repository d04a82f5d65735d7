import { appendFileSync, mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'
import Ajv from 'ajv'
import { expect, onTestFinished } from 'vitest'
import { parse } from 'yaml'
import { createCaller } from '../support/caller.js'
import { hopward } from '../support/cli.js'
import { startGateway } from '../support/gateway.js'
import { listen } from '../support/loopback.js'
import { remembered } from '../support/remembered.js'

export function stopLater(server) {
  onTestFinished(() => server.stop())
  return server
}

/** An empty folder for one test. */
export function newFolder() {
  const cwd = mkdtempSync(join(tmpdir(), 'hopward-init-'))
  onTestFinished(() => rmSync(cwd, { recursive: true }))
  const text = (name) => readFileSync(join(cwd, name), 'utf8')
  return { cwd, text, data: (name) => parse(text(name)), run: (...args) => hopward(args, { cwd }) }
}

/** Serves JSON by path, or what a function writes, and records each path asked for. */
export async function serveJson(routes) {
  const asked = []
  const server = createServer((request, response) => {
    asked.push(request.url)
    const route = routes[request.url]
    if (typeof route === 'function') return route(response, request)
    response.writeHead(route ? 200 : 404, { 'content-type': 'application/json' }).end(JSON.stringify(route ?? {}))
  })
  return stopLater({ ...(await listen(server)), asked })
}

const validators = new Map()

/** What a JSON Schema finds wrong with the data. */
export function schemaErrors(schemaText, data) {
  const validate = remembered(validators, schemaText, () =>
    new Ajv({ allErrors: true, validateFormats: false, allowUnionTypes: true }).compile(JSON.parse(schemaText)),
  )
  return validate(data) ? [] : validate.errors
}

/** Runs `init` in a new folder, and proves that the policy passes `check`. */
export async function drafted(...args) {
  const folder = newFolder()
  const result = await folder.run('init', ...args)
  expect(result.code, result.output).toBe(0)
  const checked = await folder.run('check', 'policy.yaml')
  expect(checked.code, checked.output).toBe(0)
  return { ...folder, ...result, policy: folder.data('policy.yaml'), upstreams: folder.data('gateway.yaml').upstreams }
}

/** A route for `serveJson`: an MCP server that answers by method. An answer with a `code` is an error. */
export const mcpRoute = (answers) => async (response, request) => {
  if (request.method !== 'POST') return response.writeHead(405).end()
  const { id, method, params = {} } = await json(request)
  if (id === undefined) return response.writeHead(202).end()
  const initialize = () => ({
    protocolVersion: '2025-06-18',
    capabilities: Object.fromEntries(Object.keys(answers).map((name) => [name.split('/')[0], {}])),
    serverInfo: { name: 'plain', version: '1' },
  })
  const answer = { initialize, ...answers }[method]?.(params, request) ?? { code: -32601, message: 'No' }
  response.writeHead(200, { 'content-type': 'application/json' })
  response.end(JSON.stringify({ jsonrpc: '2.0', id, [answer.code ? 'error' : 'result']: answer }))
}

/** Grants the drafted caller all of `target`, and starts a gateway on the drafts. Gives that caller. */
export async function serveDraft({ cwd, text, data }, target, env) {
  appendFileSync(join(cwd, 'policy.yaml'), `allow:\n  all: { from: [main/caller], to: [${target}] }\n`)
  stopLater(await startGateway(join(cwd, 'gateway.yaml'), env))
  const [ca, cert, key] = ['corp.example.pem', 'main/caller.pem', 'main/caller.key'].map((name) =>
    text(`certs/${name}`),
  )
  const url = data('gateway.yaml').publicUrl
  return { ...createCaller({ url, tls: { ca, cert, key } }), url }
}
