// Runs the two examples of docs/workbench.md that need the demo's audit log. test/project runs the others.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, readdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { isBackground } from '../../dist/cli/demo/traffic.js'
import { newFolder } from '../onboarding/support.js'
import { main } from '../support/cli.js'
import { blocks, ROOT, read } from '../support/manual.js'

const ID = /[\da-f]{8}-[\da-f-]{27}/g
const withoutIdsAndCounts = (text) => text.replace(ID, 'ID').replace(/^\d+ (?=calls|records)/gm, 'N ')

/** The decisions of one tour. The demo deletes its files when it stops, so they are read while it serves. */
async function tourDecisions() {
  const { cwd, text } = newFolder()
  const demo = spawn(process.execPath, [main, 'demo'], { cwd, env: { ...process.env, TMPDIR: cwd } })
  const closed = once(demo, 'close')
  onTestFinished(async () => {
    demo.kill()
    await closed
  })
  let output = ''
  for (const stream of [demo.stdout, demo.stderr]) {
    stream.on('data', (chunk) => {
      output += chunk
    })
  }
  await expect.poll(() => output, { timeout: 150_000 }).toContain('Still serving')

  const log = readdirSync(cwd, { recursive: true }).find((name) => name.endsWith('audit.jsonl'))
  const wholeLines = text(log).split('\n').slice(0, -1)
  return wholeLines.map((line) => JSON.parse(line)).filter((record) => record.decision && !isBackground(record))
}

test("replay and explain print what the page shows, on the demo's log", { timeout: 180_000 }, async () => {
  const decisions = await tourDecisions()
  const { cwd, run } = newFolder()
  cpSync(join(ROOT, 'policies'), join(cwd, 'policies'), { recursive: true })
  writeFileSync(join(cwd, 'audit.jsonl'), decisions.map((record) => `${JSON.stringify(record)}\n`).join(''))
  const refused = decisions.find(({ reason, skill }) => reason === 'not_delegable' && skill === 'write-stock')

  const policy = read('policies/demo.yaml')
  const widened = policy.replace('to: [retail/inventory/check-stock]', 'to: [retail/inventory]')
  for (const [command, text] of [
    ['replay', widened],
    ['explain', policy],
  ]) {
    writeFileSync(join(cwd, 'policies/demo.yaml'), text)
    const example = blocks('docs/workbench.md', 'console').find((block) => block.startsWith(`$ hopward ${command}`))
    const [, line, shown] = /^\$ hopward (.*?)\n(.*)$/s.exec(example)
    const { output } = await run(...line.replace(ID, refused.id).split(' '))
    expect.soft(withoutIdsAndCounts(output)).toBe(withoutIdsAndCounts(shown))
  }
})
