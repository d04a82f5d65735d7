import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { listen } from '../support/loopback.js'

/** An introspection endpoint that accepts tokens which start with `good`. While `holding`, it answers only when told. */
export async function startHeldIssuer(audience) {
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(404).end()
    const token = new URLSearchParams(await text(request)).get('token')
    if (issuer.resetOnce.delete(token)) return request.socket.resetAndDestroy()
    const active = token.startsWith('good') && !issuer.revoked.has(token)
    const claims = { active, aud: audience, client_id: 'app', exp: Math.floor(Date.now() / 1000) + 7200 }
    const answer = () => response.end(JSON.stringify(claims))
    issuer.asked.push(token)
    if (issuer.holding) issuer.held.push(answer)
    else answer()
  })
  // On a slow machine, the close of an idle connection could meet the next question.
  server.keepAliveTimeout = 0
  const { origin, stop } = await listen(server)
  const issuer = {
    config: { issuer: origin, audience, introspection: { url: origin, clientId: 'gateway', clientSecret: 'unused' } },
    asked: [],
    held: [],
    holding: false,
    revoked: new Set(),
    resetOnce: new Set(),
    release() {
      issuer.holding = false
      for (const answer of issuer.held.splice(0)) answer()
    },
    stop,
  }
  return issuer
}

/** Options for a world in which that issuer's tokens are `retail/app`'s. */
export const withHeldIssuer = {
  policy({ agents }) {
    agents['retail/app'] = { identity: { oauth: { issuer: 'held', client: 'app' } }, startsChains: true }
  },
  async config({ issuers }, world) {
    world.issuers.held = await startHeldIssuer(world.url)
    issuers.held = world.issuers.held.config
  },
}
