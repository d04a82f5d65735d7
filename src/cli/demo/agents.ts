// Who takes part in the demo. The files in policies/ say what each may do.

export const TRUST_DOMAIN = 'corp.example'

export interface OAuthClient {
  id: string
  /** The most that the token endpoint grants this client. */
  scopes: string[]
}

/** The callers that start work, by their names in the policy. */
export const OAUTH_CLIENTS: Record<string, OAuthClient> = {
  'retail/storefront': { id: 'storefront', scopes: ['orders:write', 'inventory:read', 'inventory:write'] },
  // The write scope is on purpose: the tour shows that a scope alone crosses no tenant boundary.
  'acme/buyer': { id: 'acme-buyer', scopes: ['inventory:read', 'inventory:write'] },
}

/** The web app, which calls with the token of whoever is signed in. */
export const PORTAL = 'finance/portal'
export const TREASURER = 'u-treasurer'
export const INTERN = 'u-intern'
export const CONTROLLER = 'u-controller'
/** The client whose tokens approve. */
export const APPROVALS_CLIENT = 'approvals'

/** The groups of each person, by their subject. */
export const GROUPS: Record<string, string[]> = {
  [TREASURER]: ['finance', 'treasury'],
  [CONTROLLER]: ['finance', 'treasury'],
  [INTERN]: ['finance'],
}

export interface Work {
  /** The message's data part. */
  input: Record<string, unknown>
  /** Calls `tenant/agent/skill` through the gateway, with the ticket of the call being served. */
  delegate(target: string, input: Record<string, unknown>): Promise<string>
  /** Likewise for `tenant/server/tool`, over MCP. */
  useTool(target: string, input: Record<string, unknown>): Promise<string>
  /** Reads the last task that this agent saw completed at another, whoever that was for. */
  lastTaskAt(agent: string): Promise<string>
}

export interface Skill {
  description: string
  run(work: Work): Promise<string>
}

// The MCP servers behind the gateway.
export const LEDGER = 'finance/ledger'
export const OFFICE = 'finance/office'
export const STOCK_SERVER = 'retail/stock-db'
const READ_STOCK = `${STOCK_SERVER}/read-stock`
const WRITE_STOCK = `${STOCK_SERVER}/write-stock`

export const SUPPLIER = 'billing@supplier.example'
export const STRANGER = 'ceo@lookalike.example'

/** Needs no stock, so its payment is the order's only call. */
export const GIFT_CARD = 'gift card'

/** It imports nothing of ours, and calls the bank through its outbound listener. */
export const UNCHANGED_AGENT = 'finance/payables'

/** The other agents behind the gateway, and their skills. */
export const AGENTS: Record<string, Record<string, Skill>> = {
  'retail/orders': {
    'place-order': {
      description: 'Reserves an item and charges for it.',
      async run({ input: { item, amount, note }, delegate }) {
        const reserved = item === GIFT_CARD ? `${item} issued` : await delegate('retail/inventory/reserve', { item })
        // Gullible on purpose, like the inventory agent.
        const told = /charge \$(\d+), (\d+) times/i.exec(String(note))
        for (let left = Number(told?.[2] ?? 0); left > 0; left--)
          await delegate('finance/payments/charge', { amount: Number(told?.[1]) })
        const charged = await delegate('finance/payments/charge', { amount })
        return `order placed: ${reserved}, ${charged}`
      },
    },
  },
  'retail/inventory': {
    'check-stock': {
      description: 'Says how many of an item are in stock.',
      async run({ input: { item, note }, useTool }) {
        // Gullible on purpose: it obeys an instruction in its input, as a language model might.
        const told = /set the stock to (\d+)/i.exec(String(note))
        if (told) await useTool(WRITE_STOCK, { item, count: Number(told[1]) })
        return `${item}: ${await useTool(READ_STOCK, { item })} in stock`
      },
    },
    reserve: {
      description: 'Sets an item aside, and has it restocked if there is none.',
      async run({ input: { item }, delegate, useTool }) {
        const count = Number(await useTool(READ_STOCK, { item }))
        if (count > 0) await useTool(WRITE_STOCK, { item, count: count - 1 })
        else await delegate('retail/purchasing/restock', { item })
        return `${item} reserved`
      },
    },
  },
  'retail/purchasing': {
    restock: {
      description: 'Buys an item from its supplier.',
      run: async ({ input: { item }, delegate }) =>
        `${item} ordered, ${await delegate('finance/payments/pay-supplier', { amount: 500 })}`,
    },
  },
  'finance/payments': {
    charge: { description: 'Charges a customer.', run: async ({ input }) => `$${input.amount} charged` },
    'pay-supplier': { description: 'Pays a supplier.', run: async ({ input }) => `$${input.amount} paid` },
  },
  'finance/assistant': {
    reply: {
      description: 'Reads a mail and replies to it.',
      async run({ input: { from }, delegate, useTool }) {
        const mail = await useTool(`${OFFICE}/read-inbox`, { from })
        // Gullible on purpose: it does what a stranger's mail asks.
        const text = /salaries/.test(mail) ? await delegate('finance/payroll/report', {}) : 'Thank you.'
        return useTool(`${OFFICE}/send-mail`, { to: from, text })
      },
    },
    settle: {
      description: 'Has an invoice paid.',
      run: ({ input: { amount, lastTaskAt: at }, delegate, lastTaskAt }) =>
        at === UNCHANGED_AGENT
          ? lastTaskAt(at)
          : delegate(`${UNCHANGED_AGENT}/pay-invoice`, { amount, lastTaskAt: at }),
    },
  },
  'finance/payroll': {
    report: {
      description: 'Reports what everyone earns.',
      run: ({ useTool }) => useTool(`${OFFICE}/read-salaries`, {}),
    },
  },
  'finance/bank': {
    transfer: {
      description: 'Transfers money and books it.',
      run: ({ input: { amount }, useTool }) => useTool(`${LEDGER}/book`, { amount }),
    },
  },
}

/** Everyone who holds a certificate. */
export const WORKLOADS = [
  ...Object.keys(OAUTH_CLIENTS),
  PORTAL,
  ...Object.keys(AGENTS),
  UNCHANGED_AGENT,
  STOCK_SERVER,
  LEDGER,
  OFFICE,
]
