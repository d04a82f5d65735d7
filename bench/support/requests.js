import { hash } from 'node:crypto'
import { newChainId, newWorkId } from '../../dist/chain/ids.js'
import { Owner } from '../../dist/chain/owner.js'
import { EmbeddedStore } from '../../dist/store/embedded.js'
import { AGENT, ISSUER, pathOf, SERVER } from './site.js'

/** A whole HTTP request, as text. */
function rpc(token, path, method, params, extra = '') {
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })
  const head = `POST ${path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer ${token}\r\nA2A-Version: 1.0\r\n`
  return `${head}${extra}Content-Type: application/json\r\nContent-Length: ${body.length}\r\n\r\n${body}`
}

export const QUESTION = 'How many kettles are in stock? '.repeat(17)

/** The usual body is about 700 bytes. */
export function send(
  token,
  { target = AGENT, skill = 'check-stock', parts = [{ text: QUESTION }], method = 'SendMessage', extra } = {},
) {
  const message = { messageId: 'm-1', role: 'ROLE_USER', parts, metadata: { skillId: skill } }
  return rpc(token, `/agents/${target}/`, method, { message }, extra)
}

export function callTool(token) {
  const _meta = { 'io.modelcontextprotocol/protocolVersion': '2026-07-28' }
  const extra = 'MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: count\r\n'
  return rpc(token, `/mcp/${SERVER}`, 'tools/call', { name: 'count', arguments: { question: QUESTION }, _meta }, extra)
}

/** Scattered, as an agent's random ids are. */
const storedId = (at) => hash('md5', String(at))

export const get = (token, at = 0) =>
  rpc(token, `/agents/${AGENT}/`, 'GetTask', { id: storedId(at) }, `X-Bench-Task: ${storedId(at)}\r\n`)

/** Gives the storefront `count` tasks, each with its context, in the store of the gateway called `name`. */
export async function fillStore(name, count) {
  const store = new EmbeddedStore(pathOf(`${name}/data`), () => {})
  const owner = new Owner({ agent: 'retail/storefront', issuer: ISSUER, subject: 'storefront' }).key
  for (let from = 0; from < count; from += 50_000) {
    const claims = []
    for (let at = from; at < Math.min(from + 50_000, count); at++) {
      const [id, createdAt] = [storedId(at), Date.now()]
      const task = { skill: 'check-stock', context: id, chainId: newChainId(createdAt), work: newWorkId(createdAt) }
      claims.push(
        store.claim({ kind: 'task', agent: AGENT, id }, { owner, createdAt, ...task }),
        store.claim({ kind: 'context', agent: AGENT, id }, { owner, createdAt }),
      )
    }
    await Promise.all(claims)
  }
  await store.close()
}
