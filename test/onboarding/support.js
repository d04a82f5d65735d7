import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import Ajv from 'ajv'
import { onTestFinished } from 'vitest'
import { parse } from 'yaml'
import { hopward } from '../support/cli.js'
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
