// Runs the commands of docs/first-agent.md, as they are written, on three agents and the MCP reference server.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createServer } from '@modelcontextprotocol/server-everything/dist/server/index.js'
import { decodeJwt } from 'jose'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { parse } from 'yaml'
import { auditLog } from '../../support/audit-log.js'
import { createCaller } from '../../support/caller.js'
import { main } from '../../support/cli.js'
import { reservePort } from '../../support/loopback.js'
import { startMcpServer } from '../../support/mcp-servers.js'
import { message } from '../../support/messages.js'
import { root, run, SLOW, serve, useFolder } from '../support/run.js'

const manual = readFileSync(join(root, 'docs/first-agent.md'), 'utf8')
const blocks = [...manual.matchAll(/```sh\n(.*?)\n```/gs)].map(([, text]) => text)

/** The manual's command that begins so. */
export const written = (start) => blocks.find((text) => text.startsWith(start)) ?? expect.unreachable(start)

const AGENTS = [
  { NAME: 'orders', SKILL: 'place-order', calls: '/agents/retail/inventory/', TRANSPORT: 'JSONRPC' },
  { NAME: 'inventory', SKILL: 'reserve', calls: '/agents/retail/purchasing/', TRANSPORT: 'HTTP+JSON' },
  { NAME: 'purchasing', SKILL: 'restock', calls: '/mcp/retail/tools' },
]
const CALLERS = ['storefront', 'till', 'phone', 'kiosk']
const SENDS_EACH = 4

const isRefusedWork = ({ decision, facts }) => decision === 'deny' && facts?.intent === 'work'

/** The three agents' parts of an answer, and then the tool's. */
const stepsOf = (answer) => (answer ? [answer, ...stepsOf(answer.next)] : [])

