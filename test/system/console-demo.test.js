import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { main } from '../support/cli.js'

const PATIENT = { timeout: 40_000 }

test("the demo keeps the console's traffic out of its terminal, and words a failed reload plainly", async () => {
  const dir = mkdtempSync(join(tmpdir(), 'hopward-test-'))
  const [file, policy] = [join(dir, 'demo.yaml'), readFileSync('policies/demo.yaml', 'utf8')]
  cpSync('policies', dir, { recursive: true })
  const child = spawn(process.execPath, [main, 'demo', '--policies', dir], { stdio: ['ignore', 'pipe', 'inherit'] })
  const closed = once(child, 'close')
  onTestFinished(async () => {
    child.kill('SIGINT')
    await closed
    rmSync(dir, { recursive: true })
  })
  let output = ''
  child.stdout.setEncoding('utf8').on('data', (text) => {
    output += text
  })
  await expect.poll(() => output, PATIENT).toContain('Still serving')

  // By the second card that the traffic fetches, the terminal has long since read the first.
  const cards = () => readFileSync(/Audit +(.+)/.exec(output)[1], 'utf8').split('"GetAgentCard"').length
  const afterTour = cards()
  await expect.poll(cards, PATIENT).toBeGreaterThan(afterTour + 1)
  writeFileSync(file, policy.replace('maxHops', 'maxHop'))
  await expect
    .poll(() => output, PATIENT)
    .toMatch(/reload failed, so the last good version stays in force\n +\S+:\d+: error: /)
  expect(output.split('Still serving')[1]).not.toMatch(/[✓✗]|inForce|error: .*error:/)
  expect(output).not.toContain('audit checkpoint')
})
