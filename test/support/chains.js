import { message } from './messages.js'

/**
 * Makes each call of a path in turn, as the agent that received the call before and with its ticket.
 * Each task is left waiting for input, so that its ticket stays live.
 * Gives what the last agent received. `options` are the first caller's.
 */
export async function walk(world, [first, ...steps], options = {}) {
  let caller = first
  for (const step of steps) {
    const [tenant, agent, skill] = step.split('/')
    const target = `${tenant}/${agent}`
    await world.client(caller, target, options).send(message(skill, { text: 'need input', data: { amount: 10 } }))
    caller = target
    options = { ticket: world.received(target).ticket }
  }
  return world.received(caller)
}