/** `plain` and `instrumented` are the shell commands that start an agent. The tests run in order, on one deployment. */
export function useRollout({ plain, instrumented }) {
  const cwd = useFolder()
  const text = (name) => readFileSync(join(cwd, name), 'utf8')
  const audit = auditLog(join(cwd, 'audit.jsonl'))
  const ports = {}
  const running = []
  let tools

  const local = (command) => command.replace(/(?<=:)(?:8443|900\d)/g, (port) => ports[port])
  const shell = (command) => ['-ec', `PATH="${cwd}/bin:$PATH"; export NO_PROXY=127.0.0.1; ${local(command)}`]
  const sh = (command) => run('sh', shell(command), { cwd })
  async function start(command, ready, folder) {
    const started = await serve('sh', shell(command), (output) => output.includes(ready), { cwd: folder })
    running.push(started)
    return started
  }
  const startAgents = (command, urlOf) =>
    Promise.all(
      AGENTS.map(({ calls, ...settings }, at) => {
        const url = { [calls.startsWith('/mcp') ? 'TOOLS_URL' : 'NEXT_URL']: urlOf(settings.NAME, calls, at) }
        const variables = Object.entries({ ...settings, ...url, PORT: ports[9001 + at] }).map((pair) => pair.join('='))
        return start(`${written('export OTEL')} ${variables.join(' ')}; exec ${command}`, 'running', root)
      }),
    )

  function callerNamed(name) {
    const [ca, cert, key] = ['corp.example.pem', `retail/${name}.pem`, `retail/${name}.key`].map((file) =>
      text(`certs/${file}`),
    )
    return createCaller({ url: `https://127.0.0.1:${ports[8443]}`, tls: { ca, cert, key } })
  }

  async function ask(name, words, fields) {
    const response = await callerNamed(name).send('retail/orders', message(undefined, { text: words, ...fields }))
    expect(response.json.result, response.text).toBeDefined()
    const { task } = response.json.result
    return { task, decision: response.decision, steps: stepsOf(task.status.message?.parts[0].data) }
  }

  const toolCalls = () => tools.requests.filter(({ body }) => body?.method === 'tools/call')

  /** The record of the call that was refused while `act` ran, which must not have reached a tool. */
  async function refusalOf(act) {
    const [records, calls] = [audit.records().length, toolCalls().length]
    await act()
    const known = new Set(
      audit
        .records()
        .slice(0, records)
        .map(({ id }) => id),
    )
    const record = await audit.find((one) => isRefusedWork(one) && !known.has(one.id))
    expect(toolCalls()).toHaveLength(calls)
    return record
  }

  /** Every chain waits at the server's handshake until all are there, so each agent serves them all at once. */
  async function crowd(round) {
    const sends = CALLERS.flatMap((name) =>
      Array.from({ length: SENDS_EACH }, (_, at) => [name, `${round}-${name}-${at}`]),
    )
    const waiting = []
    for (const _ of sends) {
      tools.answerNext((_response, body, passOn) => {
        if (waiting.push(() => passOn(body)) === sends.length) for (const go of waiting.reverse()) go()
      })
    }
    const answers = await Promise.all(sends.map(([name, words]) => ask(name, words)))
    const records = []
    for (const [at, [name, words]] of sends.entries()) {
      const { decision, steps } = answers[at]
      expect(steps.at(-1)).toEqual({ text: `Echo: ${words}` })
      const { chainId } = await audit.find(decision)
      expect(steps.slice(0, 3).map(({ metadata }) => metadata.hopward.chainId)).toEqual([chainId, chainId, chainId])
      const chain = [name, 'orders', 'inventory', 'purchasing'].map((one) => `retail/${one}`)
      const { headers } = toolCalls().find(({ body }) => body.params.arguments.message === words)
      expect(decodeJwt(headers['hopward-identity']).chain).toEqual(chain)
      await audit.find((record) => record.chainId === chainId && record.operation === 'tools/call')
      const work = audit.records().filter((record) => record.chainId === chainId && record.facts?.intent === 'work')
      expect(work.map((record) => record.chain)).toEqual([1, 2, 3, 4].map((length) => chain.slice(0, length)))
      records.push(...work)
    }
    expect(new Set(records.map(({ chainId }) => chainId)).size).toBe(sends.length)
    return records
  }

  beforeAll(async () => {
    mkdirSync(join(cwd, 'bin'))
    writeFileSync(join(cwd, 'bin/hopward'), `#!/bin/sh\nexec "${process.execPath}" "${main}" "$@"\n`, { mode: 0o755 })
    tools = await startMcpServer({ server: () => createServer().server, replies: 'sse' })
    for (const port of [8443, 9001, 9002, 9003]) ports[port] = await reservePort()
    ports[9004] = new URL(tools.upstream.url).port
    const direct = (_name, _path, at) => (at < 2 ? `http://127.0.0.1:${ports[9002 + at]}` : tools.upstream.url)
    const before = await startAgents(plain, direct)

    const printed = await sh(`${written('hopward init')} --port ${ports[8443]} --outbound-port ${await reservePort()}`)
    await sh(
      `hopward certs ${CALLERS.slice(1)
        .map((name) => `retail/${name}`)
        .join(' ')}`,
    )
    const storefront = /^ {2}retail\/storefront:\n.*\n.*\n/m
    const everyCaller = (entry) => CALLERS.map((name) => entry.replaceAll('storefront', name)).join('')
    writeFileSync(join(cwd, 'policy.yaml'), text('policy.yaml').replace(storefront, everyCaller))
    await start(`exec ${written('hopward serve')}`, '"listening"', cwd)

    await Promise.all(before.map(({ stop }) => stop()))
    const printedUrl = (name, path) =>
      printed
        .split(`Give retail/${name} `)[1]
        .split(/\s+/)
        .find((word) => word.endsWith(path))
    await startAgents(instrumented, printedUrl)
  }, SLOW)

  afterAll(() => Promise.all([...running, tools].map((one) => one?.stop())))

  test(
    'while observed, concurrent callers go three hops and a tool deep, each in its own chain',
    async () => {
      expect(await sh(written('curl'))).toContain('Echo: One kettle')
      const records = await crowd('observed')
      expect(records.map(({ observed }) => observed)).toEqual(records.map(() => 'not_allowed'))
      expect(audit.records().filter(isRefusedWork)).toEqual([])
    },
    SLOW,
  )

  test(
    'learn grants those calls and no others, and the diff shows only what closes',
    async () => {
      const printed = await sh(written('hopward learn'))
      const sends = CALLERS.length * SENDS_EACH + 1
      expect(printed).toMatch(new RegExp(`^${sends} +allow\\S+ +retail/purchasing → retail/tools/echo$`, 'm'))
      const words = (lines) =>
        lines
          .replace(/^\d+|…/gm, '')
          .replace(/ +/g, ' ')
          .trim()
      for (const line of words(/```text\n(CALLS.*?)```/s.exec(manual)[1]).split('\n'))
        expect(words(printed)).toContain(line)
      const { agents, allow } = parse(text('learned/policy.yaml'))
      expect(
        Object.values(allow)
          .map(({ from, to }) => `${from} ${to}`.replaceAll('retail/', ''))
          .sort(),
      ).toEqual(
        [
          ...CALLERS.map((name) => `${name} orders/place-order`),
          'orders inventory/reserve',
          'inventory purchasing/restock',
          'purchasing tools/echo',
        ].sort(),
      )
      expect(agents['retail/purchasing'].skills).toEqual({ restock: { mayCall: ['retail/tools/echo'] } })
      expect(await sh('hopward replay audit.jsonl --policies learned')).toContain('and 0 would change')
      const [diff, reach] = written('hopward diff').split('\n')
      expect(await sh(diff)).toContain('get-env')
      const reached = await sh(reach)
      expect(reached).toContain('retail/tools/echo')
      expect(reached).not.toContain('get-env')
    },
    SLOW,
  )

  test(
    'once enforced, the same traffic passes by rules, and anything else is refused',
    async () => {
      const [, hash] = /Policy (\w+) is valid/.exec(await sh(written('hopward check')))
      const inForce = async () => (await audit.find((await callerNamed('till').card('retail/orders')).decision)).policy
      await expect.poll(inForce, { timeout: 30_000, interval: 200 }).toBe(hash)
      const records = await crowd('enforced')
      expect(records.filter(({ observed, rule }) => observed || !rule.startsWith('allow.learned-'))).toEqual([])

      const unseenTool = await refusalOf(() => ask('till', 'image'))
      expect(unseenTool).toMatchObject({ reason: 'not_allowed', caller: 'retail/purchasing', skill: 'get-tiny-image' })
      const shortcut = await refusalOf(() => callerNamed('till').send('retail/purchasing', message()))
      expect(shortcut).toMatchObject({ reason: 'not_found', target: 'retail/purchasing' })
    },
    SLOW,
  )

  test(
    'work that goes through a queue loses its chain, and the record says what to change',
    async () => {
      const record = await refusalOf(async () => expect((await ask('till', 'queue')).steps[1].error).toBeDefined())
      expect(record).toMatchObject({ reason: 'chain_required', caller: 'retail/orders' })
      expect(record.detail).toContain('queue')
    },
    SLOW,
  )

  return { ask, audit, refusalOf, toolCalls }
}
