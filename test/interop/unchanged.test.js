// The path of docs/first-agent.md, with three Python agents under `opentelemetry-instrument`. See README.md here.
import { expect, test } from 'vitest'
import { useRollout, written } from '../system/unchanged/rollout.js'

const python = process.env.PYTHON_A2A_1
if (!python) throw new Error('Set PYTHON_A2A_1 to a Python that has the A2A SDK. See README.md here.')
const plain = `${python} -B test/interop/python/unchanged_agent.py`

const { ask, audit, refusalOf } = useRollout({
  plain,
  instrumented: written('opentelemetry-instrument').replace('python agent.py', plain),
})

const chainsOf = ({ steps }) => steps.slice(0, 3).map(({ metadata }) => metadata.hopward.chainId)

test('a ticket that is passed by hand survives a queue', async () => {
  const answer = await ask('till', 'by-hand')
  expect(answer.steps.at(-1)).toEqual({ text: 'Echo: by-hand' })
  expect(new Set(chainsOf(answer))).toEqual(new Set([(await audit.find(answer.decision)).chainId]))
})

test("a follow-up, which the SDK runs in the first message's context, stays in its chain", async () => {
  const { task } = await ask('till', 'unclear')
  expect(task.status.state).toBe('TASK_STATE_INPUT_REQUIRED')
  const answer = await ask('till', 'two kettles', { taskId: task.id, contextId: task.contextId })
  expect(answer.steps.at(-1)).toEqual({ text: 'Echo: two kettles' })
  expect(new Set(chainsOf(answer))).toEqual(new Set([(await audit.find(answer.decision)).chainId]))
})

test('an MCP session that was opened outside any request has no chain, and the record says so', async () => {
  const record = await refusalOf(() => ask('till', 'early'))
  expect(record).toMatchObject({ reason: 'chain_required', caller: 'retail/purchasing', skill: 'echo' })
  expect(record.detail).toContain('session')
})

test("an MCP session that is kept has the first request's chain, which has ended, and the record says so", async () => {
  expect((await ask('till', 'kept first')).steps.at(-1)).toEqual({ text: 'Echo: kept first' })
  const record = await refusalOf(() => ask('till', 'kept second'))
  expect(record).toMatchObject({ reason: 'chain_ended', caller: 'retail/purchasing', skill: 'echo' })
  expect(record.detail).toContain('session')
})
