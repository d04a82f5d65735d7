// The demo from start to end: deploy, tour, then serve until told to stop.
import { setTimeout as sleep } from 'node:timers/promises'
import { followAudit } from './audit-trail.js'
import { type Deployment, startDeployment } from './deployment.js'
import { decisionReport, introduction, printGatewayLog, stepReport, verdict } from './narration.js'
import { paint } from './terminal.js'
import { runStep, STEPS } from './tour.js'
import { isBackground, keepTrafficFlowing } from './traffic.js'
import { tryIt } from './try-it.js'

const FOLLOW_EVERY_MS = 200

export interface DemoOptions {
  /** An absolute path. */
  policies: string
  once: boolean
  stop: AbortSignal
}

/** Resolves, once everything has stopped, to whether the whole tour went as expected. */
export async function runDemo({ policies, once, stop }: DemoOptions): Promise<boolean> {
  const deployment = await startDeployment(policies, printGatewayLog)
  try {
    console.log(introduction(deployment))
    const asExpected = await tour(deployment, stop)
    if (stop.aborted) return asExpected
    if (once) console.log('Without --once, the demo keeps serving, with a console to watch and curl commands to try.')
    else await serve(deployment, stop)
    return asExpected
  } finally {
    await deployment.close()
  }
}

async function tour(deployment: Deployment, stop: AbortSignal): Promise<boolean> {
  const unexpected: number[] = []
  for (const [index, step] of STEPS.entries()) {
    if (stop.aborted) return false
    const results = await runStep(deployment, step)
    console.log(stepReport(index + 1, step, results))
    if (!results.every((result) => result.asExpected)) unexpected.push(index + 1)
  }
  console.log(verdict(STEPS.length, unexpected))
  return unexpected.length === 0
}

async function serve(deployment: Deployment, stop: AbortSignal): Promise<void> {
  const newDecisions = followAudit(deployment.files.audit)
  newDecisions() // The tour has shown these.
  console.log(tryIt(deployment))
  console.log(
    `\n${paint('bold', 'Watch it in the console')}, where a little traffic keeps flowing:\n\n    ${deployment.consoleLink}`,
  )
  console.log('\nStill serving: each decision on your own calls appears below. Ctrl-C stops the demo.\n')
  void keepTrafficFlowing(deployment, stop)
  while (!stop.aborted) {
    await sleep(FOLLOW_EVERY_MS)
    for (const decision of newDecisions()) if (!isBackground(decision)) console.log(decisionReport(decision))
  }
}
