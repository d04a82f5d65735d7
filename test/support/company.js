export const spiffeId = (name, domain = 'corp.test') => `spiffe://${domain}/ns/${name.replace('/', '/sa/')}`

/** Every scope that the OAuth server can grant. */
export const scopes = [
  'orders:read',
  'orders:write',
  'orders:high-value',
  'inventory:read',
  'inventory:write',
  'payments:read',
  'payments:charge',
  'help:ask',
  'help:refund',
]

/** What a token holds unless a test says otherwise. */
export const usualScopes = scopes.filter((scope) => scope !== 'orders:high-value')

/** An agent known by its certificate that runs only the skill it is handed. */
export const service = (name, skills, fields) => ({
  identity: { spiffe: spiffeId(name) },
  dispatch: 'by-skill',
  skills,
  ...fields,
})

/**
 * The policy that tests start from. Its longest path is one hop too long:
 * storefront, orders/place-order, payments/charge, ledger/record, archive/store.
 */
export const companyPolicy = () => ({
  version: 1,
  tenants: ['retail', 'finance', 'acme'],
  limits: { maxHops: 3 },
  agents: {
    'retail/storefront': {
      identity: { spiffe: spiffeId('retail/storefront'), oauth: { issuer: 'corp', client: 'storefront' } },
      startsChains: true,
      webhooks: ['https://hooks.retail.test/a2a/'],
    },
    'retail/kiosk': {
      identity: { spiffe: spiffeId('retail/kiosk') },
      scopes: ['inventory:read', 'orders:write'],
      startsChains: true,
    },
    'retail/batch': { identity: { oauth: { issuer: 'lab', client: 'batch' } }, startsChains: true },
    'acme/buyer': {
      identity: { oauth: { issuer: 'corp', client: 'acme-buyer' } },
      startsChains: true,
      webhooks: ['https://hooks.acme.test/'],
    },
    'retail/orders': service(
      'retail/orders',
      {
        'place-order': {
          scopes: ['orders:write'],
          inputs: { amount: 'number' },
          mayCall: ['retail/inventory/reserve', 'finance/payments/charge'],
        },
        'track-order': { scopes: ['orders:read'] },
      },
      { scopes: ['inventory:read', 'inventory:write', 'payments:charge'] },
    ),
    'retail/inventory': service(
      'retail/inventory',
      { 'check-stock': { scopes: ['inventory:read'], public: true }, reserve: { scopes: ['inventory:write'] } },
      { scopes: ['orders:read'] },
    ),
    'retail/helpdesk': service(
      'retail/helpdesk',
      { ask: { scopes: ['help:ask'] }, refund: { scopes: ['help:refund'] } },
      { dispatch: 'free-text' },
    ),
    'finance/payments': service('finance/payments', {
      charge: { scopes: ['payments:charge'], mayCall: ['finance/ledger/record'] },
      report: { scopes: ['payments:read'] },
    }),
    'finance/ledger': service('finance/ledger', { record: { mayCall: ['finance/archive/store'] } }),
    'finance/archive': service('finance/archive', { store: {} }),
    'retail/raw': service('retail/raw', { run: {} }),
  },
  allow: {
    'retail-agents': { from: ['retail/*'], to: ['retail/*'] },
    'finance-agents': { from: ['finance/*'], to: ['finance/*'], for: ['retail'] },
    'orders-take-payment': { from: ['retail/orders'], to: ['finance/payments/charge'], crossTenant: true },
    'acme-checks-stock': { from: ['acme/buyer'], to: ['retail/inventory/check-stock'], crossTenant: true },
  },
  require: {
    'large-orders': {
      to: ['retail/orders/place-order'],
      when: { amount: { above: 10000 } },
      scopes: ['orders:high-value'],
    },
  },
  deny: {},
  never: {},
})
