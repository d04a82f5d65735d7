import { useRollout, written } from './rollout.js'

const AGENT = 'test/system/unchanged/agent.js'

useRollout({ plain: `node ${AGENT}`, instrumented: written('node --require').replace('agent.js', AGENT) })
