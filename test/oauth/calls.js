import { expect } from 'vitest'
import { message } from '../support/messages.js'

/** Needs the scope `inventory:read`. */
export const checkStock = (caller, options) => caller.send('retail/inventory', message('check-stock'), options)

/** Needs the scope `inventory:write`. */
export const reserve = (caller, options) => caller.send('retail/inventory', message('reserve'), options)

/** Needs no scope. */
export const run = (caller, options) => caller.send('retail/raw', message('run'), options)

export const starter = (identity, fields) => ({ identity, startsChains: true, ...fields })

/** Proves that a call went through, in this agent's name. */
export async function expectCaller(world, caller, call) {
  const reply = await call
  const record = await world.audit.find(reply.decision)
  expect(record, record.detail).toMatchObject({ decision: 'allow', caller })
  expect(reply.status).toBe(200)
}
