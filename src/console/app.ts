import { randomUUID } from 'node:crypto'
import { stringify } from 'devalue'
import { Hono } from 'hono'
import { digestSecret } from '../core/credentials.js'
import type { Current } from '../core/files/reloading.js'
import type { Policy } from '../policy/model.js'
import type { Decisions, PolicyData, Status } from './api.js'
import { LIVE_PAGE, LIVE_POLICY, readAsset } from './page.js'
import type { RecentDecisions } from './recent-decisions.js'
import { withoutSecrets } from './shown-policy.js'

export interface ConsoleSources {
  /** Hashes of the tokens that sign in. */
  readonly tokens: readonly string[]
  readonly policy: Current<Policy>
  readonly decisions: RecentDecisions
  status(): Status
}

/**
 * Only GET, so nothing here can change anything. The token travels in a header and never in a cookie, which
 * a browser would also send to every other server on the same host.
 */
export function createConsoleApp({ tokens, policy, decisions, status }: ConsoleSources): Hono {
  const [script, style] = [readAsset('app.js'), readAsset('app.css')]
  const serialised = new WeakMap<Policy, string>()
  const revisions = new WeakMap<Policy, string>()
  const app = new Hono()

  app.use(async (c, next) => {
    c.header('content-security-policy', LIVE_POLICY)
    c.header('cache-control', 'no-store')
    c.header('x-content-type-options', 'nosniff')
    c.header('referrer-policy', 'no-referrer')
    c.header('cross-origin-resource-policy', 'same-origin')
    c.header('cross-origin-opener-policy', 'same-origin')
    await next()
  })
  app.get('/', (c) => c.html(LIVE_PAGE))
  app.get('/app.js', (c) => c.body(script, 200, { 'content-type': 'text/javascript; charset=utf-8' }))
  app.get('/app.css', (c) => c.body(style, 200, { 'content-type': 'text/css; charset=utf-8' }))

  app.use('/api/*', async (c, next) => {
    // Hashes are compared, so timing tells nothing about a token.
    const token = /^bearer +(\S+)$/i.exec(c.req.header('authorization') ?? '')?.[1]
    if (token !== undefined && tokens.includes(digestSecret(token))) return next()
    return c.json({ error: 'Sign in with a console token.' }, 401, {
      'www-authenticate': 'Bearer realm="hopward console"',
    })
  })
  app.get('/api/policy', (c) => {
    const { current } = policy
    const text = serialised.get(current) ?? stringify(withoutSecrets({ policy: current } satisfies PolicyData))
    serialised.set(current, text)
    return c.body(text, 200, { 'content-type': 'application/json' })
  })
  app.get('/api/decisions', (c) => {
    const { current } = policy
    const revision = revisions.get(current) ?? randomUUID()
    revisions.set(current, revision)
    return c.json({ ...decisions.since(c.req.query('after')), policy: current.hash, revision } satisfies Decisions)
  })
  app.get('/api/status', (c) => c.json(status()))
  return app
}
