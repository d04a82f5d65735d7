export const guid = (digit) => 'xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx'.replaceAll('x', digit)
export const entraV1 = (tenant) => `https://sts.windows.net/${tenant}/`
export const entraV2 = (tenant) => `https://login.microsoftonline.com/${tenant}/v2.0`

const audience = 'https://agents.test'
const read = 'inventory:read'
const [app, api] = [guid('a'), guid('b')]
const entraAudience = [api, `api://${api}`]
const entraClaims = (tid) => ({ tid, aud: api, azp: app, sub: guid('c'), ver: '2.0', jti: undefined, roles: [read] })

/**
 * For each provider: its entry in gateway.yaml, the client that the policy names, and a machine's token as its vendor
 * describes it. `iss` and `aud` default to the entry's. The addresses are only names: keys come from loopback.
 */
export const providers = {
  keycloak: {
    config: { profile: 'keycloak', issuer: 'https://keycloak.test/realms/corp', audience: 'agents.test' },
    client: 'app',
    typ: 'JWT',
    claims: { typ: 'Bearer', aud: ['agents.test', 'account'], sub: guid('c'), azp: 'app', scope: `profile ${read}` },
  },
  entra: {
    config: { profile: 'entra', issuer: entraV2(guid('1')), audience: entraAudience },
    client: app,
    typ: 'JWT',
    claims: entraClaims(guid('1')),
  },
  'entra-v1': {
    config: { profile: 'entra', issuer: entraV1(guid('2')), audience: entraAudience },
    client: app,
    typ: 'JWT',
    claims: { ...entraClaims(guid('2')), aud: `api://${api}`, azp: undefined, appid: app, ver: '1.0' },
  },
  'entra-many': {
    config: {
      profile: 'entra',
      issuer: entraV2('{tenantid}'),
      tenants: [guid('3'), guid('4')],
      audience: entraAudience,
    },
    client: app,
    pinned: { tid: guid('3') },
    typ: 'JWT',
    claims: { ...entraClaims(guid('3')), iss: entraV2(guid('3')) },
  },
  okta: {
    config: { profile: 'okta', issuer: 'https://okta.test/oauth2/default', audience: 'api://default' },
    client: '0oa1app',
    claims: { ver: 1, cid: '0oa1app', sub: '0oa1app', scp: [read] },
  },
  auth0: {
    config: { profile: 'auth0', issuer: 'https://auth0.test/', audience },
    client: 'app',
    typ: 'JWT',
    claims: { azp: 'app', sub: 'app@clients', gty: 'client-credentials', jti: undefined, scope: read },
  },
  cognito: {
    config: { profile: 'cognito', issuer: 'https://cognito.test/eu_pool', clients: ['app'], scopePrefix: 'agents/' },
    client: 'app',
    claims: { client_id: 'app', sub: 'app', token_use: 'access', scope: `agents/${read}` },
  },
  google: {
    config: { profile: 'google', issuer: 'https://accounts.google.com', audience },
    client: '100000000000000000001',
    typ: 'JWT',
    scopeless: true,
    claims: { sub: '100000000000000000001', azp: 'app@project.test', email: 'app@project.test', email_verified: true },
  },
  kubernetes: {
    config: { profile: 'kubernetes', issuer: 'https://cluster.test', audience, tokenFile: 'cluster-token' },
    client: 'system:serviceaccount:retail:app',
    pinned: { 'kubernetes.io.namespace': 'retail' },
    scopeless: true,
    claims: { aud: [audience], sub: 'system:serviceaccount:retail:app', 'kubernetes.io': { namespace: 'retail' } },
  },
  rfc9068: {
    config: { profile: 'rfc9068', issuer: 'https://strict.test', audience },
    client: 'app',
    typ: 'at+jwt',
    claims: { client_id: 'app', sub: 'app', scope: read },
  },
  custom: {
    config: {
      issuer: 'https://custom.test',
      audience,
      claims: { client: 'app.id', scopes: ['https://corp.test/grants.agents', 'rights'] },
    },
    client: 'app',
    typ: 'JWT',
    claims: { sub: 'someone', app: { id: 'app' }, 'https://corp.test/grants': { agents: [read] } },
  },
}
