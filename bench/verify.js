import { execFileSync, spawnSync } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { AuditLog } from '../dist/audit/audit-log.js'
import { createKeyFile } from '../dist/chain/key-file.js'
import { loadKeySet } from '../dist/cli/keys-option.js'

const RECORDS = Number(process.env.RECORDS ?? 1_000_000)
const PER_WRITE = 1000
const MAIN = fileURLToPath(new URL('../dist/main.js', import.meta.url))
const PEAK_MEMORY = new URL('peak-memory.js', import.meta.url).href

const allow = () => ({
  time: new Date().toISOString(),
  id: randomUUID(),
  decision: 'allow',
  reason: null,
  rule: 'allow.customers',
  caller: 'retail/portal',
  chain: ['retail/portal'],
  target: 'retail/orders',
  skill: 'order',
  operation: 'SendMessage',
  binding: 'JSONRPC 1.0',
  hop: 1,
  chainId: randomUUID(),
  traceId: randomUUID().replaceAll('-', ''),
  policy: 'f9be2da7bb7706ee',
  peer: '127.0.0.1',
  facts: { intent: 'work', scopes: ['orders:write'], chain: { ticket: 'none', hops: 0 }, inputs: { amount: 20 } },
})

async function writeLog(folder) {
  await createKeyFile(join(folder, 'keys.json'))
  const keys = await loadKeySet([join(folder, 'keys.json')])
  writeFileSync(join(folder, 'jwks.json'), JSON.stringify(keys.jwks))
  const files = { file: join(folder, 'audit.jsonl'), headFile: join(folder, 'head.json') }
  const log = new AuditLog({ ...files, key: () => keys.active(Date.now()) }, () => {})
  for (let written = 0; written < RECORDS; written += PER_WRITE) {
    const taken = await Promise.all(Array.from({ length: PER_WRITE }, () => log.write(allow())))
    if (taken.includes(false)) throw new Error(`Cannot write the log: ${log.error}`)
  }
  await log.close()
  execFileSync('gzip', ['--fast', '--keep', files.file])
}

function measure(cwd, file) {
  const args = ['--import', PEAK_MEMORY, MAIN, 'audit', 'verify', file, '--jwks', 'jwks.json', '--json']
  const startedAt = performance.now()
  const { status, output } = spawnSync(process.execPath, args, { cwd, stdio: ['ignore', 'pipe', 'pipe', 'pipe'] })
  const seconds = (performance.now() - startedAt) / 1000
  const { records, unproved } = status === 0 ? JSON.parse(output[1]) : {}
  if (!(records >= RECORDS) || unproved > 0) throw new Error(`${file} was not verified: ${output[1]}${output[2]}`)
  const [size, peak] = [statSync(join(cwd, file)).size / 2 ** 20, Number(output[3]) / 1024].map(Math.round)
  console.log(`  ${file.padEnd(16)} ${records} records, ${size} MiB: ${seconds.toFixed(1)} s, peak memory ${peak} MiB`)
}

/** `audit verify` streams, so its memory should not grow with `RECORDS`. */
export async function verify() {
  const folder = mkdtempSync(join(tmpdir(), 'hopward-bench-'))
  try {
    await writeLog(folder)
    console.log('\naudit verify')
    for (const file of ['audit.jsonl', 'audit.jsonl.gz']) measure(folder, file)
  } finally {
    rmSync(folder, { recursive: true })
  }
}
